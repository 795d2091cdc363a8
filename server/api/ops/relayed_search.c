#include "api/ops/relayed_search.h"

#include <math.h>

#include "api/stream.h"

bool decode_filter_per_point(decoder *decoder, const Znear__Filter *given, size_t count, znear_query *query) {
    if (given == NULL || count == 0 || given->n_parameters < count) return decode_filter(decoder, given, &query->where);
    Znear__Filter one = *given;
    one.n_parameters /= count;
    znear_value *values = ARENA_ARRAY(decoder->arena, znear_value, given->n_parameters);
    if (values == NULL) return refuse_decoding(decoder->arena, decoder->error);
    for (size_t i = 0; i < count; i++, one.parameters += one.n_parameters) {
        if (!decode_filter(decoder, &one, &query->where)) return false;
        memcpy(values + i * one.n_parameters, query->where.parameters, one.n_parameters * sizeof *values);
    }
    query->where.parameters = values;
    query->parameters_per_point = true;
    return true;
}

/* Such a search takes under a millisecond, and the shards already share it. Starting threads costs a tenth as much. */
static bool is_short(const znear_query *query, size_t count, size_t dimension) {
    enum { MOST_ROWS = 16384, LOW_DIMENSION = 3 };

    return query->where.expression.size == 0 && dimension <= LOW_DIMENSION && query->k <= MOST_ROWS / count;
}

/* The engine takes one cap for all the points, so only a lone point's bound shortens its search. A search that aims for
 * a recall gets none, since the recall is measured for the query as it is asked. */
bool relayed_search_narrow(const relayed_search *search, size_t count, size_t dimension, znear_query *query,
                           error *error) {
    if (is_short(query, count, dimension)) query->threads = 1;
    if (search->is_batch) query->select.max_bytes = STREAM_BYTES;
    if (search->bounds == NULL) return true;
    if (search->bound_count != count) return FAIL(error, INVALID, "a node sent a search with the wrong bounds");
    bool aims_for_recall = query->recall > 0 && query->recall < 1;
    if (count == 1 && isfinite(search->bounds[0]) && !aims_for_recall) {
        query->within = query->capped ? MIN(query->within, search->bounds[0]) : search->bounds[0];
        query->capped = true;
    }
    return true;
}

typedef struct row_runs {
    const uint32_t *counts; /* of each query's rows */
    const double *bounds;
    const double *distances;
    size_t queries;
} row_runs;

static size_t rows_within(const double *distances, size_t count, double bound) {
    size_t within = 0;
    for (size_t i = 0; i < count; i++) within += distances[i] <= bound;
    return within;
}

/* Moves the rows that stay to the front of an array, which may be NULL or the distances themselves. */
static void close_gaps(const row_runs *runs, const void *array, size_t row_bytes, uint32_t *kept_counts) {
    char *to = (char *)array;
    for (size_t query = 0, first = 0; array != NULL && query < runs->queries; query++) {
        size_t count = runs->counts[query], kept = rows_within(runs->distances + first, count, runs->bounds[query]);
        memmove(to, (const char *)array + first * row_bytes, kept * row_bytes);
        to += kept * row_bytes;
        first += count;
        if (kept_counts != NULL) kept_counts[query] = (uint32_t)kept;
    }
}

void results_drop_beyond(znear_results *results, const double *bounds, size_t dimension) {
    if (results->count == 0) return;
    row_runs runs = {results->counts, bounds, results->distances, results->query_count};
    close_gaps(&runs, results->ids, sizeof *results->ids, NULL);
    close_gaps(&runs, results->text_ids, sizeof *results->text_ids, NULL);
    close_gaps(&runs, results->points, dimension * sizeof *results->points, NULL);
    close_gaps(&runs, results->expires_at, sizeof *results->expires_at, NULL);
    for (size_t i = 0; i < results->column_count; i++) {
        const znear_column *column = &results->columns[i];
        if (column->type == ZNEAR_INT) close_gaps(&runs, column->ints, sizeof *column->ints, NULL);
        if (column->type == ZNEAR_DOUBLE) close_gaps(&runs, column->doubles, sizeof *column->doubles, NULL);
        if (column->type == ZNEAR_TEXT) close_gaps(&runs, column->texts, sizeof *column->texts, NULL);
        close_gaps(&runs, column->absent, sizeof *column->absent, NULL);
    }
    /* The others are found by these two, which therefore change last. */
    close_gaps(&runs, results->distances, sizeof *results->distances, (uint32_t *)results->counts);
    results->count = 0;
    for (size_t query = 0; query < results->query_count; query++) results->count += results->counts[query];
}
