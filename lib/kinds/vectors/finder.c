#include "kinds/vectors/finder.h"

void workspace_release(workspace *workspace) {
    free(workspace->pool.memory.data), free(workspace->runs.data), free(workspace->queue.data),
        free(workspace->seen.data);
}

char *code_blocks_new(int size, size_t count) {
    char *blocks = allocate_large(code_blocks_bytes(size, count));
    return blocks != NULL ? memset(blocks, 0, code_blocks_bytes(size, count)) : NULL;
}

znear_status finder_build(finder *finder, const ground *ground, const cargo *cargo, bool learns, size_t queries,
                          uint32_t *order) {
    finder->count = cargo->count;
    finder->bytes = code_blocks_bytes(finder->book.size, cargo->count);
    finder->blocks = code_blocks_new(finder->book.size, cargo->count);
    if (finder->blocks == NULL) return FAIL_MEMORY();
    TRY(codebook_encode_all(&finder->book, cargo, finder->blocks));
    if (learns && finder->centre_count > 0)
        TRY(kmeans_cluster(&finder->book, finder->blocks, cargo->count, cargo, finder->centres, finder->centre_count));
    for (uint32_t row = 0; row < cargo->count; row++) order[row] = row;
    TRY(finder->router->build(finder, &ground->tuning, cargo, order));
    return finder_calibrate(finder, ground, cargo, order, queries);
}

void finder_release(finder *finder) {
    if (finder->routes != NULL) finder->router->release(finder);
    free(finder->blocks), free(finder->by_row), free(finder->ranks);
    *finder = (struct finder){0};
}

znear_status finder_sift_all(const finder *finder, search *search, const code *from, size_t wanted, sifting limits,
                             pool *pool) {
    enum { SLICE = 8192 };

    TRY(pool_begin(pool, wanted));
    limits.blocks = finder->blocks, limits.size = finder->book.size, limits.run_count = 1;
    for (size_t first = 0; first < finder->count; first += SLICE) {
        limits.runs = &(run){(uint32_t)first, (uint32_t)MIN(finder->count - first, SLICE)};
        finder->book.kernels->sift(&limits, from, pool);
        if (search_should_stop(search, SLICE / 128)) return FAIL_STOPPED();
    }
    search->blocks_examined += finder->count / CODES;
    return ZNEAR_OK;
}

/* Sets *reached to the rows that were routed to, whether they matched or not. */
static znear_status sift_with(const finder *finder, search *search, const code *from, effort effort, sifting limits,
                              workspace *workspace, size_t *reached) {
    *reached = finder->count;
    if (finder_scans_all(finder, effort.checks))
        return finder_sift_all(finder, search, from, effort.rerank, limits, &workspace->pool);
    TRY(finder->router->route(finder, from, effort.checks, workspace));
    TRY(pool_begin(&workspace->pool, effort.rerank));
    limits.blocks = finder->blocks, limits.size = finder->book.size;
    limits.runs = workspace->runs.data, limits.run_count = workspace->run_count;
    limits.by_row = finder->by_row, limits.ranks = finder->ranks;
    finder->book.kernels->sift(&limits, from, &workspace->pool);
    search->blocks_examined += limits.run_count;
    *reached = 0;
    for (size_t i = 0; i < limits.run_count; i++) *reached += limits.runs[i].count;
    return search_should_stop(search, 1 + effort.checks / 128 + effort.rerank / 8) ? FAIL_STOPPED() : ZNEAR_OK;
}

/* Where a share of the points pass the filter, the k nearest that do are among the k / share nearest of all. So the
 * search makes the effort for that many, and learns the share as it goes. */
znear_status finder_shortlist(const finder *finder, search *search, const code *from, demand demand, sifting limits,
                              workspace *workspace, bool *declined) {
    int level = demand.checks > 0 ? level_of_budget(finder, demand.checks, demand.k) : demand.level;
    double k = (double)demand.k, deepest = 2 * (double)finder->calibration.depths[DEPTHS - 1];
    for (double share = 1;;) {
        *declined = level == LEVELS || k / share > deepest;
        if (*declined) return ZNEAR_OK;
        effort effort = effort_at_level(finder, level, k / share);
        if (demand.checks > 0) effort.checks = (uint32_t)MIN((double)demand.checks / share, (double)finder->count);
        if (share < 1) effort.rerank = (uint32_t)(1.25 * share * effort.rerank + 4);
        *declined = effort.rerank >= finder->count / 4;
        if (*declined) return ZNEAR_OK;

        size_t reached;
        TRY(sift_with(finder, search, from, effort, limits, workspace, &reached));
        search->points_examined += workspace->pool.matches;
        double seen = ((double)workspace->pool.matches + 0.5) / ((double)reached + 0.5);
        if (seen >= 0.7 * share) return ZNEAR_OK;
        share = seen;
    }
}
