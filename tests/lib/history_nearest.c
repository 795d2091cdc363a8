#include "lib/history.h"

static const znear_select EVERYTHING = {.points = true, .expiry = true, .all_fields = true};

/* The true answer to one query, and how much of it the engine has given. */
typedef struct ranking {
    double factor, within; /* by which an answer may be too far; infinite if there is no promise */
    long double *by_point; /* negative for one that does not match, or has been given */
    long double *sorted;
    size_t matches, given;
    bool sorts; /* the answers must come in order, exact or not */
    double last_distance;
    size_t last;
} ranking;

static int compare_distances(const void *a, const void *b) {
    return (*(const long double *)a > *(const long double *)b) - (*(const long double *)a < *(const long double *)b);
}

/* The most that the manual allows. A stream has a k of 0. */
static double allowed_factor(const history *history, const znear_query *query) {
    const oracle_space *space = &history->model.space;
    if (query->paged || query->recall == 1) return 1;
    if (query->recall > 0 || query->checks > 0) return history->single ? INFINITY : 1;
    if (query->k == 0) return 1 + query->eps;
    size_t stored = info_of(history->index).stored, k = query->k < stored ? query->k : stored;
    if (strcmp(history->kind, "voronoi") == 0 && k <= 1 && query->eps == 0) return 1 + history->diagram_eps;
    if (strcmp(history->kind, "shifted") != 0 || query->eps > 0 || k > 64) return 1 + query->eps;
    int d = space->metric == ZNEAR_GEO ? 3 : space->dimension, m = d % 2 == 0 ? d + 1 : d + 2;
    double p = space->metric == ZNEAR_L1          ? 1
               : space->metric == ZNEAR_LINF      ? INFINITY
               : space->metric == ZNEAR_MINKOWSKI ? space->p
                                                  : 2;
    double factor = (k <= 1 ? 2 : 4) * m * pow(d, 1 / p) * 1.0005;
    return space->metric == ZNEAR_GEO ? factor * M_PI / 2 : space->metric == ZNEAR_COSINE ? factor * factor : factor;
}

static ranking *ranking_new(const history *history, const model *model, const bool *passes, const znear_query *query,
                            const double *from) {
    ranking *made = malloc(sizeof *made);
    *made = (ranking){allowed_factor(history, query), query->capped ? query->within : INFINITY,
                      calloc(model->size, sizeof(long double)), calloc(model->size, sizeof(long double))};
    for (size_t i = 0; i < model->size; i++) {
        made->by_point[i] = passes[i] ? oracle_distance(&model->space, from, model->points[i].at) : -1;
        if (passes[i]) made->sorted[made->matches++] = made->by_point[i];
    }
    qsort(made->sorted, made->matches, sizeof(long double), compare_distances);
    made->sorts = made->factor == 1 || query->k > 0;
    return made;
}

static void ranking_free(ranking *ranking) {
    free(ranking->by_point);
    free(ranking->sorted);
    free(ranking);
}

static void ranking_take(ranking *ranking, const model *model, const znear_results *results, size_t row) {
    size_t which = model_row(model, results, row), rank = ranking->given++;
    double reported = results->distances[row];
    long double truth = ranking->by_point[which], slack = oracle_tolerance(&model->space, truth);
    expect(truth >= 0, "point %zu does not match, or came twice", which);
    expect(fabsl(reported - truth) <= slack, "point %zu is %.20Lg away, not %.17g", which, truth, reported);
    expect(reported <= ranking->within, "point %zu is past the cap", which);
    double claimed = results->guarantee == ZNEAR_EXACT    ? 1
                     : results->guarantee == ZNEAR_FACTOR ? results->bound
                                                          : INFINITY;
    expect(claimed <= ranking->factor, "the reply claims a factor of %g, not %g", claimed, ranking->factor);
    expect(isinf(claimed) || truth <= (ranking->sorted[rank] + 2 * slack) * claimed,
           "answer %zu is %.20Lg away, but one is at %.20Lg", rank, truth, ranking->sorted[rank]);
    if (rank > 0 && ranking->sorts)
        expect(reported > ranking->last_distance ||
                   (reported == ranking->last_distance && model_compare_ids(model, ranking->last, which) < 0),
               "answer %zu is out of order", rank);
    ranking->by_point[which] = -1;
    ranking->last = which;
    ranking->last_distance = reported;
    if (results->points != NULL) model_check_details(model, results, row);
}

