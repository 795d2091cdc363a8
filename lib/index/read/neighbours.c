/* Queries are answered in rounds, each sized by the last so that it fills its memory and ends soon. A round that is
 * stopped, runs late or finds too many rows is tried again smaller, in the next call. A query that fails even alone is
 * read from a cursor, which can be stopped without loss and holds little. So the memory and the time of a call are
 * bounded and work goes on, whatever the answers' sizes. */
#include "index/read/neighbours.h"

#include "kinds/search/collect.h"

enum { CURSOR_ROWS = 4096, MOST_ROUND_ROWS = 1 << 19 };

/* A round has at most one query for so many of its rows, and a row takes about so many bytes with that share. */
enum { ROWS_PER_QUERY = 8, ROW_BYTES = 32 };

enum { ANSWERS_AHEAD = 8 };

static const double ROUND_SECONDS = 0.1, LATE_SECONDS = 0.4;

struct neighbours {
    const znear_view *snapshot;
    search_round round;
    size_t round_size;    /* of the next; 0 sends its one query to a cursor */
    size_t read;          /* the answers of the round that have been given whole */
    size_t given;         /* the same in all rounds, less those of sources without pairs */
    bool is_partly_given; /* the next answer began in an earlier call */

    /* The queries that wait. The round's own come first. */
    size_t waiting;
    const double *points;
    buffer sources;
    hit_cursor *more_sources; /* NULL once it has ended */

    /* Of a round of one query that is read from a cursor. */
    hit_cursor *cursor;
    double *point;
    size_t rows_left;
    hit_list hits;
};

static const schema *schema_of(const neighbours *self) {
    return view_schema(self->snapshot);
}

static bool has_sources(const neighbours *self) {
    return self->round.relation != RELATION_WITHIN;
}

static void close_cursor(hit_cursor **cursor) {
    if (*cursor != NULL) (*cursor)->free(*cursor);
    *cursor = NULL;
}

/* ---- The queries ---- */

static znear_status list_sources(neighbours *self, size_t wanted) {
    enum { STEP = 1024 };

    TRY(buffer_reserve(&self->sources, wanted, sizeof(point_ref)));
    while (self->more_sources != NULL && self->waiting < wanted) {
        cell ids[STEP];
        size_t step = MIN(wanted - self->waiting, STEP), count = 0;
        hit_columns columns = {.ids = ids, .refs = (point_ref *)self->sources.data + self->waiting};
        znear_status status = self->more_sources->next(self->more_sources, step, &columns, &count);
        self->waiting += count;
        TRY(status);
        if (count < step) close_cursor(&self->more_sources);
    }
    return ZNEAR_OK;
}

/* Forgets the queries of a round that has been read. */
static void end_round(neighbours *self) {
    size_t count = self->round.count;
    if (count == 0) return;
    self->waiting -= count;
    if (has_sources(self))
        memmove(self->sources.data, (point_ref *)self->sources.data + count, self->waiting * sizeof(point_ref));
    else
        self->points += count * schema_of(self)->dimension;
    self->round.count = self->read = 0;
}

static bool has_ended(const neighbours *self) {
    return self->read == self->waiting && self->cursor == NULL && self->more_sources == NULL;
}

/* ---- One query, from a cursor ---- */

static znear_status open_cursor(neighbours *self) {
    search *search = &self->round.query->search;
    bool is_graph = self->round.relation == RELATION_GRAPH;
    knn_limits limits = {.exact = true, .within = self->round.query->limits.within};
    limits.most = is_graph ? self->round.k + 1 : 0;
    self->rows_left = is_graph ? self->round.k : SIZE_MAX;
    round_point(&self->round, 0, self->point);
    return search->reader->open_nearest(search, &limits, self->point, &self->cursor);
}

static void leave_out_source(neighbours *self) {
    size_t kept = 0;
    for (size_t i = 0; i < self->hits.count; i++) {
        hit each = *hit_list_at(&self->hits, i);
        if (*ref_id(each.ref, schema_of(self)->width) != round_answers(&self->round)->source)
            *hit_list_at(&self->hits, kept++) = each;
    }
    self->hits.count = kept;
}

static znear_status read_cursor(neighbours *self) {
    hit_list *hits = &self->hits;
    size_t wanted = MIN(self->rows_left, CURSOR_ROWS);
    TRY(collect_hits(self->cursor, wanted, hits));
    bool ran_out = hits->count < wanted;
    if (self->round.relation == RELATION_PAIRS)
        keep_greater_ids(hits, 0, schema_of(self), round_answers(&self->round)->source);
    if (self->round.relation == RELATION_GRAPH) leave_out_source(self);
    TRY(round_hold(&self->round, hits));
    self->rows_left -= hits->count;
    hits->count = 0;
    if (ran_out || self->rows_left == 0) close_cursor(&self->cursor);
    return ZNEAR_OK;
}

