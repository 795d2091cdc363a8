/* The work on a node's boundaries that is compiled once per instruction set. */
#pragma once

#include "kinds/morton/list/block.h"

/* What an insert below a node changes in it: the sizes and the bounds on ids. */
INLINE void prefetch_totals(int dims, const block *node) {
    prefetch_bytes(links_of(node, dims)->size, sizeof(node_links) - offsetof(node_links, size));
}

/* The way from the root to a leaf. */
typedef struct path {
    int depth; /* nodes on the path; nodes[0] is the root */
    block *leaf;
    block *nodes[MAX_LANES];
    int entries[MAX_LANES]; /* the one taken in each */
} path;

typedef struct path_end {
    block *leaf;
    const block *parent, *grandparent; /* the root stands for its own parent */
} path_end;

enum { MOST_DESCENTS = 64 };

/* Descents go by the position's bits at the boundaries' heights. That finds the leaf whose cell holds it, if there is
 * one and the nodes on the way are cells too, as nearly all are. They start fetching the leaf's header and codes. */
typedef struct list_kernels {
    void (*descend)(int dims, const block *root, const position *at, path *path);

    /* Up to MOST_DESCENTS positions, a lane at a time, so that their cache misses overlap. */
    void (*descend_many)(int dims, const block *root, const position *const *at, int count, path_end *ends);

    /* Sets `right_of` in a node's boundaries, from their heights. */
    void (*index_heights)(boundary *boundaries, int count);
} list_kernels;
