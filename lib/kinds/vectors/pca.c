/* Learns a codebook: principal axes by orthogonal iteration, on a sample in which no outlier may dominate. */
#include "base/random.h"
#include "base/rank.h"
#include "kinds/vectors/codebook.h"

/* The covariance costs the sample's values times the dimension, so the longest vectors get a smaller sample. */
enum { MOST_SAMPLES = 4096, MOST_SAMPLE_VALUES = 1 << 23, ITERATIONS = 8 };

typedef struct learner {
    codebook *book;
    const rebuild_input *input;
    size_t samples, dimension, stride; /* the dimension, rounded up for multiply() */
    float *sample;                     /* a row of `stride` for each */
    float *covariance, *product;
    double *columns; /* the basis, axis by axis */
    ranked *ranks;
} learner;

static point_ref sampled(const learner *self, size_t i) {
    size_t row = rng_sample(&(rng){1, i}, i, self->samples, self->input->count);
    return self->input->refs[row];
}

static void centre_sample(learner *self) {
    for (size_t i = 0; i < self->samples; i++)
        codebook_centre(self->book, sampled(self, i), self->sample + i * self->stride);
}

/* Medians give a first centre, and a scale at which a typical vector's largest coordinate is 1. They are found in
 * doubles, since vectors far from the origin may differ by less than floats can tell. */
static void find_bulk(learner *self, double *mean) {
    enum { FOR_MEDIANS = 256 };

    const double least_extent = 0x1p-900; /* so that the scale stays finite */
    codebook *book = self->book;
    bool is_single = book->space->single;
    size_t some = MIN(self->samples, FOR_MEDIANS);
    const double *vectors[FOR_MEDIANS];
    double weights[FOR_MEDIANS];
    for (size_t i = 0; i < some; i++) {
        point_ref point = sampled(self, i * self->samples / some);
        vectors[i] = codebook_vector(book, point);
        weights[i] = codebook_weight(book, point, self->sample);
    }
    for (int axis = 0; axis < book->dimension; axis++) {
        for (size_t i = 0; i < some; i++)
            self->ranks[i].key = stored_coordinate(is_single, vectors[i], axis) * weights[i];
        mean[axis] = rank_quantile(self->ranks, some, 0.5);
    }
    for (size_t i = 0; i < self->samples; i++) {
        const double *vector = codebook_vector(book, sampled(self, i));
        double weight = codebook_weight(book, sampled(self, i), self->sample);
        double largest = 0;
        for (int axis = 0; axis < book->dimension; axis++)
            largest = MAX(largest, fabs(stored_coordinate(is_single, vector, axis) * weight - mean[axis]));
        self->ranks[i].key = largest;
    }
    double typical = rank_quantile(self->ranks, self->samples, 0.75);
    book->scale = typical > 0 ? 1 / MAX(typical, least_extent) : 1;
}

/* Draws outliers in, and then moves the centre to the mean. */
static void clamp_outliers(learner *self, double *mean) {
    const float farthest = 4;
    centre_sample(self);
    for (size_t axis = 0; axis < self->dimension; axis++) self->columns[axis] = 0;
    for (float *row = self->sample; row != self->sample + self->samples * self->stride; row += self->stride)
        for (size_t axis = 0; axis < self->dimension; axis++)
            self->columns[axis] += row[axis] = MIN(MAX(row[axis], -farthest), farthest);
    for (size_t axis = 0; axis < self->dimension; axis++)
        mean[axis] += (self->columns[axis] /= (double)self->samples) / self->book->scale;
    for (float *row = self->sample; row != self->sample + self->samples * self->stride; row += self->stride)
        for (size_t axis = 0; axis < self->dimension; axis++) row[axis] -= (float)self->columns[axis];
}

