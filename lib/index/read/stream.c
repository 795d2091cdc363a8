/* Streams: a cursor, and the snapshot that keeps what it points at alive. */
#include "index/read/neighbours.h"
#include "index/zones/by_zone.h"
#include "index/zones/read.h"
#include "kinds/search/grid.h"
#include "kinds/search/match_list.h"

struct znear_stream {
    znear_view *snapshot;
    prepared_query query;   /* a range uses its search and selection */
    hit_cursor *cursor;     /* of the current query or region; NULL before it opens */
    neighbours *neighbours; /* in place of the cursor, in a radius search, a graph or pairs */
    by_zone *by_zone;       /* likewise, in a stream over the zones of a set */
    size_t current, count;
    bool nearest;
    size_t sample;
    znear_regions regions; /* its arrays lie in `numbers`, as do the points of a query */
    region region;         /* the current one, prepared */
    size_t number_count;
    double numbers[];
};

void znear_stream_free(znear_stream *stream) {
    if (stream == NULL) return;
    if (stream->cursor != NULL) stream->cursor->free(stream->cursor);
    region_release(&stream->region);
    neighbours_free(stream->neighbours);
    by_zone_free(stream->by_zone);
    search_end(&stream->query.search);
    znear_snapshot_release(stream->snapshot);
    znear_free(stream);
}

/* What a stream keeps of its query or its regions. */
typedef struct array_sizes {
    size_t points, numbers;
} array_sizes;

/* A live view stays locked until finish_open(), so that its ids still lead to the snapshot's points. */
static znear_status stream_new(const znear_view *view, array_sizes kept, znear_stream **out) {
    if (view->index != NULL) pthread_rwlock_rdlock(&view->index->lock);
    size_t number_count = kept.points * view_space(view)->width + kept.numbers;
    znear_stream *stream = znear_malloc(sizeof *stream + number_count * sizeof(double));
    if (stream == NULL) return FAIL_MEMORY();
    *stream = (znear_stream){.count = 1, .number_count = number_count};
    *out = stream;
    if (view->index != NULL) return snapshot_take_locked(view->index, &stream->snapshot);
    stream->snapshot = znear_snapshot_retain((znear_view *)view);
    return ZNEAR_OK;
}

static znear_status finish_open(const znear_view *view, znear_stream *stream, znear_status status, znear_stream **out) {
    if (view->index != NULL) pthread_rwlock_unlock(&view->index->lock);
    if (status != ZNEAR_OK) znear_stream_free(stream);
    *out = status == ZNEAR_OK ? stream : NULL;
    return status;
}

/* Copies arrays into a stream's `numbers`, one after another. */
typedef struct array_keeper {
    double *next;
    int dimension;
} array_keeper;

static const double *keep_array(void *context, const double *array, size_t count, bool are_points) {
    array_keeper *self = context;
    size_t numbers = are_points ? count * self->dimension : count;
    double *copy = self->next;
    ASSUME(array != NULL || numbers == 0);
    if (numbers > 0) memcpy(copy, array, numbers * sizeof *array);
    self->next += numbers;
    return copy;
}

static const double *count_array(void *context, const double *array, size_t count, bool are_points) {
    array_sizes *sizes = context;
    *(are_points ? &sizes->points : &sizes->numbers) += count;
    return array;
}

static array_sizes sizes_of(znear_regions regions, size_t more_points) {
    array_sizes sizes = {.points = more_points};
    znear_regions_map(&regions, count_array, &sizes);
    return sizes;
}

/* Prepares a query that borrows its region, and *points, from the stream. */
static znear_status keep_query(znear_stream *stream, znear_query query, const double **points, size_t count) {
    const space *space = view_space(stream->snapshot);
    array_keeper keeper = {stream->numbers, space->width};
    if (regions_confine(&query.region)) TRY(confine_check(space, &query.region));
    znear_regions_map(&query.region, keep_array, &keeper);
    TRY(query_prepare(&stream->query, stream->snapshot, &query, *points, count));
    *points = keep_array(&keeper, *points, count, true);
    return ZNEAR_OK;
}

static znear_status prepare_nearest(znear_stream *stream, const znear_view *given, const znear_query *query,
                                    const double *point) {
    prepared_query *prepared = &stream->query;
    stream->nearest = true;
    TRY(keep_query(stream, *query, &point, 1));
    /* What follows a page must be in order, which an approximate stream is not. */
    if (query->paged || query->after.size > 0) query_make_exact(prepared);
    TRY(search_try_ids(&prepared->search, given, 1));
    return prepared->search.reader->open_nearest(&prepared->search, &prepared->limits, point, &stream->cursor);
}