/* ---- Rounds ---- */

/* Before any round has been timed, the dimension is the best guide to the cost of a search. */
static size_t first_round_size(const schema *schema) {
    return MIN(MAX(512 / schema->dimension, 1), 64);
}

static size_t next_round_size(const search_round *last, double seconds) {
    enum { MOST_GROWTH = 32 };

    double growth = MIN((double)last->most_rows / 2 / (double)(last->rows + 1), ROUND_SECONDS / (seconds + 1e-6));
    size_t size = (size_t)((double)last->count * MIN(growth, MOST_GROWTH));
    return MIN(MAX(size, 1), last->most_rows / ROWS_PER_QUERY);
}

/* The caller's watch, with a time limit on top: cheap queries may be followed by far costlier ones. */
typedef struct round_timer {
    znear_watch caller;
    double deadline;
    bool is_late;
} round_timer;

static bool should_stop_round(void *context) {
    round_timer *timer = context;
    if (timer->caller.stop != NULL && timer->caller.stop(timer->caller.context)) return true;
    timer->is_late = steady_seconds() > timer->deadline;
    return timer->is_late;
}

static znear_status search_next_round(neighbours *self) {
    search_round *round = &self->round;
    znear_watch *watch = &round->query->search.watch;
    double start = steady_seconds();
    round_timer timer = {*watch, round->count > 1 ? start + LATE_SECONDS : INFINITY};
    *watch = (znear_watch){should_stop_round, &timer};
    znear_status status = round_search(round);
    *watch = timer.caller;
    if (status == ZNEAR_OK) {
        self->round_size = next_round_size(round, steady_seconds() - start);
        return ZNEAR_OK;
    }
    self->round_size = timer.is_late ? MAX(round->count / 16, 1) : round->count / 4;
    round->count = 0;
    return status == ZNEAR_ELIMIT || timer.is_late ? ZNEAR_OK : status;
}

static znear_status start_cursor_round(neighbours *self) {
    self->round_size = 1;
    TRY(round_hold(&self->round, &self->hits)); /* It has no rows yet. */
    return open_cursor(self);
}

/* It may leave the round empty. */
static znear_status start_round(neighbours *self) {
    search_round *round = &self->round;
    size_t size = MAX(self->round_size, 1);
    end_round(self);
    if (has_sources(self)) TRY(list_sources(self, size));
    round->points = self->points;
    round->sources = self->sources.data;
    round->count = MIN(size, self->waiting);
    if (round->count == 0) return ZNEAR_OK;
    return self->round_size > 0 ? search_next_round(self) : start_cursor_round(self);
}

/* Tries one round at most, so there may be no answer to give yet. */
static znear_status refill(neighbours *self) {
    if (self->read == self->round.count && !has_ended(self)) TRY(start_round(self));
    while (self->cursor != NULL && round_answers(&self->round)->count == 0) TRY(read_cursor(self));
    return ZNEAR_OK;
}

/* ---- Giving rows ---- */

typedef struct output {
    hit_columns columns;
    uint32_t *counts;
    cell *sources;
    size_t most, rows, queries;
} output;

/* Rows that lie side by side in the round, and are copied in one go. */
typedef struct row_run {
    const hit_columns *from;
    size_t first, count;
} row_run;

static void copy_run(output *out, row_run run) {
    size_t at = out->rows - run.count;
    if (run.count == 0) return;
    memcpy(out->columns.distances + at, run.from->distances + run.first, run.count * sizeof(double));
    memcpy(out->columns.ids + at, run.from->ids + run.first, run.count * sizeof(cell));
    if (out->columns.refs != NULL)
        memcpy(out->columns.refs + at, run.from->refs + run.first, run.count * sizeof(point_ref));
}

/* The answers to queries that were sorted by place lie all over the round's memory. */
static void prefetch_answer(const neighbours *self, size_t query) {
    const round_answer *answer = round_answers(&self->round) + MIN(query, self->round.count - 1);
    size_t bytes = MIN(answer->count, 24) * sizeof(cell) + CACHE_LINE;
    prefetch_bytes(answer->columns->distances + answer->first, bytes);
    prefetch_bytes(answer->columns->ids + answer->first, bytes);
}

