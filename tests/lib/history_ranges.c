#include "lib/history.h"

static void draw_corner(history *history, double *point) {
    const model_point *stored = &history->model.points[random_below(&history->random, history->model.size)];
    history_draw_point(history, point);
    if (stored->stored && !one_in(&history->random, 3))
        memcpy(point, stored->at, history->model.space.dimension * sizeof(double));
}

void history_draw_regions(history *history, drawn_regions *drawn, bool fuzzy) {
    randomness *random = &history->random;
    const oracle_space *space = &history->model.space;
    znear_regions *regions = &drawn->regions;
    *regions = (znear_regions){one_in(random, 2) ? ZNEAR_BALL : ZNEAR_BOX,
                               1 + one_in(random, 3),
                               drawn->first,
                               drawn->second,
                               drawn->first,
                               drawn->second,
                               one_in(random, 4),
                               fuzzy && space->metric != ZNEAR_DOT ? random_between(random, 0, 0.6) : 0};
    for (size_t which = 0; which < regions->count; which++) {
        double *first = drawn->first + which * space->dimension, other[MODEL_DIMS];
        draw_corner(history, first);
        draw_corner(history, other);
        if (regions->shape == ZNEAR_BALL)
            drawn->second[which] = (double)oracle_distance(space, first, other) * random_between(random, 0, 1.2);
        for (int axis = 0; regions->shape == ZNEAR_BOX && axis < space->dimension; axis++) {
            bool keeps_order = space->metric == ZNEAR_GEO && axis == 1,
                 open = axis > 2 || (space->metric != ZNEAR_GEO && one_in(random, 8));
            double a = first[axis], b = other[axis];
            first[axis] = open ? -INFINITY : keeps_order ? a : fmin(a, b);
            drawn->second[which * space->dimension + axis] = axis > 2 ? 1e150 : keeps_order ? b : fmax(a, b);
        }
    }
}

static membership in_ball(const oracle_space *space, const double *centre, double radius, double eps,
                          const double *point) {
    long double distance = oracle_distance(space, centre, point),
                margin = 2 * eps * radius + oracle_tolerance_between(space, centre, point, distance);
    return distance + margin < radius ? SURELY_IN : distance - margin > radius ? SURELY_OUT : EITHER_WAY;
}

/* The engine promises less than this allows: it keeps to the longest side, which no diameter is under. */
static membership in_box(const oracle_space *space, const double *low, const double *high, double eps,
                         const double *point) {
    double longest = 0, inner[2][MODEL_DIMS], outer[2][MODEL_DIMS];
    for (int axis = 0; axis < space->dimension; axis++) longest = fmax(longest, high[axis] - low[axis]);
    double margin = space->metric == ZNEAR_GEO || eps == 0 || isinf(longest) ? 0 : eps * longest;
    for (int axis = 0; axis < space->dimension; axis++) {
        inner[0][axis] = low[axis] + margin;
        inner[1][axis] = high[axis] - margin;
        outer[0][axis] = low[axis] - margin;
        outer[1][axis] = high[axis] + margin;
    }
    return oracle_in_box(space, point, inner[0], inner[1])   ? SURELY_IN
           : oracle_in_box(space, point, outer[0], outer[1]) ? EITHER_WAY
                                                             : SURELY_OUT;
}

membership region_membership(const model *model, const znear_regions *regions, size_t which, const double *point) {
    size_t at = which * model->space.dimension;
    if (regions->shape == ZNEAR_EVERYWHERE) return SURELY_IN;
    membership inside = regions->shape == ZNEAR_BALL
                            ? in_ball(&model->space, regions->centres + at, regions->radii[which], regions->eps, point)
                            : in_box(&model->space, regions->lows + at, regions->highs + at, regions->eps, point);
    return regions->outside ? SURELY_IN - inside : inside;
}

