#include "kinds/vectors/codebook.h"

/* A stored vector, or a query. */
typedef struct any_vector {
    const double *values; /* as in a page */
    bool is_single;
} any_vector;

static any_vector stored_vector(const codebook *book, point_ref point) {
    return (any_vector){codebook_vector(book, point), book->space->single};
}

static const double ORIGIN[ZNEAR_MAX_DIMENSION];

/* Under cosine, one over the length, to single precision; or 0 if a double could not hold that. */
static double weight_of(const codebook *book, any_vector vector, float *room) {
    if (!book->cosine) return 1;
    for (double weight = 1; weight < 0x1p940;) {
        float square = book->kernels->centre(vector.values, vector.is_single, book->dimension, weight, ORIGIN, 1, room);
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

float codebook_slack(const codebook *book, float square, float error) {
    return sqrtf(error) + ROUNDING * (sqrtf(square) + (book->cosine ? (float)book->scale / 16 : 0) + 1);
}

/* The lost square is a difference of two rounded squares, so it may be short by the errors of both. */
static void bound_lost_length(float square, float kept, code *code) {
    const double longest = 0x1p29;
    double lost = ceil(sqrt(MAX((double)square - kept, 0) + 3.0 * ROUNDING * (square + 1)));
    code->lost = (int32_t)MIN(lost, longest);
    if (lost > longest) code->slack = INFINITY;
}

/* A vector too far out for floats has no bound, so every exact search measures it. */
static void finish(const codebook *book, const float *projected, float square, code *code) {
    float kept = 0, error = INFINITY;
    if (square < FARTHEST_SQUARE)
        book->kernels->quantize(projected, book->size, code->bytes, &kept, &error);
    else {
        memset(code->bytes, 0, (size_t)book->size);
        square = FARTHEST_SQUARE;
    }
    code_complete(code, book->size);
    code->slack = codebook_slack(book, square, error);
    if (is_dot(book)) bound_lost_length(square, kept, code);
}

static float encode_vector(const codebook *book, any_vector vector, float *centred, code *code) {
    ALIGNED float projected[MAX_CODE_BYTES];
    float square = centre_vector(book, vector, centred);
    book->kernels->multiply((matrix){centred, 0, 1}, book->basis, projected, 1, (size_t)book->dimension,
                            (size_t)book->size);
    finish(book, projected, square, code);
    return square;
}

void codebook_encode(const codebook *book, point_ref point, code *code) {
    ALIGNED float centred[ZNEAR_MAX_DIMENSION];
    encode_vector(book, stored_vector(book, point), centred, code);
}

/* At least the query's inner product with the mean, plus what the mean adds to the rounding of a reported distance. */
static double dot_offset(const codebook *book, any_vector query) {
    double total = 0, magnitude = 0;
    for (int axis = 0; axis < book->dimension; axis++) {
        double product = stored_coordinate(query.is_single, query.values, axis) * book->mean[axis];
        total += product;
        magnitude += fabs(product);
    }
    return total + magnitude * 0x1p-40;
}

/* The query is scaled twice: so that floats hold it, and then so that its largest component fills a byte. */
static float encode_dot_query(const codebook *book, any_vector query, float *scaled, code *code) {
    const double least_extent = 0x1p-1000, least_unit = 0x1p-960; /* Below these, doubles overflow or lose bits. */
    ALIGNED float projected[MAX_CODE_BYTES];
    double extent = least_extent;
    for (int axis = 0; axis < book->dimension; axis++)
        extent = MAX(extent, fabs(stored_coordinate(query.is_single, query.values, axis)));
    float square = book->kernels->centre(query.values, query.is_single, book->dimension, 1, ORIGIN, 1 / extent, scaled);
    book->kernels->multiply((matrix){scaled, 0, 1}, book->basis, projected, 1, (size_t)book->dimension,
                            (size_t)book->size);
    float largest = 0x1p-10F;
    for (int at = 0; at < book->size; at++) largest = MAX(largest, fabsf(projected[at]));
    float gain = INT8_MAX / largest;
    for (int at = 0; at < book->size; at++) projected[at] *= gain;
    finish(book, projected, square * gain * gain, code);
    double unit = extent / (gain * book->scale);
    code->unit = unit >= least_unit && isfinite(unit) ? unit : 0;
    code->offset = dot_offset(book, query);
    for (int axis = 0; axis < book->dimension; axis++) scaled[axis] *= gain;
    return code->unit > 0 ? square * gain * gain : INFINITY;
}

float codebook_centre_query(const codebook *book, const double *point, float *centred, code *code) {
    ALIGNED single rounded[ZNEAR_MAX_DIMENSION];
    any_vector query = {point, false};
    if (book->space->rounds) {
        for (int axis = 0; axis < book->dimension; axis++) rounded[axis] = (float)point[axis];
        query = (any_vector){(const double *)rounded, true};
    }
    return is_dot(book) ? encode_dot_query(book, query, centred, code) : encode_vector(book, query, centred, code);
}

void codebook_encode_query(const codebook *book, const double *point, code *code) {
    ALIGNED float centred[ZNEAR_MAX_DIMENSION];
    codebook_centre_query(book, point, centred, code);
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