static double dot(const double *a, const double *b, size_t count) {
    double sums[4] = {0};
    size_t i = 0;
    for (; i + 4 <= count; i += 4)
        for (size_t lane = 0; lane < 4; lane++) sums[lane] += a[i + lane] * b[i + lane];
    for (; i < count; i++) sums[0] += a[i] * b[i];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

void orthonormalise(double *columns, size_t count, size_t length) {
    for (double *column = columns; column != columns + count * length; column += length) {
        double before = dot(column, column, length);
        for (const double *earlier = columns; earlier != column; earlier += length) {
            double along = dot(column, earlier, length);
            for (size_t i = 0; i < length; i++) column[i] -= along * earlier[i];
        }
        double after = dot(column, column, length), scale = after > before * 0x1p-30 ? 1 / sqrt(after) : 0;
        for (size_t i = 0; i < length; i++) column[i] *= scale;
    }
}

/* A little of the identity is added to the covariance, so that axes the sample lacks stay in the basis. */
static znear_status iterate(learner *self, float *basis) {
    const vector_kernels *kernels = self->book->kernels;
    size_t dimension = self->dimension, size = (size_t)self->book->size;
    float trace = 1;
    for (size_t axis = 0; axis < dimension; axis += CODES) {
        CHECK_CANCELLED(self->input);
        kernels->multiply((matrix){self->sample + axis, 1, self->stride}, self->sample,
                          self->covariance + axis * self->stride, MIN(dimension - axis, CODES), self->samples,
                          self->stride);
    }
    for (size_t axis = 0; axis < dimension; axis++) trace += self->covariance[axis * (self->stride + 1)];
    for (size_t axis = 0; axis < dimension; axis++) self->covariance[axis * (self->stride + 1)] += trace * 0x1p-20F;
    rng rng = {2};
    for (size_t i = 0; i < dimension * size; i++) basis[i] = (float)(rng_fraction(&rng) - 0.5);
    for (int turn = 0; turn < ITERATIONS; turn++) {
        CHECK_CANCELLED(self->input);
        kernels->multiply((matrix){self->covariance, self->stride, 1}, basis, self->product, dimension, dimension,
                          size);
        for (size_t i = 0; i < dimension * size; i++) self->columns[i % size * dimension + i / size] = self->product[i];
        orthonormalise(self->columns, size, dimension);
        for (size_t i = 0; i < dimension * size; i++) basis[i] = (float)self->columns[i % size * dimension + i / size];
    }
    return ZNEAR_OK;
}

/* So that nearly every vector's components fit a byte. */
static void fit_scale(learner *self, const float *basis) {
    size_t size = (size_t)self->book->size;
    self->book->kernels->multiply((matrix){self->sample, self->stride, 1}, basis, self->product, self->samples,
                                  self->dimension, size);
    for (size_t i = 0; i < self->samples; i++) {
        self->ranks[i].key = 0;
        for (size_t at = 0; at < size; at++)
            self->ranks[i].key = MAX(self->ranks[i].key, fabsf(self->product[i * size + at]));
    }
    self->book->scale *= INT8_MAX / MAX(rank_quantile(self->ranks, self->samples, 0.999), 0x1p-10);
}

/* The fewest that hold most of the variance. If even the longest code does not, it would cost more than it gains. The
 * product holds the sample's projections. */
static int count_useful_axes(const learner *self) {
    enum { STEP = 32, USUAL_MOST = 128 };

    const double most_of_it = 0.88;
    int size = self->book->size;
    double total = 0;
    double kept = 0;
    for (size_t i = 0; i < self->samples * self->stride; i++) total += self->sample[i] * self->sample[i];
    for (int axes = STEP; axes < size; axes += STEP) {
        for (const float *row = self->product; row != self->product + self->samples * size; row += size)
            for (int axis = axes - STEP; axis < axes; axis++) kept += row[axis] * row[axis];
        if (kept >= most_of_it * total) return MAX(axes, MIN(size, 2 * STEP));
    }
    return MIN(size, USUAL_MOST);
}

znear_status codebook_learn(codebook *book, const rebuild_input *input, double *mean, float *basis, int *enough) {
    size_t dimension = (size_t)book->dimension;
    size_t samples = MIN(input->count, MIN(MOST_SAMPLES, MOST_SAMPLE_VALUES / dimension));
    size_t stride = round_up(dimension, CODES), size = (size_t)book->size;
    learner self = {book,
                    input,
                    samples,
                    dimension,
                    stride,
                    .sample = znear_calloc(samples * stride, sizeof(float)),
                    .covariance = znear_malloc(dimension * stride * sizeof(float)),
                    .product = znear_malloc(MAX(samples, dimension) * size * sizeof(float)),
                    .columns = znear_malloc(dimension * size * sizeof(double)),
                    .ranks = znear_malloc(samples * sizeof(ranked))};
    book->mean = mean;
    book->basis = basis;
    znear_status status = ZNEAR_OK;
    if (self.sample == NULL || self.covariance == NULL || self.product == NULL || self.columns == NULL ||
        self.ranks == NULL) {
        status = FAIL_MEMORY();
    } else {
        find_bulk(&self, mean);
        clamp_outliers(&self, mean);
        status = iterate(&self, basis);
        if (status == ZNEAR_OK) fit_scale(&self, basis);
        if (status == ZNEAR_OK) *enough = count_useful_axes(&self);
    }
    znear_free(self.sample);
    znear_free(self.covariance);
    znear_free(self.product);
    znear_free(self.columns);
    znear_free(self.ranks);
    return status;
}
