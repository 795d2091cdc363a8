#include "kinds/search/top_k.h"

static void replace_top(top_k *top, hit moving) {
    hit *hits = top->hits;
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < top->count; at = child) {
        child += child + 1 < top->count && hit_before(top->schema, hits[child], hits[child + 1]);
        if (!hit_before(top->schema, moving, hits[child])) break;
        hits[at] = hits[child];
    }
    hits[at] = moving;
}

void top_k_insert(top_k *top, hit found) {
    hit *hits = top->hits;
    if (knn_limits_exclude(top->limits, top->schema, found)) return;
    if (top->count < top->k) {
        size_t at = top->count++;
        for (; at > 0 && hit_before(top->schema, hits[(at - 1) / 2], found); at = (at - 1) / 2)
            hits[at] = hits[(at - 1) / 2];
        hits[at] = found;
    } else if (hit_before(top->schema, found, hits[0])) {
        replace_top(top, found);
    }
    if (top->count == top->k) top->limit = hits[0].distance;
}

void top_k_answer(top_k *top, const knn_batch *batch, size_t query) {
    batch->counts[query] = (uint32_t)top->count;
    while (top->count > 0) {
        hit_store(batch->columns, query * batch->k + top->count - 1, top->hits[0], top->schema->width);
        top->count--;
        replace_top(top, top->hits[top->count]);
    }
}

void top_k_measure(top_k *top, search *search, const probe *from, const point_ref *refs, size_t count) {
    for (size_t first = 0; first < count; first += PAGE_SLOTS) {
        double distances[PAGE_SLOTS];
        int some = (int)MIN(count - first, PAGE_SLOTS);
        prefetch_refs(top->schema, refs + first, some);
        measure_refs(search->context, from, refs + first, some, distances);
        for (int i = 0; i < some; i++) top_k_offer(top, (hit){distances[i], refs[first + i]});
    }
    search->points_examined += count;
}
