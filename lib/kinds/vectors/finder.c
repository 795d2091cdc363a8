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

static znear_status sift_all(const finder *finder, search *search, sifting rows, const code *from, pool *pool) {
    enum { SLICE = 8192 };

    for (size_t first = 0; first < finder->count; first += SLICE) {
        rows.runs = &(run){(uint32_t)first, (uint32_t)MIN(finder->count - first, SLICE)}, rows.run_count = 1;
        finder->book.kernels->sift(&rows, from, pool);
        if (search_should_stop(search, SLICE / 128)) return FAIL_STOPPED();
    }
    search->blocks_examined += finder->count / CODES, search->points_examined += pool->matches;
    return ZNEAR_OK;
}

/* Under a filter the search widens until about as many rows pass as it would otherwise have scored. That is a search
 * of fewer points with the same effort, so its recall is no worse. */
znear_status finder_shortlist(const finder *finder, search *search, const code *from, effort effort,
                              const sifting *limits, workspace *workspace) {
    pool *pool = &workspace->pool;
    sifting rows = *limits;
    rows.blocks = finder->blocks, rows.size = finder->book.size;
    for (size_t checks = effort.checks, goal = 0; !finder_scans_all(finder, checks);) {
        TRY(finder->router->route(finder, from, checks, workspace));
        TRY(pool_begin(pool, effort.rerank));
        sifting routed = rows;
        routed.runs = workspace->runs.data, routed.run_count = workspace->run_count;
        routed.by_row = finder->by_row, routed.ranks = finder->ranks;
        finder->book.kernels->sift(&routed, from, pool);
        search->blocks_examined += routed.run_count, search->points_examined += pool->matches;
        if (search_should_stop(search, (uint32_t)(1 + checks / 128 + effort.rerank / 8))) return FAIL_STOPPED();
        if (rows.folio == NULL) return ZNEAR_OK;

        size_t reached = 0;
        for (size_t i = 0; i < routed.run_count; i++) reached += routed.runs[i].count;
        if (goal == 0) goal = MAX(reached, effort.checks / 2) * 3 / 4 + 1;
        if (pool->matches >= goal) return ZNEAR_OK;
        checks *= MAX(2, MIN(goal * 3 / 2 / (pool->matches + 1), 4096));
    }
    TRY(pool_begin(pool, effort.rerank));
    return sift_all(finder, search, rows, from, pool);
}
