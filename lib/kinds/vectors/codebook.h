/* A codebook turns vectors into codes: it centres and scales them, and projects them on principal axes. */
#pragma once

#include "kinds/vectors/codes.h"

typedef struct codebook {
    const vector_kernels *kernels;
    int dimension;
    int size;    /* of a code, a multiple of 16; 0 if there is no codebook */
    bool cosine; /* so vectors are first made unit length */
    double scale;
    const double *mean;
    const float *basis; /* `size` numbers for each coordinate; its columns are orthonormal, or zero */
} codebook;

/* Sets the scale, and fills `mean` and `basis`, from a sample of the input. The rest must be set. The axes come in
 * order of variance, so any first few make a codebook too. */
znear_status codebook_learn(codebook *book, const rebuild_input *input, double *mean, float *basis);

void codebook_encode(const codebook *book, const single *vector, code *code);

/* The same for a query, as callers give it. */
void codebook_encode_query(const codebook *book, const double *point, code *code);

/* Stores the input's codes in blocks, in its own order. */
znear_status codebook_encode_all(const codebook *book, const rebuild_input *input, char *blocks);

INLINE const single *ref_vector(point_ref ref, int dimension) {
    return (const single *)ref_point(ref, (dimension + 1) / 2);
}

/* Writes the vector that is to be projected, and returns its square. */
float codebook_centre(const codebook *book, const single *vector, float *centred);

/* Gram-Schmidt on `count` vectors of `length`, one after another. One that the earlier ones span becomes zero. */
void orthonormalise(double *columns, size_t count, size_t length);
