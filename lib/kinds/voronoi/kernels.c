/* A query of the diagram: find the cell, and shoot a vertical ray at its planes. */
#include "kernels/measure.h"
#include "kinds/search/top_k.h"
#include "kinds/voronoi/voronoi.h"

/* NULL if there is none. */
INLINE const diagram_cell *locate(int dims, const voronoi *self, const double *point) {
    uint32_t place[VORONOI_DIMS];
    for (int axis = 0; axis < dims; axis++) {
        double x = (point[axis] - self->low[axis]) * self->scale;
        if (UNLIKELY(!(x >= 0 && x < 1))) return NULL;
        place[axis] = (uint32_t)(x * 0x1p32);
    }
    diagram_link link = self->top;
    for (int bits; (bits = link_bits(link)) > 0;) {
        size_t slot = 0;
        for (int axis = 0; axis < dims; axis++) {
            slot = slot << bits | place[axis] >> (PLACE_BITS - bits);
            place[axis] <<= bits;
        }
        link = ((const diagram_link *)link_target(self->lines, link))[slot];
    }
    if (UNLIKELY(link == NO_CELL)) return NULL;
    prefetch_bytes(link_target(self->lines, link), self->fetched_bytes);
    return link_target(self->lines, link);
}

/* At x, the plane of p lies |x - p|² below the paraboloid. Each plane's number rides in the last bits of that depth, so
 * the least names the highest. */
INLINE int highest_plane(int dims, const voronoi *self, const diagram_cell *cell, const double *point) {
    static const int64_t first_lanes[] = {0, 1, 2, 3, 4, 5, 6, 7};
    doubles least = doubles_all(INFINITY);
    for (int64_t first = 0; first < cell->count; first += DOUBLES) {
        doubles depth = doubles_all(0x1p-200); /* Subnormals are slow. */
        longs planes = *(const longs *)first_lanes + first;
        for (int axis = 0; axis < dims; axis++) {
            doubles at = *(const doubles *)&cell->numbers[axis * cell->count + first];
            doubles apart = (at - point[axis]) * self->scale;
            depth += apart * apart;
        }
        least = doubles_min(
            doubles_select(planes < cell->count, (doubles)(((longs)depth & -MOST_FACETS) | planes), least), least);
    }
    double lowest = least[0];
#pragma GCC unroll 8
    for (int lane = 1; lane < DOUBLES; lane++) lowest = MIN(lowest, least[lane]);
    return (int)(bits_of(lowest) % MOST_FACETS);
}

/* If the best representative passes the filter, it is good enough among those that do. */
INLINE bool answer(int dims, const voronoi *self, search *search, const diagram_cell *cell, const knn_batch *batch,
                   size_t query) {
    const double *point = batch->points + query * dims, *numbers = cell->numbers;
    int64_t count = cell->count, plane = highest_plane(dims, self, cell, point);
    double found[VORONOI_DIMS];
    for (int axis = 0; axis < dims; axis++) found[axis] = numbers[axis * count + plane];
    double distance = batch->columns->distances[query] = euclidean(dims, point, found);
    memcpy(&batch->columns->ids[query], &numbers[dims * count + plane], sizeof(double));
    search->blocks_examined++;
    search->points_examined += count;
    if (UNLIKELY((distance < self->least_proven && distance > 0) || distance > batch->limits->within)) return false;
    if (batch->columns->refs == NULL && filter_is_empty(&search->filter)) return true;
    point_ref ref =
        page_array_plain_ref(&self->tree.base.pages, ((const uint32_t *)&numbers[(dims + 1) * count])[plane]);
    if (batch->columns->refs != NULL) batch->columns->refs[query] = ref;
    return filter_passes(&search->filter, ref);
}

/* Several cells are fetched at once, so that their cache misses overlap. */
INLINE void shoot_dims(int dims, const voronoi *self, search *search, const knn_batch *batch) {
    enum { GROUP = 16 };

    const diagram_cell *cells[GROUP];
    for (size_t first = 0; first < batch->count; first += GROUP) {
        size_t count = MIN(batch->count - first, GROUP);
        for (size_t i = 0; i < count; i++) cells[i] = locate(dims, self, batch->points + (first + i) * dims);
        for (size_t i = 0; i < count; i++)
            batch->counts[first + i] = cells[i] != NULL && answer(dims, self, search, cells[i], batch, first + i);
    }
}

static void shoot(const voronoi *self, search *search, const knn_batch *batch) {
    int dims = self->tree.format.dims;
    ASSUME(dims >= 1 && dims <= VORONOI_DIMS);
    if (dims == 2)
        shoot_dims(2, self, search, batch);
    else if (dims == 3)
        shoot_dims(3, self, search, batch);
    else
        shoot_dims(dims, self, search, batch);
}

const voronoi_kernels PER_ISA(voronoi_kernel_table) = {shoot};