static void give_answers(neighbours *self, output *out) {
    row_run run = {0};
    while (self->read < self->round.count && out->rows < out->most && out->queries < out->most) {
        round_answer *answer = round_answers(&self->round) + self->read;
        if (!has_sources(self)) prefetch_answer(self, self->read + ANSWERS_AHEAD);
        uint32_t count = (uint32_t)MIN(answer->count, out->most - out->rows);
        if (answer->columns != run.from || answer->first != run.first + run.count) {
            copy_run(out, run);
            run = (row_run){answer->columns, answer->first, 0};
        }
        run.count += count;
        out->rows += count;
        answer->first += count;
        answer->count -= count;

        bool is_listed = count > 0 || self->round.relation != RELATION_PAIRS || self->is_partly_given;
        out->counts[out->queries] = count;
        out->sources[out->queries] = answer->source;
        out->queries += is_listed;
        bool is_whole = answer->count == 0 && self->cursor == NULL;
        self->is_partly_given = is_listed && !is_whole;
        if (!is_whole) break;
        self->given += is_listed;
        self->read++;
    }
    copy_run(out, run);
}

static znear_status reserve_output(const neighbours *self, size_t most, znear_results *results, output *out) {
    size_t queries = MIN(most, self->round.count - self->read);
    *out = (output){.most = most};
    TRY(results_begin(results, queries));
    TRY(results_reserve(results, &self->round.query->selection, MIN(most, self->round.rows), &out->columns));
    TRY(buffer_reserve(&results->memory->source_ids, queries + 1, sizeof(cell)));
    out->counts = results->memory->counts.data;
    out->sources = results->memory->source_ids.data;
    return ZNEAR_OK;
}

znear_status neighbours_next(neighbours *self, size_t most, znear_results *results) {
    const prepared_query *query = self->round.query;
    size_t first_query = self->given;
    output out;
    TRY(refill(self));
    TRY(reserve_output(self, most, results, &out));
    give_answers(self, &out);
    TRY(results_finish(results, self->snapshot, &query->selection, out.rows, out.queries));
    if (has_sources(self)) TRY(results_add_sources(results, schema_of(self)));
    results->distances = out.columns.distances;
    results->first_query = first_query;
    results->end = has_ended(self);
    size_t k = self->round.k + 1;
    bool may_approximate =
        self->round.relation == RELATION_GRAPH && (k <= SHORT_K || view_space(self->snapshot)->is_vectors);
    results_report(results, &query->search, may_approximate ? query_guarantee(query, k) : guarantee_of_eps(0));
    return ZNEAR_OK;
}

/* ---- Making ---- */

static znear_status check_query(const znear_query *query, relation relation) {
    if (query->paged || query->after.size > 0 || query->select.blocks)
        return FAIL(ZNEAR_EINVAL, "a radius search, a graph and pairs have no pages, and show no blocks");
    if (relation == RELATION_GRAPH) return query->k > 0 ? ZNEAR_OK : FAIL(ZNEAR_EINVAL, "k must be at least 1");
    return query->capped ? ZNEAR_OK : FAIL(ZNEAR_EINVAL, "give the distance `within` which to search");
}

static size_t most_round_rows(const znear_query *query) {
    if (query->work_bytes == 0) return MOST_ROUND_ROWS;
    return MIN(MAX(query->work_bytes / ROW_BYTES, CURSOR_ROWS), MOST_ROUND_ROWS);
}

znear_status neighbours_new(const znear_view *snapshot, prepared_query *prepared, const znear_query *query,
                            relation relation, const double *points, size_t count, neighbours **out) {
    TRY(check_query(query, relation));
    neighbours *self = *out = znear_malloc(sizeof *self + view_schema(snapshot)->dimension * sizeof(double));
    if (self == NULL) return FAIL_MEMORY();
    *self = (neighbours){
        .snapshot = snapshot,
        .round = {relation, prepared, MIN(query->k, MAX(snapshot->count, 1)), most_round_rows(query)},
        .round_size = first_round_size(view_schema(snapshot)),
        .waiting = count,
        .points = points,
        .point = (double *)(self + 1),
    };
    search *search = &prepared->search;
    return has_sources(self) ? search->reader->open_range(search, &(region){0}, &self->more_sources) : ZNEAR_OK;
}

size_t neighbours_bytes(const neighbours *self) {
    return sizeof *self + round_bytes(&self->round) + self->sources.capacity + self->hits.memory.capacity +
           (self->more_sources != NULL ? self->more_sources->bytes(self->more_sources) : 0) +
           (self->cursor != NULL ? self->cursor->bytes(self->cursor) : 0);
}

void neighbours_free(neighbours *self) {
    if (self == NULL) return;
    close_cursor(&self->cursor);
    close_cursor(&self->more_sources);
    round_destroy(&self->round);
    znear_free(self->sources.data);
    znear_free(self->hits.memory.data);
    znear_free(self);
}