/* The engine says there is no more. */
static void ranking_exhaust(const ranking *ranking, const model *model) {
    for (size_t i = 0; i < model->size; i++) {
        long double missed = ranking->by_point[i];
        expect(missed < 0 || missed + oracle_tolerance(&model->space, missed) > ranking->within,
               "point %zu, at %.20Lg, is missing", i, missed);
    }
}

typedef struct question {
    znear_query query;
    model_filter filter;
    double points[3 * MODEL_DIMS];
    uint64_t except_number;
    znear_text except_text;
} question;

static void draw_question(history *history, question *drawn, size_t point_count) {
    static const size_t ks[] = {1, 1, 2, 10, 10, 16, 17, 40, 64, 65, 200};
    randomness *random = &history->random;
    const model *model = &history->model;
    size_t dimension = (size_t)model->space.dimension, other = random_below(random, model->size);
    for (size_t i = 0; i < point_count; i++) {
        const model_point *stored = &model->points[random_below(random, model->size)];
        scatter scatter = one_in(random, 8) ? (enum scatter)random_below(random, SCATTER_COUNT) : history->scatter;
        scatter_point(scatter, &model->space, random, random_below(random, history->drawn + 1),
                      drawn->points + i * dimension);
        history_fit_point(history, drawn->points + i * dimension);
        if (stored->stored && one_in(random, 3))
            memcpy(drawn->points + i * dimension, stored->at, dimension * sizeof(double));
    }
    model_filter_draw(&drawn->filter, model, random, !one_in(random, model->has_fields ? 2 : 8));
    znear_query *query = &drawn->query;
    *query = (znear_query){.k = ks[random_below(random, COUNT_OF(ks))], .where = model_filter_source(&drawn->filter)};
    if (one_in(random, 5))
        query->eps = one_in(random, 10) ? 1e30 : random_between(random, 0, 2);
    else if (one_in(random, history->single ? 4 : 20))
        query->recall = one_in(random, 4) ? 1 : random_between(random, 0.1, 1);
    else if (one_in(random, history->single ? 6 : 40))
        query->checks = 1 + random_below(random, model->size / 4);
    if (one_in(random, 2)) query->select = EVERYTHING;
    if (model->points[other].stored && one_in(random, 4)) {
        query->capped = true;
        query->within = (double)oracle_distance(&model->space, drawn->points, model->points[other].at);
    }
    if (!one_in(random, 6)) return;
    drawn->filter.passes[other] = false;
    drawn->except_number = model_number(other);
    drawn->except_text = model_text_id(other);
    query->except =
        model->text_ids ? (znear_ids){.texts = &drawn->except_text} : (znear_ids){.numbers = &drawn->except_number};
}

/* The two use different algorithms, and must agree to the last bit and the last tie. */
static void check_against_stream(history *history, const question *asked) {
    const znear_results *found = &history->results;
    znear_results streamed = {0};
    znear_stream *stream;
    assert_ok(znear_stream_nearest(history_view(history), &asked->query, asked->points, &stream));
    assert_ok(znear_stream_next(stream, asked->query.k, &streamed));
    assert_int_equal(streamed.count, found->counts[0]);
    for (size_t row = 0; row < streamed.count; row++)
        expect(streamed.distances[row] == found->distances[row] &&
                   model_row(&history->model, &streamed, row) == model_row(&history->model, found, row),
               "the stream and the k nearest differ at %zu", row);
    znear_stream_free(stream);
    znear_results_release(&streamed);
}

/* A reported distance, used as a cap or a radius, includes its point. */
static void check_closed(history *history, question *asked) {
    znear_results *results = &history->results;
    size_t count = results->counts[0];
    if (count == 0) return;
    asked->query.capped = true;
    asked->query.within = results->distances[count - 1];
    assert_ok(znear_nearest(history_view(history), &asked->query, asked->points, 1, results));
    assert_int_equal(results->count, count);
    znear_range ball = {{ZNEAR_BALL, 1, asked->points, &asked->query.within}, asked->query.where};
    assert_ok(znear_total(history_view(history), &ball, ZNEAR_COUNT, (znear_text){0}, results));
    assert_true(results->counts[0] >= count);
}

