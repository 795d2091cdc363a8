/* What the public header hides of a `morton` index. Tests use it to show that they reach the paths they are meant for,
 * and to break an index on purpose. */
#pragma once

#include "support/engine.h"

typedef struct list_census {
    int root_lane;
    size_t leaves;
    size_t holes; /* bytes that compaction could give back */
} list_census;

list_census census_of(znear_index *index);

/* The number of the leaf that holds the id. */
uint32_t leaf_holding(znear_index *index, znear_ids id);

/* The writer's links of one block, which a test may overwrite. Number 0 stands for no block. */
typedef struct link_addresses {
    uint32_t *previous, *next, *parent;
} link_addresses;

link_addresses links_at(znear_index *index, uint32_t number);
uint32_t *lane_start(znear_index *index, int lane);

/* In any kind: an address that each rebuild changes. */
const void *store_of(znear_index *index);

/* Frees the undo log, so that the next batch must allocate one. Returns its buffer. */
const struct buffer *drop_undo_log(znear_index *index);
