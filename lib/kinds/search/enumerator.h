/* Nearest-first enumeration of any structure that divides into parts: priority search, in bulk.
 *
 * Unopened parts wait in a heap by their gap; the points of opened pages wait unsorted in a pool. No unopened point is
 * nearer than the heap's top, so every pooled point strictly nearer than that is ready, ties and all. With eps, so is
 * every point within 1+eps of it. Each round opens about as many points as are still wanted, then sorts the ready ones
 * in one go.
 *
 * Gaps cannot order the points at one position. So a part whose points are coincident waits in a second heap, as a run,
 * by the first hit that it could give. */
#pragma once

#include "kinds/kind.h"

/* A part of a structure: the address of a block, or a run of pages. Only the structure interprets it. */
typedef union part {
    const void *address;

    struct {
        uint32_t first, count;
    };
} part;

typedef struct waiting_part {
    double gap;
    part part;
} waiting_part;

typedef struct waiting_run {
    hit first;
    part part;
} waiting_run;

typedef struct enumerator enumerator;

/* Pushes up to 16 parts, or pools points. If it fails, it has done neither. */
typedef znear_status part_opener(enumerator *self, part opened);

struct enumerator {
    hit_cursor cursor;
    search *search;
    part_opener *open;
    size_t size;
    size_t prefetched_bytes; /* of the next part, if parts are addresses */
    knn_limits limits;
    double outer_gap; /* parts beyond this are past the cap */
    double inner_gap; /* parts wholly within this were listed by earlier pages */

    hit last_wanted; /* limits.most points are known to come no later; its ref is NULL until then */

    buffer heap, runs, pool, ready, scratch;
    size_t heap_count, run_count, pool_count, ready_count, ready_given;
    probe from;
};

/* Makes a struct of `size` bytes that starts with an enumerator; the rest is unset. NULL if memory ran out. */
void *enumerator_new(size_t size, search *search, const knn_limits *limits, part_opener *open);

/* Empties it, and makes room for the first parts. */
znear_status enumerator_start(enumerator *self, const double *point);

/* Gives it out as a cursor if `status` is good, and frees it if not. */
znear_status enumerator_finish_open(enumerator *self, znear_status status, hit_cursor **out);

/* All points of the part lie between the gaps `near` and `far`. */
INLINE void enumerator_push(enumerator *self, double near, double far, part added) {
    if (near > self->outer_gap || far < self->inner_gap) return;
    waiting_part *heap = self->heap.data;
    size_t at = self->heap_count++;
    assert(self->heap_count * sizeof *heap <= self->heap.capacity);
    for (; at > 0 && heap[(at - 1) / 2].gap > near; at = (at - 1) / 2) heap[at] = heap[(at - 1) / 2];
    heap[at] = (waiting_part){near, added};
}

/* For a part whose points may be at any distance. */
INLINE void enumerator_push_unbounded(enumerator *self, part added) {
    enumerator_push(self, space_least_gap(&self->search->context->space), INFINITY, added);
}

/* Makes room for 16 runs. */
znear_status enumerator_reserve_runs(enumerator *self);

/* All points of the part are as far as `first`, and none has a lower id. */
void enumerator_push_run(enumerator *self, hit first, part added);

/* Pools those of `slots` that pass the filter, in a page of `count` rows. */
void enumerator_pool_page(enumerator *self, const page *page, int count, slot_set slots);

/* Pools points that are known to pass it. */
znear_status enumerator_pool_points(enumerator *self, const point_ref *refs, size_t count);
