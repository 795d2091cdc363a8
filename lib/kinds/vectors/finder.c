#include "kinds/vectors/finder.h"

#include "base/rank.h"

void workspace_release(workspace *workspace) {
    znear_free(workspace->pool.memory.data);
    znear_free(workspace->runs.data);
    znear_free(workspace->queue.data);
    znear_free(workspace->seen.data);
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
    znear_free(finder->blocks);
    znear_free(finder->by_row);
    znear_free(finder->ranks);
    *finder = (struct finder){0};
}

znear_status finder_sift_all(const finder *finder, search *search, const code *from, size_t wanted,
                             const slot_set *left_out, pool *pool) {
    enum { SLICE = 8192 };

    TRY(pool_begin(pool, wanted));
    sifting rows = {finder->blocks, finder->book.size, .run_count = 1, .left_out = left_out};
    for (size_t first = 0; first < finder->count; first += SLICE) {
        rows.runs = &(run){(uint32_t)first, (uint32_t)MIN(finder->count - first, SLICE)};
        finder->book.kernels->sift(&rows, from, pool);
        if (search_should_stop(search, SLICE / 128)) return FAIL_STOPPED();
    }
    search->blocks_examined += finder->count / CODES;
    return ZNEAR_OK;
}

static znear_status sift_with(const finder *finder, search *search, const code *from, effort effort,
                              const slot_set *left_out, workspace *workspace) {
    if (finder_scans_all(finder, effort.checks))
        return finder_sift_all(finder, search, from, effort.rerank, left_out, &workspace->pool);
    TRY(finder->router->route(finder, from, effort.checks, workspace));
    TRY(pool_begin(&workspace->pool, effort.rerank));
    sifting rows = {finder->blocks, finder->book.size, workspace->runs.data, workspace->run_count, finder->by_row,
                    finder->ranks,  left_out};
    finder->book.kernels->sift(&rows, from, &workspace->pool);
    search->blocks_examined += rows.run_count;
    return search_should_stop(search, 1 + effort.checks / 128 + effort.rerank / 8) ? FAIL_STOPPED() : ZNEAR_OK;
}

/* Keeps the rows of the pool that pass the filter. Sets *depth to how many of all score as well as the k-th of those,
 * or to a guess if fewer pass. */
static znear_status keep_matches(const filter *filter, const demand *demand, workspace *workspace, double *depth) {
    pool *pool = &workspace->pool;
    size_t count = pool->count, k = demand->k, kept = 0, better = 0;
    TRY(buffer_reserve(&workspace->queue, count + 1, sizeof(ranked)));
    ranked *matches = workspace->queue.data;
    for (size_t i = 0; i < count; i++) {
        matches[kept] = (ranked){pool->scores[i], pool->rows[i]};
        kept += filter_passes(filter, folio_plain_ref(demand->records, pool->rows[i]));
    }
    if (kept >= k) rank_select(matches, kept, k - 1);
    for (size_t i = 0; kept >= k && i < count; i++) better += pool->scores[i] < matches[k - 1].key;
    *depth = kept >= k ? (double)better + 1 : (double)((count + 1) * k) / ((double)kept + 0.5);
    for (pool->count = 0; pool->count < kept; pool->count++) pool->rows[pool->count] = matches[pool->count].row;
    return ZNEAR_OK;
}

/* The k nearest that pass a filter are among the nearest of all, down to some depth. The search learns that depth as it
 * goes, and makes the effort that so many neighbours take. The matches may all be among the farthest of them, which are
 * the easiest to miss, so it then looks twice as deep, and aims for half as many misses. */
znear_status finder_shortlist(const finder *finder, search *search, const code *from, demand demand,
                              workspace *workspace, bool *declined) {
    enum { EXTRA_LEVELS = 4 };

    const double tolerated = 1.25;
    int level = demand.checks > 0 ? level_of_budget(finder, demand.checks, demand.k) : demand.level;
    double k = (double)demand.k, deepest = 2 * (double)finder->calibration.depths[DEPTHS - 1];
    for (double depth = k, needed = k;; depth = needed) {
        *declined = level == LEVELS || depth > deepest;
        if (*declined) return ZNEAR_OK;
        effort effort = depth > k ? effort_at_level(finder, MIN(level + EXTRA_LEVELS, LEVELS - 1), 2 * depth)
                                  : effort_at_level(finder, level, k);
        if (demand.checks > 0) effort.checks = (uint32_t)MIN((double)demand.checks * depth / k, (double)finder->count);
        *declined = effort.rerank >= finder->count / 4;
        if (*declined) return ZNEAR_OK;

        TRY(sift_with(finder, search, from, effort, demand.left_out, workspace));
        search->points_examined += workspace->pool.scored;
        if (!filter_is_empty(&search->filter)) TRY(keep_matches(&search->filter, &demand, workspace, &needed));
        if (needed <= tolerated * depth) return ZNEAR_OK;
    }
}
