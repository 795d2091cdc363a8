#include "kinds/vectors/candidate_index.h"

#include "base/rank.h"

void workspace_release(search_workspace *workspace) {
    znear_free(workspace->pool.memory.data);
    znear_free(workspace->runs.data);
    znear_free(workspace->queue.data);
    znear_free(workspace->seen.data);
}

void candidate_index_release(candidate_index *index) {
    if (index->quantizer_data != NULL) index->quantizer->release(index);
    znear_free(index->blocks);
    znear_free(index->by_row);
    znear_free(index->ranks);
    *index = (struct candidate_index){0};
}

/* ---- The effort that a search needs, from the calibration ---- */

int level_of_recall(double recall) {
    double level = ceil(-4 * log2(1 - recall) - 1e-9);
    return (int)MIN(level, LEVELS);
}

static uint32_t between(uint32_t low, uint32_t high, double share, size_t most) {
    double value = share == 0 ? low : low * pow((double)MAX(high, low) / low, share);
    return (uint32_t)ceil(MIN(value, (double)most));
}

/* The last measured depth that is no deeper, short of the very last. */
static int depth_below(const calibration *calibration, double depth) {
    int below = 0;
    while (below + 2 < DEPTHS && (double)calibration->depths[below + 1] <= depth) below++;
    return below;
}

/* From one measured depth to the next, and on beyond the last, the effort grows as a power of the depth. */
search_effort effort_at_level(const candidate_index *index, int level, double depth) {
    const calibration *calibration = &index->calibration;
    int below = depth_below(calibration, depth);
    double from = (double)calibration->depths[below], to = (double)calibration->depths[below + 1];
    double share = depth == from ? 0 : log(depth / from) / log(to / from);
    search_effort low = calibration->efforts[below][level], high = calibration->efforts[below + 1][level];
    uint32_t rerank = between(low.rerank, high.rerank, share, index->count);
    return (search_effort){between(low.checks, high.checks, share, index->count), MAX(rerank, (uint32_t)depth)};
}

int level_of_budget(const candidate_index *index, size_t checks, size_t k) {
    const search_effort *efforts = index->calibration.efforts[depth_below(&index->calibration, (double)k)];
    int level = 0;
    while (level + 1 < LEVELS && efforts[level].checks < checks) level++;
    return checks < index->count ? level : LEVELS;
}

/* In bytes of codes scanned. A vector is read from farther away, and costs several times its bytes. */
double effort_cost(const candidate_index *index, search_effort effort) {
    const codebook *book = &index->book;
    double checks =
        candidate_index_scans_all(index, effort.checks) ? (double)index->count : effort.checks * index->quantizer->cost;
    return (checks + (double)index->centre_count / 2) * (book->size + 24) + 2.0 * book->dimension * book->size +
           effort.rerank * (1000 + 16.0 * book->dimension);
}

/* ---- Searching ---- */

znear_status candidate_index_scan_all(const candidate_index *index, search *search, const code *from, size_t wanted,
                                      const slot_set *left_out, candidate_pool *pool) {
    enum { SLICE = 8192 };

    TRY(candidate_pool_begin(pool, wanted));
    code_scan rows = {index->blocks, index->book.size, .run_count = 1, .left_out = left_out};
    for (size_t first = 0; first < index->count; first += SLICE) {
        rows.runs = &(run){(uint32_t)first, (uint32_t)MIN(index->count - first, SLICE)};
        index->book.kernels->scan_codes(&rows, from, pool);
        if (search_should_stop(search, SLICE / 128)) return FAIL_STOPPED();
    }
    search->blocks_examined += index->count / CODES;
    return ZNEAR_OK;
}

static znear_status scan_with(const candidate_index *index, search *search, const code *from, search_effort effort,
                              const slot_set *left_out, search_workspace *workspace) {
    if (candidate_index_scans_all(index, effort.checks))
        return candidate_index_scan_all(index, search, from, effort.rerank, left_out, &workspace->pool);
    TRY(index->quantizer->select_rows(index, from, effort.checks, workspace));
    TRY(candidate_pool_begin(&workspace->pool, effort.rerank));
    code_scan rows = {index->blocks, index->book.size, workspace->runs.data, workspace->run_count, index->by_row,
                      index->ranks,  left_out};
    index->book.kernels->scan_codes(&rows, from, &workspace->pool);
    search->blocks_examined += rows.run_count;
    return search_should_stop(search, 1 + effort.checks / 128 + effort.rerank / 8) ? FAIL_STOPPED() : ZNEAR_OK;
}

/* Keeps the rows of the pool that pass the filter. Sets *depth to how many of all score as well as the k-th of those,
 * or to a guess if fewer pass. */
static znear_status keep_matches(const filter *filter, const search_target *target, search_workspace *workspace,
                                 double *depth) {
    candidate_pool *pool = &workspace->pool;
    size_t count = pool->count, k = target->k, kept = 0, better = 0;
    TRY(buffer_reserve(&workspace->queue, count + 1, sizeof(ranked)));
    ranked *matches = workspace->queue.data;
    for (size_t i = 0; i < count; i++) {
        matches[kept] = (ranked){pool->scores[i], pool->rows[i]};
        kept += filter_passes(filter, page_array_plain_ref(target->records, pool->rows[i]));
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
znear_status candidate_index_search(const candidate_index *index, search *search, const code *from,
                                    search_target target, search_workspace *workspace, bool *declined) {
    enum { EXTRA_LEVELS = 4 };

    const double tolerated = 1.25;
    int level = target.checks > 0 ? level_of_budget(index, target.checks, target.k) : target.level;
    double k = (double)target.k, deepest = 2 * (double)index->calibration.depths[DEPTHS - 1];
    for (double depth = k, needed = k;; depth = needed) {
        *declined = level == LEVELS || depth > deepest;
        if (*declined) return ZNEAR_OK;
        search_effort effort = depth > k ? effort_at_level(index, MIN(level + EXTRA_LEVELS, LEVELS - 1), 2 * depth)
                                         : effort_at_level(index, level, k);
        if (target.checks > 0) effort.checks = (uint32_t)MIN((double)target.checks * depth / k, (double)index->count);
        *declined = effort.rerank >= index->count / 4;
        if (*declined) return ZNEAR_OK;

        TRY(scan_with(index, search, from, effort, target.left_out, workspace));
        search->points_examined += workspace->pool.scored;
        if (!filter_is_empty(&search->filter)) TRY(keep_matches(&search->filter, &target, workspace, &needed));
        if (needed <= tolerated * depth) return ZNEAR_OK;
    }
}
