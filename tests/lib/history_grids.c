/* Grids over random boxes, whose cells are judged by the rule in the manual. */
#include "lib/history.h"

enum { MOST_ON_AXIS = 7 };

static size_t edges_reached(double x, double low, double high, size_t cells, bool rounds) {
    size_t reached = 0;
    for (size_t i = 1; i < cells; i++) {
        double edge = low + (high - low) * (double)i / (double)cells;
        reached += x >= (rounds ? (float)edge : edge);
    }
    return reached;
}

static size_t cell_of(const history *history, const znear_range *range, const double *point) {
    const double *low = range->regions.lows, *high = range->regions.highs;
    bool rounds = history->is_vectors && info_of(history->index).config.precision == ZNEAR_SINGLE_PRECISION;
    double second = point[1], end = high[1];
    if (history->model.space.metric == ZNEAR_GEO) {
        if (end < low[1]) end += 360;
        if (second < low[1]) second += 360;
        if (second > end) second = low[1];
    }
    return edges_reached(point[0], low[0], high[0], range->grid_rows, rounds) * range->grid_columns +
           edges_reached(second, low[1], end, range->grid_columns, rounds);
}

void history_check_grid(history *history) {
    const model *model = &history->model;
    randomness *random = &history->random;
    znear_results *results = &history->results;
    if (model->space.dimension < 2) return;
    drawn_regions box;
    do history_draw_regions(history, &box, false);
    while (box.regions.shape != ZNEAR_BOX || isinf(box.first[0]) || isinf(box.first[1]));
    box.regions.count = 1;
    box.regions.outside = false;
    model_filter filter;
    model_filter_draw(&filter, model, random, !model->has_fields || !one_in(random, 3));
    znear_range range = {box.regions, model_filter_source(&filter),
                         .grid_rows = 1 + random_below(random, MOST_ON_AXIS)};
    range.grid_columns = 1 + random_below(random, MOST_ON_AXIS);

    uint32_t counts[MOST_ON_AXIS * MOST_ON_AXIS] = {0};
    const znear_value *greatest[MOST_ON_AXIS * MOST_ON_AXIS] = {0};
    for (size_t i = 0; i < model->size; i++) {
        const model_point *point = &model->points[i];
        if (!filter.passes[i] || !oracle_in_box(&model->space, point->at, box.first, box.second)) continue;
        size_t cell = cell_of(history, &range, point->at);
        const znear_value *load = &point->fields[FIELD_LOAD];
        counts[cell]++;
        if (load->type != ZNEAR_NULL && (greatest[cell] == NULL || load->real > greatest[cell]->real))
            greatest[cell] = load;
    }
    bool totals = model->has_fields && one_in(random, 2);
    assert_ok(znear_total(history_view(history), &range, totals ? ZNEAR_MAX : ZNEAR_COUNT,
                          TEXT(totals ? field_names[FIELD_LOAD] : ""), results));
    assert_int_equal(results->query_count, range.grid_rows * range.grid_columns);
    for (size_t cell = 0; cell < results->query_count; cell++) {
        expect(results->counts[cell] == counts[cell], "cell %zu has %u points, not %u", cell, results->counts[cell],
               counts[cell]);
        if (!totals) continue;
        assert_int_equal(results->columns->absent[cell], greatest[cell] == NULL);
        assert_true(greatest[cell] == NULL || results->columns->doubles[cell] == greatest[cell]->real);
    }
    free(filter.passes);
}
