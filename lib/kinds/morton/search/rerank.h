/* The last step of a search for a few neighbours: the points that bounds could not rule out are measured exactly and
 * sorted. So precision is never traded for speed. */
#pragma once

#include "kinds/morton/search/bounds.h"

enum { MOST_CANDIDATES = 3 * SHORT_K };

/* Each is LEAF_SIZE times an index into `leaves`, plus a slot. Bits outside `mask` mean nothing. */
typedef struct candidates {
    const block *const *leaves;
    const int32_t *places;
    uint32_t mask;
    int count;
} candidates;

INLINE point_ref candidate_at(candidates all, int which) {
    uint32_t place = (uint32_t)all.places[which] & all.mask;
    return leaf_ref(all.leaves[place / LEAF_SIZE], (int)(place % LEAF_SIZE));
}

INLINE void prefetch_candidates(kernel_shape shape, candidates all, int first) {
    for (int i = first; i < all.count; i++) {
        point_ref ref = candidate_at(all, i);
        prefetch(ref_point(ref, shape.width));
        prefetch(ref_id(ref, shape.width));
    }
}

/* For candidates whose fields will be read. */
INLINE void prefetch_page_headers(candidates all) {
    for (int i = 0; i < all.count; i++) prefetch(header_of(ref_page(candidate_at(all, i))));
}

/* What the caller will read of the first hits, beside their rows. */
__attribute__((noinline)) static void prefetch_details(const nearest_job *job, int width, const hit *hits, int count) {
    for (int i = 0; job->format->schema->text_ids && i < count; i++) prefetch_text(*ref_id(hits[i].ref, width), 16);
    for (int i = 0; job->columns->refs != NULL && i < count; i++) {
        const page *page = ref_page(hits[i].ref);
        for (int at = 0; at < MIN(page_column_count(page), 4); at++) {
            const column *each = page_columns(page) + at;
            if (each->number != EXPIRY_COLUMN)
                prefetch(column_cells(page, each) + (ref_slot(hits[i].ref) << each->size_log));
        }
    }
}

/* Sorts by counting, for each distance, those below it. Returns false if two are equal, or there are too many. */
INLINE bool sort_distinct(const hit *hits, const double *distances, int count, hit *sorted) {
    enum { MOST = 16 };

    if (count > MOST) return false;
    uint32_t places = 0, lanes = low_bits(count);
    for (int i = 0; i < count; i++) {
        uint32_t nearer = 0;
        for (int at = 0; at < MOST; at += DOUBLES)
            nearer |= doubles_below(*(const doubles *)(distances + at), doubles_all(distances[i])) << at;
        int place = __builtin_popcount(nearer & lanes);
        places |= 1U << place;
        sorted[place] = hits[i];
    }
    return places == lanes;
}

static void sort_hits(const schema *schema, hit *hits, const double *distances, int count) {
    hit sorted[MOST_CANDIDATES];
    uint32_t bucket_counts[MOST_CANDIDATES + 1];
    if (!sort_distinct(hits, distances, count, sorted)) hits_sort_into(schema, hits, count, sorted, bucket_counts);
    memcpy(hits, sorted, count * sizeof *hits);
}

INLINE void rerank(kernel_shape shape, const nearest_job *job, size_t query, const probe *from, candidates all) {
    const double *points[MOST_CANDIDATES];
    double distances[MOST_CANDIDATES];
    hit hits[MOST_CANDIDATES];
    int count = all.count;
    assert(count <= MOST_CANDIDATES);
    for (int i = 0; i < count; i++) points[i] = ref_point(hits[i].ref = candidate_at(all, i), shape.width);
    measure(shape.metric, shape.width, job->format->space->p, from, points, count, distances);
    bool ordered = true;
    double last = -1;
    for (int i = 0; i < count; i++) {
        ordered &= last < distances[i];
        last = hits[i].distance = distances[i];
    }
    if (!ordered) sort_hits(job->format->schema, hits, distances, count);
    count = MIN(count, job->k);
    while (count > 0 && hits[count - 1].distance > job->limits->within) count--;
    hit_columns columns = *job->columns;
    for (size_t i = 0, first = query * job->k; i < (size_t)count; i++)
        hit_store(&columns, first + i, hits[i], shape.width);
    job->counts[query] = count;
    if (job->count > 1 && (job->format->schema->text_ids || columns.refs != NULL))
        prefetch_details(job, shape.width, hits, count);
}

/* One copy of rerank() for each shape, which the searches share wherever a call costs little beside the rest. */
typedef void reranker(const nearest_job *job, size_t query, const probe *from, const candidates *all);

#define DEFINE_RERANK(name)                                                                                            \
    __attribute__((noinline)) static void rerank_##name(const nearest_job *job, size_t query, const probe *from,       \
                                                        const candidates *all) {                                       \
        rerank(SHAPE_##name(job->format->space), job, query, from, *all);                                              \
    }

DEFINE_RERANK(geo)
DEFINE_RERANK(plane)
DEFINE_RERANK(solid)
DEFINE_RERANK(euclidean)
DEFINE_RERANK(any)

/* The query whose turn it is. In a sorted batch, its answer's place and the coming points are far from the last ones.
 */
INLINE size_t next_query(kernel_shape shape, const nearest_job *job, size_t turn, probe *from) {
    enum { LOOKAHEAD = 8 };

    size_t query = job->order != NULL ? job->order[turn] : turn, k = job->k;
    if (job->order != NULL) {
        prefetch(job->points + (size_t)job->order[MIN(turn + LOOKAHEAD, job->count - 1)] * shape.width);
        prefetch(job->counts + query);
        prefetch_bytes(job->columns->ids + query * k, (k - 1) * sizeof(cell) + CACHE_LINE);
        prefetch_bytes(job->columns->distances + query * k, (k - 1) * sizeof(double) + CACHE_LINE);
    }
    probe_at(shape.metric, shape.width, shape.dims, job->points + query * shape.width, from);
    return query;
}
