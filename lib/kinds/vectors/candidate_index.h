/* A candidate index names the rows that are likeliest to be a query's neighbours. A coarse quantizer leads to some
 * rows, and their codes pick the few that are worth measuring. How many of each a recall takes is measured on the
 * points themselves. */
#pragma once

#include "kinds/vectors/codebook.h"

typedef struct search_effort {
    uint32_t checks; /* rows whose codes are scanned */
    uint32_t rerank; /* rows whose exact distance is measured */
} search_effort;

/* Efforts are measured for k = 1, 10, 100 and about 1,000, and for each level: level i misses a share 2^-(i / 4). */
enum { DEPTHS = 4, LEVELS = 41 };

typedef struct calibration {
    size_t depths[DEPTHS];
    search_effort efforts[DEPTHS][LEVELS];
    float recalls[LEVELS]; /* that were seen for k = 10 */
} calibration;

/* What one thread's searches reuse. Starts as {0}. */
typedef struct search_workspace {
    candidate_pool pool;
    buffer runs, queue, seen;
    size_t run_count;
} search_workspace;

void workspace_release(search_workspace *workspace);

typedef struct candidate_index candidate_index;

typedef struct coarse_quantizer {
    const char *name;
    double cost; /* of a check, beside that of scanning a code in a block */
    /* May move the rows, and their blocks; order[row] is then the point of the input. release() follows in any case. */
    znear_status (*build)(candidate_index *index, const znear_tuning *tuning, const rebuild_input *input,
                          uint32_t *order);
    void (*release)(candidate_index *index);
    /* Sets the workspace's runs to about `checks` rows, none twice. */
    znear_status (*select_rows)(const candidate_index *index, const code *from, size_t checks,
                                search_workspace *workspace);
} coarse_quantizer;

/* Starts as {0}, but for the first four members. */
struct candidate_index {
    codebook book;
    const coarse_quantizer *quantizer;
    char *centres; /* for k-means: borrowed blocks of codes */
    size_t centre_count;

    size_t count, bytes;
    char *blocks;         /* two for every page */
    uint8_t *by_row;      /* the codes again, a row at a time, for a quantizer that selects single rows; else NULL */
    int32_t *ranks;       /* the rank of each code in `by_row` */
    void *quantizer_data; /* the coarse quantizer's own */
    calibration calibration;
};

void candidate_index_release(candidate_index *index);

/* Selecting this many rows would cost more than it saves. */
INLINE bool candidate_index_scans_all(const candidate_index *index, size_t checks) {
    return (double)checks * index->quantizer->cost * 1.5 >= (double)index->count;
}

/* Leaves the best `wanted` of all rows in the pool. `left_out` has rows to skip for each page, or is NULL. */
znear_status candidate_index_scan_all(const candidate_index *index, search *search, const code *from, size_t wanted,
                                      const slot_set *left_out, candidate_pool *pool);

/* What an approximate search is asked for. */
typedef struct search_target {
    size_t k;
    int level;     /* of recall; ignored if `checks` is set */
    size_t checks; /* a budget of rows to check; 0 for none */
    const page_array *records;
    const slot_set *left_out; /* for each page, rows to pass over; may be NULL */
} search_target;

/* Leaves the rows that pass the filter and are to be measured in the workspace's pool, or sets *declined if only an
 * exact search will do. */
znear_status candidate_index_search(const candidate_index *index, search *search, const code *from,
                                    search_target target, search_workspace *workspace, bool *declined);

/* ---- The effort that a search needs, from the calibration ---- */

/* The level that reaches a recall, or LEVELS if only an exact search is sure to. */
int level_of_recall(double recall);

/* For the nearest `depth` points, which is at most twice the deepest that was measured. */
search_effort effort_at_level(const candidate_index *index, int level, double depth);

/* The level that takes about this many checks. */
int level_of_budget(const candidate_index *index, size_t checks, size_t k);

/* Roughly in proportion to a search's time. */
double effort_cost(const candidate_index *index, search_effort effort);
