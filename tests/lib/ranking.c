#include "lib/ranking.h"

static void sift_down(long double *heap, size_t count, size_t at) {
    long double value = heap[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1] < heap[child];
        if (heap[child] >= value) break;
        heap[at] = heap[child];
    }
    heap[at] = value;
}

/* Most searches read only the first few, so this is a heapsort that goes no further than it is asked to. */
long double ranking_distance(ranking *ranking, size_t rank) {
    long double *distances = ranking->distances;
    assert_true(rank < ranking->matches);
    while (ranking->matches - ranking->unsorted <= rank) {
        long double least = distances[0];
        ranking->unsorted--;
        distances[0] = distances[ranking->unsorted];
        sift_down(distances, ranking->unsorted, 0);
        distances[ranking->unsorted] = least;
    }
    return distances[ranking->matches - 1 - rank];
}

double allowed_factor(const history *history, const znear_query *query) {
    const oracle_space *space = &history->model.space;
    if (query->paged || query->recall == 1) return 1;
    if (query->recall > 0 || query->checks > 0) return history->is_vectors ? INFINITY : 1;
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

ranking *ranking_new(const history *history, const model *model, const bool *passes, const znear_query *query,
                     const double *from) {
    ranking *made = malloc(sizeof *made);
    *made = (ranking){allowed_factor(history, query), query->capped ? query->within : INFINITY,
                      calloc(model->size, sizeof(long double)), calloc(model->size, sizeof(long double)),
                      calloc(model->size, sizeof(long double))};
    for (size_t i = 0; i < model->size; i++) {
        made->by_point[i] = passes[i] ? oracle_distance(&model->space, from, model->points[i].at) : NAN;
        if (!passes[i]) continue;
        made->slacks[i] = oracle_tolerance_between(&model->space, from, model->points[i].at, made->by_point[i]);
        made->distances[made->matches++] = made->by_point[i] + (model->space.metric == ZNEAR_DOT ? made->slacks[i] : 0);
    }
    made->unsorted = made->matches;
    for (size_t i = made->matches / 2; i > 0; i--) sift_down(made->distances, made->matches, i - 1);
    made->sorts = made->factor == 1 || query->k > 0;
    return made;
}

void ranking_free(ranking *ranking) {
    free(ranking->by_point);
    free(ranking->slacks);
    free(ranking->distances);
    free(ranking);
}

void ranking_take(ranking *ranking, const model *model, const znear_results *results, size_t row) {
    size_t which = model_row(model, results, row), rank = ranking->given++;
    double reported = results->distances[row];
    long double truth = ranking->by_point[which], slack = ranking->slacks[which];
    expect(!isnan(truth), "point %zu does not match, or came twice", which);
    expect(fabsl(reported - truth) <= slack, "point %zu is %.20Lg away, not %.17g", which, truth, reported);
    expect(reported != 0 || !signbit(reported), "point %zu is at a negative zero", which);
    expect(reported <= ranking->within, "point %zu is past the cap", which);
    double claimed = results->guarantee == ZNEAR_EXACT    ? 1
                     : results->guarantee == ZNEAR_FACTOR ? results->bound
                                                          : INFINITY;
    expect(claimed <= ranking->factor, "the reply claims a factor of %g, not %g", claimed, ranking->factor);
    expect(isinf(claimed) || ranking->is_set || truth <= (ranking_distance(ranking, rank) + 2 * slack) * claimed,
           "answer %zu is %.20Lg away, but one is at %.20Lg", rank, truth, ranking_distance(ranking, rank));
    if (rank > 0 && ranking->sorts && !ranking->is_set)
        expect(reported > ranking->last_distance ||
                   (reported == ranking->last_distance && model_compare_ids(model, ranking->last, which) < 0),
               "answer %zu is out of order", rank);
    ranking->by_point[which] = NAN;
    ranking->last = which;
    ranking->last_distance = reported;
    if (results->points != NULL) model_check_details(model, results, row);
}

void ranking_exhaust(const ranking *ranking, const model *model) {
    for (size_t i = 0; i < model->size; i++) {
        long double missed = ranking->by_point[i];
        expect(isnan(missed) || missed + ranking->slacks[i] > ranking->within, "point %zu, at %.20Lg, is missing", i,
               missed);
    }
}

/* A region with a point on its very edge is dropped, since the model could not say which way that point goes. */
static void draw_confine(history *history, question *drawn) {
    const model *model = &history->model;
    znear_regions *region = &drawn->region.regions;
    bool *passes = drawn->filter.passes;
    history_draw_regions(history, &drawn->region, false);
    keep_first_regions(region, 1);
    for (size_t i = 0; i < model->size; i++)
        if (passes[i] && region_membership(model, region, 0, model->points[i].at) == EITHER_WAY) return;
    for (size_t i = 0; i < model->size; i++)
        passes[i] = passes[i] && region_membership(model, region, 0, model->points[i].at) == SURELY_IN;
    drawn->query.region = *region;
}

void draw_question(history *history, question *drawn, size_t point_count) {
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
    if (model->space.metric != ZNEAR_DOT && one_in(random, 5))
        query->eps = one_in(random, 10) ? 1e30 : random_between(random, 0, 2);
    else if (one_in(random, history->is_vectors ? 4 : 20))
        query->recall = one_in(random, 4) ? 1 : random_between(random, 0.1, 1);
    else if (one_in(random, history->is_vectors ? 6 : 40))
        query->checks = 1 + random_below(random, model->size / 4);
    if (one_in(random, 2)) query->select = EVERYTHING;
    if (model->points[other].stored && one_in(random, 4)) {
        query->capped = true;
        query->within = (double)oracle_distance(&model->space, drawn->points, model->points[other].at);
    }
    if (one_in(random, 4)) draw_confine(history, drawn);
    if (!one_in(random, 6)) return;
    drawn->filter.passes[other] = false;
    drawn->except_number = model_number(other);
    drawn->except_text = model_text_id(other);
    query->except =
        model->text_ids ? (znear_ids){.texts = &drawn->except_text} : (znear_ids){.numbers = &drawn->except_number};
}
