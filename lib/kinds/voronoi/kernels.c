/* A query of the diagram: find the cell, shoot a vertical ray at its planes, and measure the point that was hit. */
#include "kernels/measure.h"
#include "kinds/search/best.h"
#include "kinds/voronoi/voronoi.h"

typedef struct shot {
    const diagram_cell *cell; /* NULL if there is none */
    double place[VORONOI_DIMS];
    uint64_t planes; /* that may be the highest */
} shot;

INLINE void locate(int dims, const voronoi *self, const double *point, int facets, shot *shot) {
    uint32_t bits[VORONOI_DIMS];
    shot->cell = NULL;
    for (int axis = 0; axis < dims; axis++) {
        double x = shot->place[axis] = (point[axis] - self->low[axis]) * self->scale;
        if (UNLIKELY(!(x >= 0 && x < 1))) return;
        bits[axis] = (uint32_t)(x * 0x1p32);
    }
    diagram_link link = self->top;
    for (int taken = self->top_bits; link % 2 == 1; taken = table_bits(dims)) {
        size_t slot = 0;
        for (int axis = 0; axis < dims; axis++)
            slot = slot << taken | bits[axis] >> (PLACE_BITS - taken), bits[axis] <<= taken;
        link = link_target(self->words, link)[slot];
    }
    if (UNLIKELY(link == NO_CELL)) return;
    shot->cell = (const diagram_cell *)link_target(self->words, link);
    prefetch_bytes(shot->cell, sizeof(float) * facets * (dims + 1) + CACHE_LINE / 2);
}

INLINE point_ref representative(int dims, const voronoi *self, const diagram_cell *cell, int plane) {
    uint32_t row;
    memcpy(&row, &cell->numbers[dims * cell->count + plane], sizeof row);
    return folio_plain_ref(&self->tree.base.folio, row);
}

/* A plane lies |x - p|² below the paraboloid at x, so the highest has the least depth; 1 is added to each. Single
 * precision leaves a margin, and all the planes within it are kept. */
INLINE void aim(int dims, const voronoi *self, shot *shot) {
    const diagram_cell *cell = shot->cell;
    int count = cell->count;
    double scale = (double)(INT64_C(1) << cell->level);
    floats x[VORONOI_DIMS], depths[MOST_FACETS / FLOATS], least = floats_all(INFINITY);
    for (int axis = 0; axis < dims; axis++) {
        double place = shot->place[axis] * scale;
        x[axis] = floats_all((float)(place - (double)(int64_t)place));
    }
    for (int first = 0; first < count; first += FLOATS) {
        floats depth = floats_all(1);
        for (int axis = 0; axis < dims; axis++) {
            floats apart = *(const floats *)&cell->numbers[axis * count + first] - x[axis];
            depth = floats_muladd(apart, apart, depth);
        }
        depth = depths[first / FLOATS] = floats_keep(depth, low_bits(MIN(count - first, FLOATS)), floats_all(INFINITY));
        least = floats_min(least, depth);
    }
    floats limit = (floats)ints_least((ints)least) * (1 + 0x1p-18F);
    shot->planes = 0;
    for (int first = 0; first < count; first += FLOATS)
        shot->planes |= (uint64_t)floats_at_most(depths[first / FLOATS], limit) << first;
    __builtin_prefetch(ref_id(representative(dims, self, cell, __builtin_ctzll(shot->planes)), dims));
}

/* If the best representative passes the filter, it is good enough among those that do. */
INLINE bool settle(int dims, const voronoi *self, search *search, const reach *reach, const double *point,
                   const shot *shot, hit *found) {
    *found = (hit){INFINITY};
    for (uint64_t planes = shot->planes; planes != 0; planes &= planes - 1) {
        point_ref ref = representative(dims, self, shot->cell, __builtin_ctzll(planes));
        hit other = {euclidean(dims, point, ref_point(ref, dims)), ref};
        if (other.distance < found->distance) *found = other;
    }
    search->blocks_examined++, search->points_examined += shot->cell->count;
    return (found->distance >= self->least_proven || found->distance == 0) && found->distance <= reach->within &&
           filter_passes(&search->filter, found->ref);
}

/* Each step is taken for several queries in turn, so that their cache misses overlap. */
INLINE void shoot_dims(int dims, const voronoi *self, search *search, const asking *asked) {
    enum { GROUP = 16 };

    shot shots[GROUP];
    for (size_t first = 0; first < asked->count; first += GROUP) {
        size_t count = MIN(asked->count - first, GROUP);
        const double *points = asked->points + first * dims;
        for (size_t i = 0; i < count; i++)
            locate(dims, self, points + i * dims, search->ground->tuning.facets, &shots[i]);
        for (size_t i = 0; i < count; i++)
            if (shots[i].cell != NULL) aim(dims, self, &shots[i]);
        for (size_t i = 0; i < count; i++) {
            hit found;
            bool decided =
                shots[i].cell != NULL && settle(dims, self, search, asked->reach, points + i * dims, &shots[i], &found);
            asked->counts[first + i] = decided;
            if (decided) hit_store(asked->columns, first + i, found, dims);
        }
    }
}

static void shoot(const voronoi *self, search *search, const asking *asked) {
    int dims = self->tree.format.dims;
    ASSUME(dims >= 1 && dims <= VORONOI_DIMS);
    if (dims == 2)
        shoot_dims(2, self, search, asked);
    else if (dims == 3)
        shoot_dims(3, self, search, asked);
    else
        shoot_dims(dims, self, search, asked);
}

const voronoi_kernels PER_ISA(voronoi_kernel_table) = {shoot};
