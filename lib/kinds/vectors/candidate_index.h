/* A candidate index names the rows that are likeliest to be a query's neighbours. A coarse quantizer leads to some
 * rows, and their codes pick the few that are worth measuring. How many of each a recall takes is measured on the
 * points themselves. */
#pragma once

#include "kinds/vectors/codebook.h"

typedef struct search_effort {
    uint32_t checks; /* rows to be routed to */
    uint32_t rerank; /* rows to be measured */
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

extern const coarse_quantizer kmeans_quantizer, forest_quantizer;

/* Starts as {0}, but for the first four members. */
struct candidate_index {
    codebook book;
    const coarse_quantizer *quantizer;
    char *centres; /* for k-means: borrowed blocks of codes */
    size_t centre_count;

    size_t count, bytes;
    char *blocks;    /* two for every page */
    uint8_t *by_row; /* as in a sifting */
    int32_t *ranks;
    void *quantizer_data; /* the coarse quantizer's own */
    calibration calibration;
};

/* With `learns`, also finds the centres. `queries` is the number to calibrate with. */
znear_status candidate_index_build(candidate_index *index, const index_context *context, const rebuild_input *input,
                                   bool learns, size_t queries, uint32_t *order);
void candidate_index_release(candidate_index *index);

/* Zeroed blocks for `count` rows, in whole pages; NULL if memory ran out. */
char *code_blocks_new(int size, size_t count);

INLINE size_t code_blocks_bytes(int size, size_t count) {
    return round_up(count, PAGE_SLOTS) / CODES * code_block_bytes(size);
}

/* Routing to this many rows would cost more than it saves. */
INLINE bool candidate_index_scans_all(const candidate_index *index, size_t checks) {
    return (double)checks * index->quantizer->cost * 1.5 >= (double)index->count;
}

/* Leaves the best `wanted` of all rows in the pool. `left_out` is as in a sifting. */
znear_status candidate_index_scan_all(const candidate_index *index, search *search, const code *from, size_t wanted,
                                      const slot_set *left_out, candidate_pool *pool);

/* What an approximate search is asked for. */
typedef struct search_target {
    size_t k;
    int level;     /* of recall, or ... */
    size_t checks; /* ... unless 0, a budget */
    const page_array *records;
    const slot_set *left_out; /* as in a sifting */
} search_target;

/* Leaves the rows that pass the filter and are to be measured in the workspace's pool, or sets *declined if only an
 * exact search will do. */
znear_status candidate_index_search(const candidate_index *index, search *search, const code *from,
                                    search_target target, search_workspace *workspace, bool *declined);

/* ---- k-means ---- */

size_t kmeans_centre_count(size_t points);

/* Fills `centres` with the codes of k centres of `count` codes. */
znear_status kmeans_cluster(const codebook *book, const char *blocks, size_t count, const rebuild_input *input,
                            char *centres, size_t k);

/* ---- Calibration ---- */

znear_status candidate_index_calibrate(candidate_index *index, const index_context *context, const rebuild_input *input,
                                       const uint32_t *order, size_t queries);

/* The level that reaches a recall, or LEVELS if only an exact search is sure to. */
int level_of_recall(double recall);

/* For the nearest `depth` points, which is at most twice the deepest that was measured. */
search_effort effort_at_level(const candidate_index *index, int level, double depth);

/* The level that takes about this many checks. */
int level_of_budget(const candidate_index *index, size_t checks, size_t k);

/* Roughly in proportion to a search's time. */
double effort_cost(const candidate_index *index, search_effort effort);
