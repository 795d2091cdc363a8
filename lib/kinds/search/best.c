#include "kinds/search/best.h"

static void replace_top(best *best, hit moving) {
    hit *hits = best->hits;
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < best->count; at = child) {
        child += child + 1 < best->count && hit_before(best->schema, hits[child], hits[child + 1]);
        if (!hit_before(best->schema, moving, hits[child])) break;
        hits[at] = hits[child];
    }
    hits[at] = moving;
}

void best_insert(best *best, hit found) {
    hit *hits = best->hits;
    if (reach_excludes(best->reach, best->schema, found)) return;
    if (best->count < best->k) {
        size_t at = best->count++;
        for (; at > 0 && hit_before(best->schema, hits[(at - 1) / 2], found); at = (at - 1) / 2)
            hits[at] = hits[(at - 1) / 2];
        hits[at] = found;
    } else if (hit_before(best->schema, found, hits[0])) {
        replace_top(best, found);
    }
    if (best->count == best->k) best->limit = hits[0].distance;
}

void best_answer(best *best, const asking *asked, size_t query) {
    asked->counts[query] = (uint32_t)best->count;
    while (best->count > 0) {
        hit_store(asked->columns, query * asked->k + best->count - 1, best->hits[0], best->schema->width);
        best->count--;
        replace_top(best, best->hits[best->count]);
    }
}

void best_measure(best *best, search *search, const probe *from, const point_ref *refs, size_t count) {
    for (size_t first = 0; first < count; first += PAGE_SLOTS) {
        double distances[PAGE_SLOTS];
        int some = (int)MIN(count - first, PAGE_SLOTS);
        prefetch_refs(best->schema, refs + first, some);
        measure_refs(search->ground, from, refs + first, some, distances);
        for (int i = 0; i < some; i++) best_offer(best, (hit){distances[i], refs[first + i]});
    }
    search->points_examined += count;
}
