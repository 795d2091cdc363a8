#include "records/hit.h"

enum { INSERTION_SORT_MAX = 32 };

static int compare_hits(const void *left, const void *right, void *schema) {
    return hit_compare(schema, *(const hit *)left, *(const hit *)right);
}

void hits_insertion_sort(const schema *schema, hit *hits, size_t count) {
    for (size_t next = 1; next < count; next++) {
        hit moving = hits[next];
        size_t at = next;
        for (; at > 0 && hit_before(schema, moving, hits[at - 1]); at--) hits[at] = hits[at - 1];
        hits[at] = moving;
    }
}

// NOLINTBEGIN(performance-no-int-to-ptr): masks on integers are what keeps the compiler from branching.
/* One pass of swaps, with no branch to guess wrong. Two of them leave little for insertion to do. */
static void bubble(hit *hits, size_t count) {
    uint64_t distance = bits_of(hits->distance); /* None is negative, so they compare as their bits do. */
    uintptr_t ref = (uintptr_t)hits->ref;
    for (size_t at = 1; at < count; at++) {
        uint64_t next_distance = bits_of(hits[at].distance), swaps = -(uint64_t)(next_distance < distance);
        uintptr_t next_ref = (uintptr_t)hits[at].ref;
        uint64_t distance_change = (distance ^ next_distance) & swaps, ref_change = (ref ^ next_ref) & swaps;
        hits[at - 1] = (hit){double_of(distance ^ distance_change), (point_ref)(ref ^ ref_change)};
        distance = next_distance ^ distance_change;
        ref = next_ref ^ ref_change;
    }
    hits[count - 1] = (hit){double_of(distance), (point_ref)ref};
}

// NOLINTEND(performance-no-int-to-ptr)

static void sort_into(const schema *schema, hit *from, size_t count, hit *to, uint32_t *bucket_counts, int tries);

/* Hits at one distance are sorted as if their ids were their distances. */
static void sort_ties_into(const schema *schema, hit *from, size_t count, hit *to, uint32_t *bucket_counts, int tries) {
    double distance = from->distance;
    for (size_t i = 0; i < count; i++) from[i].distance = (double)(uint64_t)*ref_id(from[i].ref, schema->width);
    sort_into(schema, from, count, to, bucket_counts, tries);
    for (size_t i = 0; i < count; i++) to[i].distance = distance;
}

/* One bucket per hit. Crowded buckets are sorted alone, and one pass of insertion puts the rest right. */
static void sort_into(const schema *schema, hit *from, size_t count, hit *to, uint32_t *bucket_counts, int tries) {
    double low = INFINITY, high = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        low = MIN(low, from[i].distance);
        high = MAX(high, from[i].distance);
    }
    double scale = (double)(count - 1) / (high - low);
    if (count > INSERTION_SORT_MAX && low == high && !schema->text_ids && tries > 0)
        return sort_ties_into(schema, from, count, to, bucket_counts, tries - 1);
    if (count <= INSERTION_SORT_MAX / 4 || !isfinite(scale) || tries == 0) {
        memcpy(to, from, count * sizeof *to);
        if (count > INSERTION_SORT_MAX) return qsort_r(to, count, sizeof *to, compare_hits, (void *)schema);
        return hits_insertion_sort(schema, to, count);
    }

#define BUCKET(hit) ((uint32_t)(((hit).distance - low) * scale))
    memset(bucket_counts, 0, (count + 1) * sizeof *bucket_counts);
    for (size_t i = 0; i < count; i++) bucket_counts[BUCKET(from[i]) + 1]++;
    uint32_t fullest = 0;
    for (uint32_t bucket = 1, total = 0; bucket <= count; bucket++) {
        fullest = MAX(fullest, bucket_counts[bucket]);
        bucket_counts[bucket] = total += bucket_counts[bucket];
    }
    for (size_t i = 0; i < count; i++) to[bucket_counts[BUCKET(from[i])]++] = from[i];
    if (fullest <= INSERTION_SORT_MAX) {
        if (low >= 0) {
            bubble(to, count);
            bubble(to, count);
        }
        return hits_insertion_sort(schema, to, count);
    }
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && BUCKET(to[end]) == BUCKET(to[start])) end++;
        if (end - start > 1)
            sort_into(schema, memcpy(from, to + start, (end - start) * sizeof *to), end - start, to + start,
                      bucket_counts, tries - 1);
    }
#undef BUCKET
}

void hits_sort_into(const schema *schema, hit *from, size_t count, hit *to, uint32_t *bucket_counts) {
    sort_into(schema, from, count, to, bucket_counts, 4);
}

znear_status hit_list_sort(hit_list *list, const schema *schema, size_t first, size_t count) {
    TRY(hit_list_reserve(list, 2 * count));
    hit *unsorted = memcpy(hit_list_at(list, list->count), hit_list_at(list, first), count * sizeof(hit));
    hits_sort_into(schema, unsorted, count, hit_list_at(list, first), (uint32_t *)(unsorted + count));
    return ZNEAR_OK;
}
