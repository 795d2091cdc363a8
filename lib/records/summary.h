/* Summaries: what a set of points holds in one column. They let a filter rule a whole block in or out, and a total
 * take it whole. They are only ever added together; after a removal they are made afresh, so they stay exact. */
#pragma once

#include "records/page.h"

typedef union sum {
    __int128 integer;
    double real;
} sum;

typedef struct summary {
    uint32_t count; /* of values present */
    cell min, max;  /* of marks, for text */
    uint64_t bloom; /* the union of the values' bloom_bits() */
    sum sum;
} summary;

#define SUMMARY_EMPTY ((summary){.min = INT64_MAX, .max = INT64_MIN})

enum { GROUP_SIZE = 16 };

/* The summaries of 16 sets, member by member. */
typedef struct summary_group {
    uint32_t count[GROUP_SIZE];
    cell min[GROUP_SIZE], max[GROUP_SIZE];
    uint64_t bloom[GROUP_SIZE];
    sum sum[GROUP_SIZE];
} summary_group;

INLINE uint64_t bloom_bits(cell mark) {
    uint64_t mixed = ((uint64_t)mark ^ (uint64_t)mark >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    return UINT64_C(1) << (mixed >> 58) | UINT64_C(1) << (mixed >> 52 & 63) | UINT64_C(1) << (mixed >> 46 & 63);
}

INLINE summary summary_of_cell(znear_type type, cell value) {
    cell mark = type == ZNEAR_TEXT ? cell_text_mark(value) : value;
    summary one = {.count = 1, .min = mark, .max = mark, .bloom = bloom_bits(mark)};
    if (type == ZNEAR_INT) one.sum.integer = value;
    if (type == ZNEAR_DOUBLE) one.sum.real = cell_double(value);
    return one;
}

INLINE void summary_add(summary *total, znear_type type, const summary *part) {
    total->count += part->count;
    total->min = MIN(total->min, part->min);
    total->max = MAX(total->max, part->max);
    total->bloom |= part->bloom;
    if (type == ZNEAR_INT) total->sum.integer += part->sum.integer;
    if (type == ZNEAR_DOUBLE) total->sum.real += part->sum.real;
}

INLINE summary summary_get(const summary_group *group, int member) {
    return (summary){group->count[member], group->min[member], group->max[member], group->bloom[member],
                     group->sum[member]};
}

INLINE void summary_set(summary_group *group, int member, const summary *value) {
    group->count[member] = value->count;
    group->min[member] = value->min;
    group->max[member] = value->max;
    group->bloom[member] = value->bloom;
    group->sum[member] = value->sum;
}

summary summary_of_slots(const schema *schema, const page *page, int column, slot_set slots);

/* Of the first `count` members together. */
summary summary_of_group(znear_type type, const summary_group *group, int count);