void history_check_nearest(history *history) {
    const model *model = &history->model;
    znear_results *results = &history->results;
    size_t count = one_in(&history->random, 4) ? 3 : 1, row = 0;
    question asked;
    draw_question(history, &asked, count);
    assert_ok(znear_nearest(history_view(history), &asked.query, asked.points, count, results));
    for (size_t i = 0; i < count; i++) {
        ranking *truth =
            ranking_new(history, model, asked.filter.passes, &asked.query, asked.points + i * model->space.dimension);
        assert_true(results->counts[i] <= asked.query.k);
        while (truth->given < results->counts[i]) ranking_take(truth, model, results, row++);
        if (truth->given < asked.query.k) ranking_exhaust(truth, model);
        ranking_free(truth);
    }
    assert_int_equal(row, results->count);
    history->own_answers += count - results->exact_path;
    if (allowed_factor(history, &asked.query) == 1) {
        check_against_stream(history, &asked);
        check_closed(history, &asked);
    }
    free(asked.filter.passes);
}

void history_check_pages(history *history) {
    znear_results *results = &history->results;
    question asked;
    char token[600];
    draw_question(history, &asked, 1);
    asked.query.eps = asked.query.recall = 0;
    asked.query.checks = 0;
    asked.query.paged = true;
    ranking *truth = ranking_new(history, &history->model, asked.filter.passes, &asked.query, asked.points);
    for (int page = 0; page < 6; page++) {
        assert_ok(znear_nearest(history_view(history), &asked.query, asked.points, 1, results));
        assert_true(results->after.size > 0 ? results->count == asked.query.k : results->count > 0 || page == 0);
        for (size_t row = 0; row < results->count; row++) ranking_take(truth, &history->model, results, row);
        if (results->after.size == 0) {
            ranking_exhaust(truth, &history->model);
            break;
        }
        asked.query.after = (znear_text){memcpy(token, results->after.bytes, results->after.size), results->after.size};
        asked.query.k += random_below(&history->random, 50);
    }
    ranking_free(truth);
    free(asked.filter.passes);
}

void history_tend_stream(history *history, open_stream *open, bool finish) {
    znear_results *results = &history->results;
    if (open->stream == NULL) {
        question asked;
        draw_question(history, &asked, 1);
        asked.query.k = 0;
        open->model = model_copy(&history->model);
        open->ranking = ranking_new(history, &open->model, asked.filter.passes, &asked.query, asked.points);
        assert_ok(znear_stream_nearest(history_view(history), &asked.query, asked.points, &open->stream));
        free(asked.filter.passes);
    }
    do {
        assert_ok(znear_stream_next(open->stream, 1 + random_below(&history->random, open->model.size / 4), results));
        for (size_t row = 0; row < results->count; row++) ranking_take(open->ranking, &open->model, results, row);
    } while (finish && !results->end);
    if (!results->end) return;
    ranking_exhaust(open->ranking, &open->model);
    ranking_free(open->ranking);
    znear_stream_free(open->stream);
    free(open->model.points);
    *open = (open_stream){0};
}

void history_check_get(history *history) {
    const model *model = &history->model;
    uint64_t *numbers = calloc(model->size, sizeof *numbers);
    znear_text *texts = calloc(model->size, sizeof *texts);
    for (size_t i = 0; i < model->size; i++) {
        numbers[i] = model_number(i);
        texts[i] = model_text_id(i);
    }
    assert_ok(znear_get(history->index, (znear_ids){numbers, texts}, model->size, &EVERYTHING, &history->results));
    for (size_t i = 0, row = 0; i < model->size; i++) {
        expect(history->results.counts[i] == model_is_live(model, i), "get is wrong about whether point %zu exists", i);
        if (!model_is_live(model, i)) continue;
        assert_int_equal(model_row(model, &history->results, row), i);
        model_check_details(model, &history->results, row++);
    }
    free(numbers);
    free(texts);
}
