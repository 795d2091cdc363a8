/* A finder names the rows that are likeliest to be a query's neighbours. A router leads to some rows, and their codes
 * pick the few that are worth measuring. How many of each a recall takes is measured on the points themselves. */
#pragma once

#include "kinds/vectors/codebook.h"

typedef struct effort {
    uint32_t checks; /* rows to be routed to */
    uint32_t rerank; /* rows to be measured */
} effort;

/* Efforts are measured for k = 1, 10, 100 and about 1,000, and for each level: level i misses a share 2^-(i / 4). */
enum { DEPTHS = 4, LEVELS = 41 };

typedef struct calibration {
    size_t depths[DEPTHS];
    effort efforts[DEPTHS][LEVELS];
    float recalls[LEVELS]; /* that were seen for k = 10 */
} calibration;

/* What one thread's searches reuse. Starts as {0}. */
typedef struct workspace {
    pool pool;
    buffer runs, queue, seen;
    size_t run_count;
} workspace;

void workspace_release(workspace *workspace);

typedef struct finder finder;

typedef struct router {
    const char *name;
    double cost; /* of a check, beside that of scanning a code in a block */
    /* May move the rows, and their blocks; order[row] is then the point of the cargo. release() follows in any case. */
    znear_status (*build)(finder *finder, const znear_tuning *tuning, const cargo *cargo, uint32_t *order);
    void (*release)(finder *finder);
    /* Sets the workspace's runs to about `checks` rows, none twice. */
    znear_status (*route)(const finder *finder, const code *from, size_t checks, workspace *workspace);
} router;

extern const router kmeans_router, forest_router;

/* Starts as {0}, but for the first four members. */
struct finder {
    codebook book;
    const router *router;
    char *centres; /* for k-means: borrowed blocks of codes */
    size_t centre_count;

    size_t count, bytes;
    char *blocks;    /* two for every page */
    uint8_t *by_row; /* as in a sifting */
    int32_t *ranks;
    void *routes; /* the router's own */
    calibration calibration;
};

/* With `learns`, also finds the centres. `queries` is the number to calibrate with. */
znear_status finder_build(finder *finder, const ground *ground, const cargo *cargo, bool learns, size_t queries,
                          uint32_t *order);
void finder_release(finder *finder);

/* Zeroed blocks for `count` rows, in whole pages; NULL if memory ran out. */
char *code_blocks_new(int size, size_t count);

INLINE size_t code_blocks_bytes(int size, size_t count) {
    return round_up(count, PAGE_SLOTS) / CODES * code_block_bytes(size);
}

/* Routing to this many rows would cost more than it saves. */
INLINE bool finder_scans_all(const finder *finder, size_t checks) {
    return (double)checks * finder->router->cost * 1.5 >= (double)finder->count;
}

/* Leaves the best `wanted` of all rows in the pool. `left_out` is as in a sifting. */
znear_status finder_sift_all(const finder *finder, search *search, const code *from, size_t wanted,
                             const slot_set *left_out, pool *pool);

/* What a rough search is asked for. */
typedef struct demand {
    size_t k;
    int level;     /* of recall, or ... */
    size_t checks; /* ... unless 0, a budget */
    const folio *records;
    const slot_set *left_out; /* as in a sifting */
} demand;

/* Leaves the rows that pass the filter and are to be measured in the workspace's pool, or sets *declined if only an
 * exact search will do. */
znear_status finder_shortlist(const finder *finder, search *search, const code *from, demand demand,
                              workspace *workspace, bool *declined);

/* ---- k-means ---- */

size_t kmeans_centre_count(size_t points);

/* Fills `centres` with the codes of k centres of `count` codes. */
znear_status kmeans_cluster(const codebook *book, const char *blocks, size_t count, const cargo *cargo, char *centres,
                            size_t k);

/* ---- Calibration ---- */

znear_status finder_calibrate(finder *finder, const ground *ground, const cargo *cargo, const uint32_t *order,
                              size_t queries);

/* The level that reaches a recall, or LEVELS if only an exact search is sure to. */
int level_of_recall(double recall);

/* For the nearest `depth` points, which is at most twice the deepest that was measured. */
effort effort_at_level(const finder *finder, int level, double depth);

/* The level that takes about this many checks. */
int level_of_budget(const finder *finder, size_t checks, size_t k);

/* Roughly in proportion to a search's time. */
double effort_cost(const finder *finder, effort effort);
