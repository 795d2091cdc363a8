#include "kernels/kernels.h"

#include "kernels/between.h"
#include "kernels/measure.h"
#include "kernels/vectors.h"
#include "records/summary.h"

INLINE void keys_shaped(kernel_shape shape, const double *points, size_t stride, int count, double *keys) {
    ptrdiff_t i = 0;
    for (; shape.metric == ZNEAR_GEO && i + DOUBLES <= count; i += DOUBLES)
        unit_vectors(points + i * stride, stride, keys + i * 3);
    for (; i < count; i++) key_of(shape.metric, shape.width, shape.dims, points + i * stride, keys + i * shape.dims);
}

static void keys(const space *space, const double *points, size_t stride, int count, double *keys) {
#define CALL(name) keys_shaped(SHAPE_##name(space), points, stride, count, keys)
    WITH_SHAPE(space, CALL);
#undef CALL
}

static void make_probe(const space *space, const double *point, probe *probe) {
    probe_at(space->metric, space->width, space->dims, point, probe);
}

INLINE void measure_rows_shaped(kernel_shape shape, double p, const probe *from, const double *rows, int count,
                                double *distances) {
    const double *points[PAGE_SLOTS];
#pragma GCC unroll 32
    for (ptrdiff_t slot = 0; slot < PAGE_SLOTS; slot++) points[slot] = rows + slot * (shape.width + 1);
    measure(shape.metric, shape.width, p, from, points, count, distances);
}

static void measure_points(const space *space, const probe *from, const double *const *points, int count,
                           double *distances) {
    if (space->is_vectors)
        measure_vectors(space, from->vector, points, count, distances);
    else
        measure(space->metric, space->width, space->p, from, points, count, distances);
}

static void measure_rows(const space *space, const probe *from, const double *rows, int count, double *distances) {
    if (space->is_vectors) {
        const double *points[PAGE_SLOTS];
        for (ptrdiff_t slot = 0; slot < count; slot++)
            points[slot] = rows + slot * (point_width(space->width, space->single) + 1);
        measure_points(space, from, points, count, distances);
        return;
    }
#define CALL(name) measure_rows_shaped(SHAPE_##name(space), space->p, from, rows, count, distances)
    WITH_SHAPE(space, CALL);
#undef CALL
}

static uint32_t between(const void *cells, int size_log, int count, cell low, cell high) {
    return cells_between(cells, size_log, count, low, high);
}

static uint32_t covering(const uint64_t *words, uint64_t bits) {
    uint32_t covers = 0;
    for (int at = 0; at < GROUP_SIZE; at += DOUBLES) {
        longs some;
        memcpy(&some, words + at, sizeof some);
        longs complete = (~some & (int64_t)bits) == 0;
        covers |= longs_at_most(complete, longs_all(-1)) << at;
    }
    return covers;
}

const kernels PER_ISA(shared_kernels) = {
    .isa = KERNEL_ISA_ID,
    .keys = keys,
    .probe = make_probe,
    .measure_rows = measure_rows,
    .measure_points = measure_points,
    .between = between,
    .covering = covering,
};
