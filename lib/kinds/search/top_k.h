/* The k best hits of one query so far, for searches that measure points one by one. */
#pragma once

#include "kernels/kernels.h"
#include "kinds/kind.h"

typedef struct top_k {
    const schema *schema;
    const knn_limits *limits;
    hit *hits; /* a heap with the last in order on top */
    size_t count, k;
    double limit; /* no farther hit is wanted */
} top_k;

/* `room` holds k hits. */
INLINE top_k top_k_begin(const schema *schema, const knn_limits *limits, hit *room, size_t k) {
    return (top_k){schema, limits, room, 0, k, limits->within};
}

void top_k_insert(top_k *top, hit found);

INLINE void top_k_offer(top_k *top, hit found) {
    if (found.distance <= top->limit) top_k_insert(top, found);
}

/* Stores the hits as the answer to one query of a batch. */
void top_k_answer(top_k *top, const knn_batch *batch, size_t query);

/* Reported distances to up to 32 points; `distances` has room for 32. */
INLINE void measure_refs(const index_context *context, const probe *from, const point_ref *refs, int count,
                         double *distances) {
    const double *points[PAGE_SLOTS];
    for (int i = 0; i < count; i++) points[i] = ref_point(refs[i], context->schema.width);
    context->space.kernels->measure_points(&context->space, from, points, count, distances);
}

INLINE void prefetch_refs(const schema *schema, const point_ref *refs, int count) {
    for (int i = 0; i < count; i++)
        prefetch_bytes(ref_point(refs[i], schema->width), MIN(schema->width * sizeof(double) + CACHE_LINE, 4096));
}

/* Measures and offers points that pass the filter. */
void top_k_measure(top_k *top, search *search, const probe *from, const point_ref *refs, size_t count);

/* Asks a reader some queries of a batch. */
INLINE znear_status nearest_for_part(const kind_reader *reader, search *search, const knn_batch *batch, size_t query,
                                     size_t count) {
    const hit_columns *all = batch->columns;
    size_t first = query * batch->k;
    hit_columns own = {all->distances + first, all->ids + first, all->refs != NULL ? all->refs + first : NULL};
    const double *points = batch->points + query * search->context->space.width;
    return reader->nearest(search, &(knn_batch){batch->limits, batch->k, points, count, &own, batch->counts + query});
}
