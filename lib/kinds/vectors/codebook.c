#include "kinds/vectors/codebook.h"

/* One over a vector's length, to single precision, at any scale. */
static double inverse_length(const codebook *book, const single *vector, float *room) {
    static const double origin[ZNEAR_MAX_DIMENSION];
    for (double weight = 1;;) {
        float square = book->kernels->centre(vector, book->dimension, weight, origin, 1, room);
        if (square > 0x1p-80F && square < 0x1p80F) return weight / sqrt((double)square);
        weight *= square < 1 ? 0x1p40 : 0x1p-40;
    }
}

float codebook_centre(const codebook *book, const single *vector, float *centred) {
    double weight = book->cosine ? inverse_length(book, vector, centred) : 1;
    return book->kernels->centre(vector, book->dimension, weight, book->mean, book->scale, centred);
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

void codebook_encode(const codebook *book, const single *vector, code *code) {
    ALIGNED float centred[ZNEAR_MAX_DIMENSION], projected[MAX_CODE_BYTES];
    float square = codebook_centre(book, vector, centred);
    book->kernels->multiply((matrix){centred, 0, 1}, book->basis, projected, 1, (size_t)book->dimension,
                            (size_t)book->size);
    finish(book, projected, square, code);
}

void codebook_encode_query(const codebook *book, const double *point, code *code) {
    ALIGNED single rounded[ZNEAR_MAX_DIMENSION];
    for (int axis = 0; axis < book->dimension; axis++) rounded[axis] = (float)point[axis];
    codebook_encode(book, rounded, code);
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
            squares[i] =
                codebook_centre(book, ref_vector(input->refs[first + i], book->dimension), centred + i * dimension);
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
