#include "lib/history.h"

static void draw_corner(history *history, double *point) {
    const model_point *stored = &history->model.points[random_below(&history->random, history->model.size)];
    history_draw_point(history, point);
    if (stored->stored && !one_in(&history->random, 3))
        memcpy(point, stored->at, history->model.space.dimension * sizeof(double));
}

/* A geo ring keeps to one side of the globe, so that no edge is ambiguous. */
static void draw_ring(history *history, drawn_regions *drawn) {
    znear_polygons *polygons = &drawn->regions.polygons;
    size_t count = 3 + random_below(&history->random, MOST_RING_VERTICES - 3);
    double *ring = drawn->vertices + 2 * polygons->vertex_count;
    for (double *vertex = ring; vertex != ring + 2 * count; vertex += 2) {
        draw_corner(history, vertex);
        if (history->model.space.metric == ZNEAR_GEO) vertex[1] = copysign(vertex[1], ring[1]);
    }
    memcpy(ring + 2 * count, ring, 2 * sizeof(double));
    polygons->vertex_count += count + 1;
    drawn->ring_ends[polygons->ring_count++] = polygons->vertex_count;
}

static void draw_polygons(history *history, drawn_regions *drawn) {
    znear_polygons *polygons = &drawn->regions.polygons;
    drawn->regions.shape = ZNEAR_POLYGON;
    *polygons = (znear_polygons){0, 0, 0, drawn->vertices, drawn->ring_ends, drawn->part_ends, drawn->region_ends};
    for (size_t which = 0; which < drawn->regions.count; which++) {
        for (size_t rings = 1 + random_below(&history->random, MOST_RINGS / 2); rings > 0; rings--) {
            draw_ring(history, drawn);
            if (rings == 1 || one_in(&history->random, 2))
                drawn->part_ends[polygons->part_count++] = polygons->ring_count;
        }
        drawn->region_ends[which] = polygons->part_count;
    }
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
    if (space->dimension == 2 && one_in(random, 3)) return draw_polygons(history, drawn);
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

void keep_first_regions(znear_regions *regions, size_t count) {
    znear_polygons *polygons = &regions->polygons;
    regions->count = count;
    if (regions->shape != ZNEAR_POLYGON || count == 0) return;
    polygons->part_count = polygons->region_ends[count - 1];
    polygons->ring_count = polygons->part_ends[polygons->part_count - 1];
    polygons->vertex_count = polygons->ring_ends[polygons->ring_count - 1];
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

/* By the crossings of a ray along the second axis. A vertex is in, and what is all but on an edge may go either way. */
static membership in_part(const znear_polygons *polygons, size_t part, const double *point) {
    bool odd = false, unsure = false;
    for (size_t ring = part == 0 ? 0 : polygons->part_ends[part - 1]; ring < polygons->part_ends[part]; ring++) {
        for (size_t i = ring == 0 ? 0 : polygons->ring_ends[ring - 1]; i + 1 < polygons->ring_ends[ring]; i++) {
            const double *a = polygons->vertices + 2 * i, *b = a + 2;
            if (a[0] == point[0] && a[1] == point[1]) return SURELY_IN;
            if (point[0] < fmin(a[0], b[0]) || point[0] > fmax(a[0], b[0])) continue;
            long double left = ((long double)a[0] - point[0]) * ((long double)b[1] - point[1]);
            long double right = ((long double)b[0] - point[0]) * ((long double)a[1] - point[1]);
            unsure |= fabsl(left - right) <= 1e-17L * fabsl(left);
            odd ^= (a[0] > point[0]) != (b[0] > point[0]) && (left > right) == (a[0] > point[0]);
        }
    }
    return unsure ? EITHER_WAY : odd ? SURELY_IN : SURELY_OUT;
}

/* A place on a pole or the 180th meridian has other names, by which it may be in. */
static membership in_polygon(const oracle_space *space, const znear_polygons *polygons, size_t which,
                             const double *point) {
    bool has_other_names = space->metric == ZNEAR_GEO && (fabs(point[0]) == 90 || fabs(point[1]) == 180);
    membership best = has_other_names ? EITHER_WAY : SURELY_OUT;
    for (size_t part = which == 0 ? 0 : polygons->region_ends[which - 1]; part < polygons->region_ends[which]; part++) {
        membership found = in_part(polygons, part, point);
        if (found > best) best = found;
    }
    return best;
}

membership region_membership(const model *model, const znear_regions *regions, size_t which, const double *point) {
    size_t at = which * model->space.dimension;
    if (regions->shape == ZNEAR_EVERYWHERE) return SURELY_IN;
    membership inside = regions->shape == ZNEAR_POLYGON ? in_polygon(&model->space, &regions->polygons, which, point)
                        : regions->shape == ZNEAR_BALL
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
