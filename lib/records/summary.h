/* Summaries: what a set of points holds. They let a filter rule a whole block in or out, and a total take it whole.
 *
 * Counts, sums and the extremes of numbers are exact. All else may be loose: it still covers points that have gone. */
#pragma once

#include "records/page.h"

typedef union sum {
    __int128 integer;
    double real;
} sum;

/* Of one field. */
typedef struct summary {
    uint32_t count;  /* of values present */
    znear_type type; /* of the numbers below; ZNEAR_NULL until a value is added */
    cell min, max;   /* of fingerprints, for text */
    uint64_t bloom;  /* the union of the values' bloom_bits() */
    sum sum;
} summary;

#define SUMMARY_EMPTY ((summary){.min = INT64_MAX, .max = INT64_MIN})

/* An int and the equal double have the same bits, so they outlast the widening of a field. */
INLINE uint64_t bloom_bits(znear_type type, cell fingerprint) {
    uint64_t bits = type == ZNEAR_INT ? (uint64_t)cell_of_double((double)fingerprint) : (uint64_t)fingerprint;
    uint64_t mixed = (bits ^ bits >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    return UINT64_C(1) << (mixed >> 58) | UINT64_C(1) << (mixed >> 52 & 63) | UINT64_C(1) << (mixed >> 46 & 63);
}

INLINE cell fingerprint_of(znear_type type, cell value) {
    return type == ZNEAR_TEXT ? cell_text_fingerprint(value) : value;
}

/* Converts a summary of ints to one of doubles, if `type` asks for that. */
void summary_widen(summary *summary, znear_type type);

void summary_add(summary *total, summary part);

summary summary_of_slots(const page *page, int column, slot_set slots);

/* ---- Groups: the summaries of up to 16 sets, member by member ---- */

/* A group has room for a multiple of GROUP_STEP members. Its arrays lie in this order, so that a load of 8 cells, or
 * of all 16 Bloom filters or counts, stays within it. */
enum { GROUP_SIZE = 16, GROUP_STEP = 4 };

typedef struct summary_group {
    uint64_t *bloom;
    cell *min, *max;
    uint32_t *count;
    sum *sum;
} summary_group;

INLINE size_t summary_group_bytes(int room) {
    return room * (3 * sizeof(cell) + sizeof(uint32_t) + sizeof(sum));
}

/* Says which field a group is for, and the type of all its members. */
typedef struct group_label {
    uint8_t column, type;
} group_label;

/* The earliest and the latest expiry in each set, where NO_EXPIRY counts too. */
typedef struct expiry_group {
    cell *soonest, *latest; /* NULL if none of the points expires */
} expiry_group;

INLINE size_t expiry_group_bytes(int room) {
    return 2 * round_up(room * sizeof(cell), CACHE_LINE);
}

INLINE expiry_group expiry_group_at(char *bytes, int room) {
    return (expiry_group){(cell *)bytes, (cell *)(bytes + expiry_group_bytes(room) / 2)};
}

/* Bounds on the integer ids in each set. */
typedef struct id_group {
    float low[GROUP_SIZE], high[GROUP_SIZE];
} id_group;

/* Never decreases as the id grows, so bounds need no outward rounding. */
INLINE float id_rank(uint64_t id) {
    return (float)(int64_t)(id >> 1);
}

/* All that is known of up to 16 sets. */
typedef struct summaries {
    const uint32_t *sizes; /* the points in each */
    const id_group *ids;
    expiry_group expiry;
    int count, room;     /* groups; members in each */
    group_label *labels; /* in the order of their columns */
    char *groups;
} summaries;

INLINE summary_group summaries_group(const summaries *all, int place) {
    ptrdiff_t room = all->room;
    cell *start = (cell *)(all->groups + place * summary_group_bytes(all->room));
    uint32_t *counts = (uint32_t *)(start + 3 * room);
    return (summary_group){(uint64_t *)start, start + room, start + 2 * room, counts, (sum *)(counts + room)};
}

/* The place of a field's group, or -1 if none of the points has the field. */
INLINE int summaries_find(const summaries *all, int column) {
    int at = MIN(column, all->count - 1);
    while (at >= 0 && all->labels[at].column > column) at--;
    return at >= 0 && all->labels[at].column == column ? at : -1;
}

INLINE summary summaries_get(const summaries *all, int place, int member) {
    if (place < 0) return SUMMARY_EMPTY;
    summary_group group = summaries_group(all, place);
    return (summary){group.count[member], all->labels[place].type, group.min[member],
                     group.max[member],   group.bloom[member],     group.sum[member]};
}

/* Widens the value, or else the whole group, if their types differ. */
void summaries_set(const summaries *all, int place, int member, summary value);

/* Of the first `members` sets together. */
summary summaries_total(const summaries *all, int column, int members);
