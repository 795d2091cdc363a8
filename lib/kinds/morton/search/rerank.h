/* The last step of a search for a few neighbours: the points that bounds could not rule out are measured exactly and
 * sorted. So precision is never traded for speed. */
#pragma once

#include "kinds/morton/search/bounds.h"

enum { MOST_CANDIDATES = 3 * SHORT_K, MOST_IN_ORDER = 16 };

/* Each is LEAF_SIZE times an index into `pages`, plus a slot. Bits outside `mask` mean nothing. */
typedef struct candidates {
    const page *const *pages;
    const int32_t *places;
    uint32_t mask;
    int count;
} candidates;

INLINE point_ref candidate_at(candidates all, int which) {
    uint32_t place = (uint32_t)all.places[which] & all.mask;
    return ref_of(all.pages[place / LEAF_SIZE], (int)(place % LEAF_SIZE));
}

/* Its coordinates, which its id follows. */
INLINE const double *candidate_row(kernel_shape shape, candidates all, int which) {
    uint32_t place = (uint32_t)all.places[which] & all.mask;
    return page_point(all.pages[place / LEAF_SIZE], shape.width, (int)(place % LEAF_SIZE));
}

INLINE void prefetch_candidates(kernel_shape shape, candidates all, int first) {
    for (int i = first; i < all.count; i++) {
        const double *row = candidate_row(shape, all, i);
        prefetch(row);
        prefetch(row + shape.width);
    }
}

/* For candidates whose fields will be read. */
INLINE void prefetch_page_headers(candidates all) {
    for (int i = 0; i < all.count; i++) prefetch(header_of(ref_page(candidate_at(all, i))));
}

INLINE bool has_details_to_prefetch(const nearest_job *job) {
    return job->count > 1 && (job->format->schema->text_ids || job->columns->refs != NULL);
}

/* What the caller will read of a query's hits, beside their rows. */
__attribute__((noinline)) static void prefetch_details(const nearest_job *job, size_t query) {
    size_t first = query * job->k, end = first + job->counts[query];
    const point_ref *refs = job->columns->refs;
    for (size_t i = first; job->format->schema->text_ids && i < end; i++) prefetch_text(job->columns->ids[i], 16);
    for (size_t i = first; refs != NULL && i < end; i++) {
        const page *page = ref_page(refs[i]);
        for (int at = 0; at < MIN(page_column_count(page), 4); at++) {
            const column *each = page_columns(page) + at;
            if (each->number != EXPIRY_COLUMN)
                prefetch(column_cells(page, each) + (ref_slot(refs[i]) << each->size_log));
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

/* Returns the number of hits stored. */
INLINE int rerank(kernel_shape shape, const list_format *format, const knn_single *asked, const probe *from,
                  candidates all) {
    const double *points[MOST_CANDIDATES];
    double distances[MOST_CANDIDATES];
    hit hits[MOST_CANDIDATES];
    int count = all.count;
    assert(count <= MOST_CANDIDATES);
    for (int i = 0; i < count; i++) points[i] = ref_point(hits[i].ref = candidate_at(all, i), shape.width);
    measure(shape.metric, shape.width, format->space->p, from, points, count, distances);
    bool ordered = true;
    double last = -1;
    for (int i = 0; i < count; i++) {
        ordered &= last < distances[i];
        last = hits[i].distance = distances[i];
    }
    if (!ordered) sort_hits(format->schema, hits, distances, count);
    count = MIN(count, asked->k);
    while (count > 0 && hits[count - 1].distance > asked->within) count--;
    hit_columns columns = asked->columns;
    for (int i = 0; i < count; i++) hit_store(&columns, i, hits[i], shape.width);
    return count;
}

/* The usual end of a search: there are just k candidates, of up to MOST_IN_ORDER, and they prove to be in order and
 * within the cap. Returns false if they do not, and then rerank() must follow. */
INLINE bool answer_in_order(kernel_shape shape, const knn_single *asked, const probe *from, candidates all) {
    hit_columns columns = asked->columns;
    double measured[MOST_IN_ORDER], last = -1;
    const double *rows[MOST_IN_ORDER];
    if (shape.metric == ZNEAR_GEO) {
        for (int i = 0; i < all.count; i++) rows[i] = candidate_row(shape, all, i);
        measure_geo(from, rows, all.count, measured);
    }
    double point[] = {from->point[0], from->point[1], from->point[shape.width - 1]};
    for (int i = 0; i < all.count; i++) {
        const double *row = shape.metric == ZNEAR_GEO ? rows[i] : candidate_row(shape, all, i);
        double distance = shape.metric == ZNEAR_GEO ? measured[i] : euclidean(shape.width, point, row);
        if (UNLIKELY(distance <= last)) return false;
        columns.distances[i] = last = distance;
        columns.ids[i] = *(const cell *)(row + shape.width);
    }
    for (int i = 0; UNLIKELY(columns.refs != NULL) && i < all.count; i++) columns.refs[i] = candidate_at(all, i);
    return last <= asked->within;
}

/* One copy of rerank() for each shape, which the searches share wherever a call costs little beside the rest. */
typedef int reranker(const list_format *format, const knn_single *asked, const probe *from, const candidates *all);

#define DEFINE_RERANK(name)                                                                                            \
    __attribute__((noinline)) static int rerank_##name(const list_format *format, const knn_single *asked,             \
                                                       const probe *from, const candidates *all) {                     \
        return rerank(SHAPE_##name(format->space), format, asked, from, *all);                                         \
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