znear_status znear_stream_nearest(const znear_view *view, const znear_query *query, const double *point,
                                  znear_stream **out) {
    znear_stream *stream = NULL;
    znear_status status = stream_new(view, sizes_of(query->region, 1), &stream);
    if (status == ZNEAR_OK) status = prepare_nearest(stream, view, query, point);
    return finish_open(view, stream, status, out);
}

static znear_status prepare_neighbours(znear_stream *stream, const znear_view *given, const znear_query *query,
                                       relation relation, const double *points, size_t count) {
    prepared_query *prepared = &stream->query;
    TRY(keep_query(stream, *query, &points, count));
    TRY(search_try_ids(&prepared->search, given, relation == RELATION_WITHIN ? count : given->count));
    return neighbours_new(stream->snapshot, prepared, query, relation, points, count, &stream->neighbours);
}

static znear_status open_neighbours(const znear_view *view, const znear_query *query, relation relation,
                                    const double *points, size_t count, znear_stream **out) {
    znear_stream *stream = NULL;
    znear_status status = stream_new(view, sizes_of(query->region, count), &stream);
    if (status == ZNEAR_OK) status = prepare_neighbours(stream, view, query, relation, points, count);
    return finish_open(view, stream, status, out);
}

znear_status znear_stream_within(const znear_view *view, const znear_query *query, const double *points, size_t count,
                                 znear_stream **out) {
    return open_neighbours(view, query, RELATION_WITHIN, points, count, out);
}

znear_status znear_stream_graph(const znear_view *view, const znear_query *query, znear_stream **out) {
    return open_neighbours(view, query, RELATION_GRAPH, NULL, 0, out);
}

znear_status znear_stream_pairs(const znear_view *view, const znear_query *query, znear_stream **out) {
    return open_neighbours(view, query, RELATION_PAIRS, NULL, 0, out);
}

static znear_status prepare_range(znear_stream *stream, const znear_range *range) {
    const znear_view *view = stream->snapshot;
    TRY(search_begin(&stream->query.search, view, &range->where, range->now));
    stream->query.search.watch = range->watch;
    TRY(zones_refuse_regions(view, &range->regions));
    TRY(regions_check(view_space(view), &range->regions));
    if (range_has_grid(range)) return FAIL(ZNEAR_EINVAL, "a grid is for counts and other totals, not for a listing");
    TRY(selection_init(&stream->query.selection, view, &range->select));

    znear_regions *regions = &stream->regions;
    *regions = range->regions;
    stream->sample = range->sample;
    stream->count = regions_count(regions);
    znear_regions_map(regions, keep_array, &(array_keeper){stream->numbers, view_space(view)->width});
    return ZNEAR_OK;
}

znear_status znear_stream_range(const znear_view *view, const znear_range *range, znear_stream **out) {
    znear_stream *stream = NULL;
    znear_status status = stream_new(view, sizes_of(range->regions, 0), &stream);
    if (status == ZNEAR_OK) status = prepare_range(stream, range);
    if (status == ZNEAR_OK) status = search_try_ids(&stream->query.search, view, stream->count);
    return finish_open(view, stream, status, out);
}

/* The zones are opened first, so that no call holds the locks of two indexes. */
static znear_status open_by_zone(const znear_view *view, const znear_range *range, const znear_zones *zones,
                                 const znear_aggregate *function, znear_text field, znear_stream **out) {
    by_zone *made;
    *out = NULL;
    TRY(by_zone_new(zones, range, &made));
    znear_status status = znear_stream_range(view, range, out);
    if (status == ZNEAR_OK) status = by_zone_bind(made, (*out)->snapshot, function, field);
    if (status == ZNEAR_OK) {
        (*out)->by_zone = made;
        return ZNEAR_OK;
    }
    by_zone_free(made);
    znear_stream_free(*out);
    *out = NULL;
    return status;
}

znear_status znear_stream_by_zone(const znear_view *view, const znear_range *range, const znear_zones *zones,
                                  znear_stream **out) {
    return open_by_zone(view, range, zones, NULL, (znear_text){0}, out);
}

znear_status znear_stream_zone_totals(const znear_view *view, const znear_range *range, const znear_zones *zones,
                                      znear_aggregate function, znear_text field, znear_stream **out) {
    return open_by_zone(view, range, zones, &function, field, out);
}

