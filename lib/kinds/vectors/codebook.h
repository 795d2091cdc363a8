/* A codebook turns vectors into codes: it centres and scales them, and projects them on principal axes. */
#pragma once

#include "kinds/vectors/codes.h"

typedef struct codebook {
    const vector_kernels *kernels;
    int dimension;
    int size;           /* of a code, a multiple of 16; 0 if there is no codebook */
    bool cosine;        /* so vectors are first made unit length */
    const space *space; /* says how vectors are stored, and whether queries are rounded */
    double scale;
    const double *mean;
    const float *basis; /* `size` numbers for each coordinate; its columns are orthonormal, or zero */
} codebook;

/* Sets the scale, and fills `mean` and `basis`, from a sample of the input. The rest must be set. The axes come in
 * order of variance, so any first few make a codebook too; *enough is how many are worth keeping. */
znear_status codebook_learn(codebook *book, const rebuild_input *input, double *mean, float *basis, int *enough);

void codebook_encode(const codebook *book, point_ref point, code *code);

/* The same for a query, as callers give it. Under dot it is not centred, and has a scale of its own that fits it to the
 * bytes: neither changes the order of its inner products with the centred points. */
void codebook_encode_query(const codebook *book, const double *point, code *code);

/* Stores the input's codes in blocks, in its own order. */
znear_status codebook_encode_all(const codebook *book, const rebuild_input *input, char *blocks);

/* As it lies in its page. */
INLINE const double *codebook_vector(const codebook *book, point_ref point) {
    return ref_point(point, point_width(book->dimension, book->space->single));
}

/* What a vector is multiplied by before it is centred. `room` takes a float for each coordinate. */
double codebook_weight(const codebook *book, point_ref point, float *room);

/* Writes the vector that is to be projected, and returns its square. */
float codebook_centre(const codebook *book, point_ref point, float *centred);

/* Does that for a query, and encodes it too. */
float codebook_centre_query(const codebook *book, const double *point, float *centred, code *code);

/* A centred vector whose square is not below this lies too far out for floats. */
static const float FARTHEST_SQUARE = 0x1p100F;

/* The slack of a code, from the squares of the centred vector and of its rounding to bytes. */
float codebook_slack(const codebook *book, float square, float error);

INLINE bool is_dot(const codebook *book) {
    return book->space->metric == ZNEAR_DOT;
}

/* Gram-Schmidt on `count` vectors of `length`, one after another. One that the earlier ones span becomes zero. */
void orthonormalise(double *columns, size_t count, size_t length);