/* `listed` has a row of the model's size for each region. */
static void list_range(history *history, const znear_range *range, bool *listed) {
    const model *model = &history->model;
    znear_results *results = &history->results;
    znear_stream *stream;
    assert_ok(znear_stream_range(history_view(history), range, &stream));
    do {
        assert_ok(znear_stream_next(stream, 1 + random_below(&history->random, model->size), results));
        for (size_t query = 0, row = 0; query < results->query_count; query++)
            for (size_t end = row + results->counts[query]; row < end; row++) {
                bool *seen = &listed[(results->first_query + query) * model->size + model_row(model, results, row)];
                expect(!*seen, "a point is listed twice");
                *seen = true;
                model_check_details(model, results, row);
            }
    } while (!results->end);
    znear_stream_free(stream);
}

static void check_total(history *history, const znear_range *range, const bool *listed, znear_aggregate aggregate,
                        int field) {
    const model *model = &history->model;
    znear_results *results = &history->results;
    bool ints = field == FIELD_SEATS && !model->seats_widened;
    assert_ok(znear_total(history_view(history), range, aggregate,
                          field < 0 ? (znear_text){0} : TEXT(field_names[field]), results));
    for (size_t which = 0; which < results->query_count; which++) {
        size_t count = 0, present = 0;
        long double total = 0, magnitude = 0;
        for (size_t i = 0; i < model->size; i++) {
            count += listed[which * model->size + i];
            if (!listed[which * model->size + i] || field < 0 || model->points[i].fields[field].type == ZNEAR_NULL)
                continue;
            long double value =
                ints ? (long double)model->points[i].fields[field].integer : model->points[i].fields[field].real;
            total = present++ == 0           ? value
                    : aggregate == ZNEAR_SUM ? total + value
                    : aggregate == ZNEAR_MIN ? fminl(total, value)
                                             : fmaxl(total, value);
            magnitude += fabsl(value);
        }
        assert_int_equal(results->counts[which], aggregate == ZNEAR_ANY ? count > 0 : count);
        if (field < 0) continue;
        const znear_column *column = results->columns;
        assert_int_equal(column->absent[which], present == 0);
        long double found = ints ? (long double)column->ints[which] : column->doubles[which];
        expect(fabsl(found - total) <= (!ints && aggregate == ZNEAR_SUM ? magnitude * 1e-12L : 0),
               "the total is %Lg, not %Lg", found, total);
    }
}

void history_check_listing(history *history) {
    const model *model = &history->model;
    bool *listed = calloc(model->size, sizeof *listed);
    list_range(history, &(znear_range){.select = {.points = true, .expiry = true, .all_fields = true}}, listed);
    for (size_t i = 0; i < model->size; i++)
        expect(listed[i] == model_is_live(model, i), "the listing is wrong about point %zu", i);
    free(listed);
}

void history_check_ranges(history *history) {
    randomness *random = &history->random;
    const model *model = &history->model;
    drawn_regions drawn;
    model_filter filter;
    history_draw_regions(history, &drawn, one_in(random, 4));
    if (one_in(random, 8)) drawn.regions = (znear_regions){.count = 1};
    model_filter_draw(&filter, model, random, !one_in(random, model->has_fields ? 2 : 8));
    znear_range range = {
        drawn.regions, model_filter_source(&filter), {.points = true, .expiry = true, .all_fields = true}};

    bool *listed = calloc(2 * model->size, sizeof *listed);
    list_range(history, &range, listed);
    for (size_t which = 0; which < range.regions.count; which++)
        for (size_t i = 0; i < model->size; i++) {
            membership truth =
                filter.passes[i] ? region_membership(model, &range.regions, which, model->points[i].at) : SURELY_OUT;
            expect(truth != (listed[which * model->size + i] ? SURELY_OUT : SURELY_IN),
                   "the listing is wrong about point %zu, under '%s'", i, filter.text);
        }
    check_total(history, &range, listed, ZNEAR_COUNT, -1);
    check_total(history, &range, listed, ZNEAR_ANY, -1);
    for (znear_aggregate aggregate = ZNEAR_SUM; model->has_fields && aggregate <= ZNEAR_MAX; aggregate++)
        check_total(history, &range, listed, aggregate, (int)random_below(random, 2));
    free(listed);
    free(filter.passes);
}
