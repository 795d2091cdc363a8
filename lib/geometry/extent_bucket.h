/* The items in one cell of an extent grid: a dense array, from which any item can be removed in constant time. */
#pragma once

#include "base/hash.h"
#include "geometry/extent.h"

typedef struct extent_entry {
    float sides[4]; /* the low corner and the negated high corner, so that one comparison tests a point */
    void *item;
} extent_entry;

/* An empty bucket is NULL. Release it with znear_free(). */
typedef struct extent_bucket {
    uint32_t count, capacity;
    extent_entry entries[];
} extent_bucket;

INLINE bool extent_entry_holds(const extent_entry *entry, plane_point point) {
    typedef float four_floats __attribute__((vector_size(16)));
    typedef uint64_t two_words __attribute__((vector_size(16)));
    four_floats sides;
    memcpy(&sides, entry->sides, sizeof sides);
    two_words beyond = (two_words)(sides > (four_floats){point.at[0], point.at[1], -point.at[0], -point.at[1]});
    return (beyond[0] | beyond[1]) == 0;
}

size_t extent_bucket_bytes(const extent_bucket *bucket);

/* These may move the bucket. The first is false if memory ran out, which changes nothing. */
bool extent_bucket_add(extent_bucket **bucket, extent bounds, void *item);
void extent_bucket_remove(extent_bucket **bucket, const void *item);

/* Under linear probing, whether what lies `at` a slot is still found from its `home` once it moves back to a hole. */
INLINE bool may_fill_hole(size_t home, size_t hole, size_t at, size_t mask) {
    return ((at - home) & mask) >= ((at - hole) & mask);
}
