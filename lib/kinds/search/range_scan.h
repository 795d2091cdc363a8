/* Range search of any structure that can name, one after another, the pages that may hold matches. */
#pragma once

#include "kinds/kind.h"

typedef struct range_scan range_scan;

/* Walks on until `slots` holds matches, or the end. With an aggregate, what matches whole may go there instead. */
typedef znear_status range_scan_advancer(range_scan *self, aggregate *aggregate);

struct range_scan {
    hit_cursor cursor;
    search *search;
    const space *space;
    const schema *schema;
    range_scan_advancer *advance;
    size_t size;
    const page *page; /* with `slots`, matches found and not yet given */
    slot_set slots;
    size_t skipping; /* matches to pass over first */
    region region;
};

/* Makes a struct of `size` bytes that starts with a range scan; the rest is unset. NULL if memory ran out. */
void *range_scan_new(size_t size, search *search, const space *space, const schema *schema, const region *region,
                     range_scan_advancer *advance);

/* Passes over `count` matches, unless the next hit is among them. */
INLINE bool range_scan_skips(range_scan *self, size_t count) {
    bool skips = count <= self->skipping;
    if (skips) self->skipping -= count;
    return skips;
}

/* Finds the matches among the `count` rows of a page, which may be known to be inside the region, or to match the
 * filter. */
void range_scan_take(range_scan *self, const page *page, int count, bool inside, bool matching);
