#include "base/rank.h"

#include "base/hash.h"

enum { FEW = 16 };

/* Without a branch, which would be wrong half the time. */
size_t rank_partition(ranked *items, size_t count, double cut) {
    size_t below = 0;
    for (size_t i = 0; i < count; i++) {
        ranked item = items[i];
        items[i] = items[below];
        items[below] = item;
        below += item.key < cut;
    }
    return below;
}

static void insertion_sort(ranked *items, size_t count) {
    for (size_t next = 1; next < count; next++) {
        ranked moving = items[next];
        size_t at = next;
        for (; at > 0 && moving.key < items[at - 1].key; at--) items[at] = items[at - 1];
        items[at] = moving;
    }
}

/* Leaves lesser keys before *first and none less from there on; those up to *end are equal, and one side is shorter
 * than the whole. The pivot's place is secret, so no order of input is slow. */
static void split(ranked *items, size_t count, size_t *first, size_t *end) {
    double pivot = items[hash_number(count) % count].key;
    *first = *end = rank_partition(items, count, pivot);
    if (*first == 0) *end = rank_partition(items, count, nextafter(pivot, INFINITY));
    if (*end == 0) *end = count; /* All are infinite. */
}

void rank_select(ranked *items, size_t count, size_t nth) {
    while (count > FEW) {
        size_t first, end;
        split(items, count, &first, &end);
        if (nth < first)
            count = first;
        else if (nth >= end) {
            items += end;
            count -= end;
            nth -= end;
        } else
            return;
    }
    insertion_sort(items, count);
}

void rank_sort(ranked *items, size_t count) {
    while (count > FEW) {
        size_t first, end;
        split(items, count, &first, &end);
        rank_sort(items, first);
        items += end;
        count -= end;
    }
    insertion_sort(items, count);
}
