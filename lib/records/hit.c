#include "records/hit.h"

enum { INSERTION_SORT_MAX = 32 };

static int compare_hits(const void *left, const void *right, void *schema) {
    const hit *a = left, *b = right;
    if (a->distance != b->distance) return a->distance < b->distance ? -1 : 1;
    return hit_compare_ids(schema, *a, *b);
}

static void insertion_sort(const schema *schema, hit *hits, size_t count) {
    for (size_t next = 1; next < count; next++) {
        hit moving = hits[next];
        size_t at = next;
        for (; at > 0 && hit_before(schema, moving, hits[at - 1]); at--) hits[at] = hits[at - 1];
        hits[at] = moving;
    }
}

void hits_sort(const schema *schema, hit *hits, size_t count) {
    if (count <= INSERTION_SORT_MAX)
        insertion_sort(schema, hits, count);
    else
        qsort_r(hits, count, sizeof *hits, compare_hits, (void *)schema);
}

void hits_sort_into(const schema *schema, const hit *from, size_t count, hit *to, uint32_t *tallies) {
    double low = INFINITY, high = 0;
    for (size_t i = 0; i < count; i++) low = MIN(low, from[i].distance), high = MAX(high, from[i].distance);
    double scale = (double)(count - 1) / (high - low);
    if (count <= INSERTION_SORT_MAX / 4 || !isfinite(scale)) {
        memcpy(to, from, count * sizeof *to);
        hits_sort(schema, to, count);
        return;
    }

    /* One bucket per hit. Crowded buckets are sorted alone, and one pass of insertion puts the rest right. */
    memset(tallies, 0, (count + 1) * sizeof *tallies);
    for (size_t i = 0; i < count; i++) tallies[(uint32_t)((from[i].distance - low) * scale) + 1]++;
    uint32_t fullest = 0;
    for (uint32_t bucket = 1, total = 0; bucket <= count; bucket++) {
        fullest = MAX(fullest, tallies[bucket]);
        tallies[bucket] = total += tallies[bucket];
    }
    for (size_t i = 0; i < count; i++) to[tallies[(uint32_t)((from[i].distance - low) * scale)]++] = from[i];
    if (fullest > INSERTION_SORT_MAX)
        for (size_t bucket = 0, start = 0; bucket < count; start = tallies[bucket++])
            if (tallies[bucket] - start > INSERTION_SORT_MAX) hits_sort(schema, to + start, tallies[bucket] - start);
    insertion_sort(schema, to, count);
}
