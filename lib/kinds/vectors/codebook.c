#include "kinds/vectors/codebook.h"

/* A stored vector, or a query. */
typedef struct any_vector {
    const double *values; /* as in a page */
    bool is_single;
} any_vector;

static any_vector stored_vector(const codebook *book, point_ref point) {
    return (any_vector){codebook_vector(book, point), book->space->single};
}

/* Under cosine, one over the length, to single precision; or 0 if a double could not hold that. */
static double weight_of(const codebook *book, any_vector vector, float *room) {
    static const double origin[ZNEAR_MAX_DIMENSION];
    if (!book->cosine) return 1;
    for (double weight = 1; weight < 0x1p940;) {
        float square = book->kernels->centre(vector.values, vector.is_single, book->dimension, weight, origin, 1, room);
        if (square > 0x1p-80F && square < 0x1p80F) return weight / sqrt((double)square);
        weight *= square < 1 ? 0x1p40 : 0x1p-40;
    }
    return 0;
}

/* A vector that has no weight gets an infinite square, and so a code with no bound. */
static float centre_vector(const codebook *book, any_vector vector, float *centred) {
    double weight = weight_of(book, vector, centred);
    float square = book->kernels->centre(vector.values, vector.is_single, book->dimension, weight, book->mean,
                                         book->scale, centred);
    return weight > 0 ? square : INFINITY;
}

double codebook_weight(const codebook *book, point_ref point, float *room) {
    return weight_of(book, stored_vector(book, point), room);
}

float codebook_centre(const codebook *book, point_ref point, float *centred) {
    return centre_vector(book, stored_vector(book, point), centred);
}

/* Single precision may cost a length this share, over thousands of coordinates. */
static const float ROUNDING = 0x1p-11F;

/* A vector too far out for floats has no bound, so every exact search measures it. */
static void finish(const codebook *book, const float *projected, float square, code *code) {
    float kept = 0, error = INFINITY;
    if (square < 0x1p100F)
        book->kernels->quantize(projected, book->size, code->bytes, &kept, &error);
    else {
        memset(code->bytes, 0, (size_t)book->size);
        square = 0x1p100F;
    }
    code_complete(code, book->size, (double)square - kept + 2.0 * error);
    code->slack = sqrtf(error) + ROUNDING * (sqrtf(square) + (book->cosine ? (float)book->scale / 16 : 0) + 1);
}

static void encode_vector(const codebook *book, any_vector vector, code *code) {
    ALIGNED float centred[ZNEAR_MAX_DIMENSION], projected[MAX_CODE_BYTES];
    float square = centre_vector(book, vector, centred);
    book->kernels->multiply((matrix){centred, 0, 1}, book->basis, projected, 1, (size_t)book->dimension,
                            (size_t)book->size);
    finish(book, projected, square, code);
}

void codebook_encode(const codebook *book, point_ref point, code *code) {
    encode_vector(book, stored_vector(book, point), code);
}

void codebook_encode_query(const codebook *book, const double *point, code *code) {
    if (!book->space->rounds) return encode_vector(book, (any_vector){point, false}, code);
    ALIGNED single rounded[ZNEAR_MAX_DIMENSION];
    for (int axis = 0; axis < book->dimension; axis++) rounded[axis] = (float)point[axis];
    encode_vector(book, (any_vector){(const double *)rounded, true}, code);
}

znear_status codebook_encode_all(const codebook *book, const rebuild_input *input, char *blocks) {
    enum { GROUP = 32 }; /* vectors that share each read of the basis */

    size_t dimension = (size_t)book->dimension, size = (size_t)book->size, first = 0;
    float *centred = znear_malloc(GROUP * (dimension + size) * sizeof *centred), squares[GROUP];
    if (centred == NULL) return FAIL_MEMORY();
    float *projected = centred + GROUP * dimension;
    for (; first < input->count && !rebuild_input_is_cancelled(input); first += GROUP) {
        size_t count = MIN(input->count - first, GROUP);
        for (size_t i = 0; i < count; i++)
            squares[i] = codebook_centre(book, input->refs[first + i], centred + i * dimension);
        book->kernels->multiply((matrix){centred, dimension, 1}, book->basis, projected, count, dimension, size);
        for (size_t i = 0; i < count; i++) {
            code code;
            finish(book, projected + i * size, squares[i], &code);
            code_store(blocks, book->size, first + i, &code);
        }
    }
    znear_free(centred);
    return first < input->count ? FAIL_STOPPED() : ZNEAR_OK;
}
