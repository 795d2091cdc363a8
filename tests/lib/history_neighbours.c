/* Radius searches, graphs and pairs, read in random steps under a watch that often says to stop. */
#include "lib/ranking.h"

typedef enum asked_for { WITHIN, GRAPH, PAIRS } asked_for;

typedef struct reading {
    history *history;
    asked_for asked_for;
    question question;
    size_t point_count;
    size_t judged_share; /* of the sources, one in so many is judged by brute force */
    bool *seen;          /* by query, or by source */
    size_t current;      /* the query whose rows are coming */
    ranking *truth;      /* of that query, if it is judged */
} reading;

static bool stop_at_times(void *random) {
    return one_in(random, 3);
}

/* The distance from a stored point to one of its nearest, so that points often lie right at the edge. */
static double draw_radius(history *history, const bool *passes, const double *from) {
    ranking *near = ranking_new(history, &history->model, passes, &(znear_query){0}, from);
    size_t rank = random_below(&history->random, one_in(&history->random, 10) ? 300 : 20);
    double radius = rank < near->matches          ? (double)ranking_distance(near, rank)
                    : one_in(&history->random, 2) ? INFINITY
                                                  : 0;
    ranking_free(near);
    return radius;
}

static ranking *truth_of(const reading *self, size_t which) {
    const model *model = &self->history->model;
    znear_query query = self->question.query;
    if (self->asked_for == WITHIN)
        return ranking_new(self->history, model, self->question.filter.passes, &query,
                           self->question.points + which * model->space.dimension);
    bool *passes = calloc(model->size, sizeof *passes);
    for (size_t i = 0; i < model->size; i++)
        passes[i] = self->question.filter.passes[i] &&
                    (self->asked_for == GRAPH ? i != which : model_compare_ids(model, i, which) > 0);
    query.k += self->asked_for == GRAPH; /* The search is for one more, whose guarantee may be weaker. */
    ranking *truth = ranking_new(self->history, model, passes, &query, model->points[which].at);
    truth->is_set = self->asked_for == PAIRS;
    free(passes);
    return truth;
}

static void end_query(reading *self) {
    if (self->truth == NULL) return;
    size_t k = self->asked_for == GRAPH ? self->question.query.k : SIZE_MAX;
    expect(self->truth->given <= k, "a source has %zu neighbours", self->truth->given);
    if (self->truth->given < k) ranking_exhaust(self->truth, &self->history->model);
    ranking_free(self->truth);
    self->truth = NULL;
}

static bool is_judged(const reading *self, size_t which) {
    return self->asked_for == WITHIN || which % self->judged_share == self->history->drawn % self->judged_share;
}

static void begin_query(reading *self, const znear_results *results, size_t slot) {
    znear_results sources = {.ids = results->sources.numbers, .text_ids = results->sources.texts};
    size_t query = results->first_query + slot;
    size_t which = self->asked_for == WITHIN ? query : model_row(&self->history->model, &sources, slot);
    if (query == self->current) return;
    assert_int_equal(query, self->current + 1);
    end_query(self);
    expect(!self->seen[which], "source %zu came twice", which);
    expect(self->asked_for == WITHIN || self->question.filter.passes[which], "source %zu does not match", which);
    self->seen[which] = true;
    self->current = query;
    if (is_judged(self, which)) self->truth = truth_of(self, which);
}

static void take_rows(reading *self, const znear_results *results) {
    size_t row = 0;
    for (size_t slot = 0; slot < results->query_count; slot++) {
        begin_query(self, results, slot);
        for (size_t end = row + results->counts[slot]; row < end; row++)
            if (self->truth != NULL) ranking_take(self->truth, &self->history->model, results, row);
    }
    assert_int_equal(row, results->count);
}

/* Only a source without pairs may be left out. */
static void check_unseen(reading *self) {
    size_t count = self->asked_for == WITHIN ? self->point_count : self->history->model.size;
    for (size_t which = 0; which < count; which++) {
        if (self->seen[which] || (self->asked_for != WITHIN && !self->question.filter.passes[which])) continue;
        expect(self->asked_for == PAIRS, "query %zu is missing", which);
        if (is_judged(self, which)) self->truth = truth_of(self, which);
        end_query(self);
    }
}

static znear_stream *open_drawn(reading *self) {
    history *history = self->history;
    randomness *random = &history->random;
    znear_query *query = &self->question.query;
    draw_question(history, &self->question, self->point_count);
    if (self->asked_for != GRAPH) {
        *query = (znear_query){.capped = true,
                               .where = query->where,
                               .except = query->except,
                               .select = query->select,
                               .region = query->region};
        query->within = draw_radius(history, self->question.filter.passes, self->question.points);
    }
    query->threads = (int)random_below(random, 4);
    query->work_bytes = random_below(random, 2);
    if (one_in(random, 4)) query->watch = (znear_watch){stop_at_times, random};
    znear_stream *stream;
    const znear_view *view = history_view(history);
    if (self->asked_for == WITHIN)
        assert_ok(znear_stream_within(view, query, self->question.points, self->point_count, &stream));
    else
        assert_ok((self->asked_for == GRAPH ? znear_stream_graph : znear_stream_pairs)(view, query, &stream));
    return stream;
}

void history_check_neighbours(history *history) {
    enum { JUDGED_SOURCES = 6, ENOUGH_ROWS = 100000 };

    randomness *random = &history->random;
    znear_results *results = &history->results;
    reading self = {history, (asked_for)random_below(random, 3), .current = SIZE_MAX};
    self.point_count = 1 + random_below(random, MOST_QUESTION_POINTS);
    self.judged_share = history->model.size / JUDGED_SOURCES + 1;
    self.seen = calloc(history->model.size + MOST_QUESTION_POINTS, sizeof *self.seen);
    znear_stream *stream = open_drawn(&self);
    bool ended = false;
    for (size_t rows = 0; !ended && rows < ENOUGH_ROWS;) {
        size_t most = 1 + random_below(random, one_in(random, 2) ? 30 : 3000);
        znear_status status = znear_stream_next(stream, most, results);
        if (status == ZNEAR_ESTOPPED) continue;
        assert_ok(status);
        assert_true(results->count <= most);
        take_rows(&self, results);
        rows += results->count;
        ended = results->end;
    }
    if (ended) {
        end_query(&self);
        check_unseen(&self);
    }
    if (self.truth != NULL) ranking_free(self.truth);
    znear_stream_free(stream);
    free(self.seen);
    free(self.question.filter.passes);
}
