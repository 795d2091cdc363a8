/* The skip list's hot loops, compiled once per instruction set. */
#pragma once

#include "kernels/kernels.h"
#include "kinds/morton/forecast.h"
#include "kinds/morton/path.h"

/* A batch of searches for at most SHORT_K neighbours. */
typedef struct nearest_job {
    search *search;
    const list_format *format;
    const block *root;
    const reach *reach;
    int k;
    const double *points;
    const uint32_t *order; /* in which to take the points; NULL for as given */
    size_t count;
    const hit_columns *columns;
    uint32_t *counts;
} nearest_job;

/* The count of a query that single precision cannot decide. */
#define UNANSWERED UINT32_MAX

typedef struct morton_kernels {
    /* Finds the leaf where a position belongs. With `resume`, the path is a current one, whose end is tried first. */
    void (*descend)(int dims, const block *root, const position *at, bool resume, path *path);

    /* Fills in a forecast's entries. */
    void (*foresee)(const list_format *format, const block *root, forecast *forecast);

    /* Bounds on the gap from `key` to the points of each entry, in double precision and at any scale. `far` may be
     * NULL. */
    void (*gaps)(const space *space, const block *node, const double *key, double *near, double *far);

    /* Sets *unanswered to the number of queries left so. Fails only by being stopped. */
    znear_status (*nearest)(const nearest_job *job, size_t *unanswered);
} morton_kernels;
