/* The hot loops of searches among blocks, compiled once per instruction set. */
#pragma once

#include "kernels/kernels.h"
#include "kinds/kind.h"
#include "kinds/morton/list/block.h"

/* A batch of searches for at most SHORT_K neighbours. */
typedef struct nearest_job {
    search *search;
    const list_format *format;
    const block *root;
    const knn_limits *limits;
    int k;
    const double *points;
    const uint32_t *order; /* in which to take the points; NULL for as given */
    size_t count;
    const hit_columns *columns;
    uint32_t *counts;
} nearest_job;

/* One query of a job, with its part of the columns. */
INLINE knn_single single_of(const nearest_job *job, int width, size_t query) {
    const hit_columns *all = job->columns;
    size_t first = query * job->k;
    hit_columns own = {all->distances + first, all->ids + first, all->refs != NULL ? all->refs + first : NULL};
    return (knn_single){job->points + query * width, job->limits->within, job->k, own};
}

/* By the filter's terms alone. */
INLINE verdict summaries_verdict(const filter *filter, const block *node, int dims) {
    summaries all = node_summaries(node, dims);
    return filter_groups(filter, &all);
}

/* Which of the `entries` of a node the filter's confine takes. Other bits mean nothing. */
verdict confine_verdict(const filter *filter, const block *node, uint32_t entries);

INLINE verdict node_verdict(const filter *filter, const block *node, int dims) {
    verdict passes = summaries_verdict(filter, node, dims);
    if (!UNLIKELY(filter->confine != NULL)) return passes;
    verdict lies = confine_verdict(filter, node, passes.some & low_bits(node->count));
    return (verdict){passes.some & lies.some, passes.all & lies.all};
}

/* The count of a query that single precision cannot decide. */
#define UNANSWERED UINT32_MAX

typedef struct morton_kernels {
    /* Bounds on the gap from `key` to the points of each entry, in double precision and at any scale. `far` may be
     * NULL. */
    void (*gaps)(const space *space, const block *node, const double *key, double *near, double *far);

    /* Sets *unanswered to the number of queries left so. Fails only by being stopped. */
    znear_status (*nearest)(const nearest_job *job, size_t *unanswered);

    /* As in a kind_reader. */
    bool (*nearest_single)(knn_single *single, const list_format *format, const block *root);
} morton_kernels;