/* Each of a layered kind's two layers may round up. */
static znear_status choose_thinning(search *search, const region *region, size_t sample) {
    aggregate all = {.column = NO_COLUMN};
    search->thinning = 0;
    TRY(search_aggregate(search, region, &all));
    if (all.count > sample) search->thinning = all.count / MAX(sample - 1, 1);
    return ZNEAR_OK;
}

/* Takes hits of the current query until there are `most` rows, and moves on if it has no more. */
static znear_status pull(znear_stream *stream, size_t most, const hit_columns *columns, size_t *rows) {
    search *search = &stream->query.search;
    if (stream->cursor == NULL) {
        if (search_should_stop(search, 1)) return FAIL_STOPPED();
        region_release(&stream->region);
        TRY(region_init(&stream->region, &search->context->space, &stream->regions, stream->current));
        if (stream->sample > 0) TRY(choose_thinning(search, &stream->region, stream->sample));
        TRY(search->reader->open_range(search, &stream->region, &stream->cursor));
    }
    TRY(stream->cursor->next(stream->cursor, most, columns, rows));
    if (*rows == most) return ZNEAR_OK;
    stream->cursor->free(stream->cursor);
    stream->cursor = NULL;
    stream->current++;
    return ZNEAR_OK;
}

znear_status znear_stream_next(znear_stream *stream, size_t most, znear_results *results) {
    const znear_view *view = stream->snapshot;
    const selection *selection = &stream->query.selection;
    size_t fitting = selection->max_bytes / (selection_row_bytes(selection, view_schema(view)) + view->row_text_bytes);
    size_t first = stream->current, queries = 0, rows = 0;
    most = MIN(most, MAX(fitting, 1));
    if (stream->neighbours != NULL) return neighbours_next(stream->neighbours, most, results);
    if (stream->by_zone != NULL) return by_zone_next(stream->by_zone, &stream->query.search, selection, most, results);
    TRY(results_begin(results, 1));

    znear_status status = ZNEAR_OK;
    hit_columns columns;
    TRY(results_reserve(results, selection, 0, &columns));
    TRY(results_begin_trace(results, &stream->query.trace, view_schema(view), selection));
    size_t zone_bytes = 0;
    while (status == ZNEAR_OK && rows < most && stream->current < stream->count) {
        size_t before = rows, at = stream->current - first, goal = rows + MIN(most - rows, view->count + 1);
        if (UNLIKELY(selection->regions)) goal = rows + 1; /* Zones differ too much in size to plan ahead. */
        TRY(results_reserve(results, selection, goal, &columns));
        TRY(buffer_reserve(&results->memory->counts, at + 1, sizeof(uint32_t)));
        status = pull(stream, goal, &columns, &rows);
        uint32_t *count = (uint32_t *)results->memory->counts.data + at;
        *count = (at < queries ? *count : 0) + (uint32_t)(rows - before);
        queries = at + 1;
        if (UNLIKELY(selection->regions) && rows > before) zone_bytes += zone_region_bytes(view, columns.refs[before]);
        if (zone_bytes > selection->max_bytes) break;
    }
    if (status != ZNEAR_OK && (status != ZNEAR_ESTOPPED || rows == 0)) return status;

    TRY(results_finish(results, view, selection, rows, queries));
    if (stream->nearest) results->distances = columns.distances;
    results->first_query = first;
    results->end = stream->current == stream->count;
    const search *search = &stream->query.search;
    results_report(results, search,
                   stream->nearest ? query_guarantee(&stream->query, 0) : guarantee_of_regions(&stream->regions));
    return ZNEAR_OK;
}

znear_footprint znear_stream_footprint(const znear_stream *stream) {
    const search *search = &stream->query.search;
    size_t own = sizeof *stream + stream->number_count * sizeof(double) + filter_bytes(&search->filter);
    own += region_bytes(&stream->region);
    if (search->filter.confine != NULL) own += region_bytes(&search->filter.confine->region);
    if (search->listed != NULL) own += search->listed->count * sizeof(point_ref);
    if (stream->by_zone != NULL) return by_zone_footprint(stream->by_zone, own, snapshot_pinned(stream->snapshot));
    if (stream->neighbours != NULL) own += neighbours_bytes(stream->neighbours);
    return (znear_footprint){
        .own = own + (stream->cursor != NULL ? stream->cursor->bytes(stream->cursor) : 0),
        .pinned = snapshot_pinned(stream->snapshot),
    };
}
