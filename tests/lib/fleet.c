#include "lib/fleet.h"

enum { LABELS = 400, POINTS_PER_LEAF = 24 };

/* More than a dictionary holds, in sizes on both sides of what fits a cell and what fits a dictionary. */
static znear_text label(size_t which) {
    static const size_t sizes[] = {3, 7, 8, 20, 39, 40, 56};
    static char labels[LABELS][64];
    char *text = labels[which];
    if (text[0] == '\0') {
        memset(text, '-', sizes[which % COUNT_OF(sizes)] - 3);
        sprintf(text + strlen(text), "%03zu", which);
    }
    return TEXT(text);
}

/* Ints stay so small that doubles hold them, and their sums. */
static znear_value draw_value(randomness *random, const fleet_order *order, int field) {
    static const int widths[] = {7, 7, 15, 31, 38};
    if (one_in(random, 8)) return (znear_value){ZNEAR_NULL};
    if (field == FIELD_TAG)
        return (znear_value){ZNEAR_TEXT, .text = label(random_below(random, order->wide ? LABELS : 3))};
    int64_t limit = INT64_C(1) << (order->wide ? widths[random_below(random, COUNT_OF(widths))] : 3);
    int64_t number = (int64_t)random_below(random, 2 * (size_t)limit) - limit;
    if (order->wide && one_in(random, 4)) number = (one_in(random, 2) ? limit : -limit) - one_in(random, 2);
    if (field == FIELD_SEATS && !order->fractional) return (znear_value){ZNEAR_INT, .integer = number};
    return (znear_value){ZNEAR_DOUBLE, .real = (double)number / (order->wide || order->fractional ? 4 : 1)};
}

/* Goes part of the way to a random point, which keeps the position legal. */
static void draw_position(history *history, stride stride, const model_point *old, double *point) {
    static const double depot[MODEL_DIMS] = {3, 4};
    const model *model = &history->model;
    randomness *random = &history->random;
    int dimension = model->space.dimension;
    double leaf_share = pow((double)POINTS_PER_LEAF / (double)model->size, 1.0 / dimension);
    if (stride == STRIDE_MIXED) stride = (enum stride)random_below(random, STRIDE_MIXED);
    history_draw_point(history, point);
    if (stride == STRIDE_FAR || (stride != STRIDE_DEPOT && !old->stored)) return;

    const double *from = stride == STRIDE_DEPOT ? depot : old->at;
    double share = stride == STRIDE_SHORT                        ? leaf_share / 200
                   : stride == STRIDE_LEAF                       ? leaf_share
                   : stride == STRIDE_DEPOT && one_in(random, 2) ? 1e-6
                                                                 : 0;
    for (int axis = 0; axis < dimension; axis++) point[axis] = from[axis] + (point[axis] - from[axis]) * share;
}

// NOLINTBEGIN(clang-analyzer-unix.Malloc): fleet_change_release() frees these arrays, which the analyser loses track
// of.
static void *array_of(fleet_change *drawn, size_t size) {
    return drawn->arrays[drawn->array_count++] = calloc(drawn->change.count + 1, size);
}

static void add_column(fleet_change *drawn, const char *name, znear_type type) {
    drawn->columns[drawn->change.column_count++] = (znear_column){TEXT(name),
                                                                  type,
                                                                  array_of(drawn, sizeof(int64_t)),
                                                                  array_of(drawn, sizeof(double)),
                                                                  array_of(drawn, sizeof(znear_text)),
                                                                  array_of(drawn, 1)};
}

static void lay_out(const model *model, const fleet_order *order, fleet_change *drawn) {
    znear_change *change = &drawn->change;
    *drawn = (fleet_change){.change = {order->action, order->count, .columns = drawn->columns}};
    drawn->which = array_of(drawn, sizeof(size_t));
    if (model->text_ids)
        change->ids.texts = array_of(drawn, sizeof(znear_text));
    else
        change->ids.numbers = array_of(drawn, sizeof(uint64_t));
    if (order->stride != STRIDE_NONE) change->points = array_of(drawn, model->space.dimension * sizeof(double));
    if (order->expires) change->expires_at = array_of(drawn, sizeof(int64_t));
    for (int field = 0; field < FIELD_COUNT; field++)
        if (order->fields >> field & 1)
            add_column(drawn, field_names[field],
                       field == FIELD_SEATS && order->fractional ? ZNEAR_DOUBLE : (znear_type)(ZNEAR_INT + field));
    if (order->new_field) add_column(drawn, "extra", ZNEAR_INT);
}

// NOLINTEND(clang-analyzer-unix.Malloc)

static void set_cell(const znear_column *column, size_t row, znear_value value) {
    ((int64_t *)column->ints)[row] = value.integer;
    ((double *)column->doubles)[row] = value.real;
    ((znear_text *)column->texts)[row] = value.text;
    ((uint8_t *)column->absent)[row] = value.type == ZNEAR_NULL;
}

/* Returns the point as the row would leave it. */
static model_point draw_row(history *history, const fleet_order *order, fleet_change *drawn, size_t row) {
    const model *model = &history->model;
    const znear_change *change = &drawn->change;
    const model_point *old = &model->points[drawn->which[row]];
    model_point point = order->action == ZNEAR_UPDATE ? *old : (model_point){.stored = order->action == ZNEAR_PUT};
    size_t dimension = (size_t)model->space.dimension;
    if (change->points != NULL) {
        draw_position(history, order->stride, old, point.at);
        history_fit_point(history, point.at);
        memcpy((double *)change->points + row * dimension, point.at, dimension * sizeof(double));
    }
    if (order->expires) {
        point.expires_at =
            one_in(&history->random, 4) ? 0 : model->now + 1 + (int64_t)random_below(&history->random, 200);
        ((int64_t *)change->expires_at)[row] = point.expires_at;
    }
    const znear_column *column = drawn->columns;
    for (int field = 0; field < FIELD_COUNT; field++) {
        if (!(order->fields >> field & 1)) continue;
        point.fields[field] = draw_value(&history->random, order, field);
        set_cell(column++, row, point.fields[field]);
    }
    if (order->new_field) set_cell(column, row, (znear_value){ZNEAR_INT, .integer = (int64_t)row});
    return point;
}

static void widen_seats(model *model) {
    for (size_t i = 0; i < model->size; i++) {
        znear_value *seats = &model->points[i].fields[FIELD_SEATS];
        if (seats->type == ZNEAR_INT) *seats = (znear_value){ZNEAR_DOUBLE, .real = (double)seats->integer};
    }
}

/* Round edges follow those of cells, so some leaves go while their neighbours are untouched. */
static void draw_emptied_box(history *history, fleet_change *drawn) {
    model *model = &history->model;
    *drawn = (fleet_change){{ZNEAR_DELETE_WHERE, .regions = {ZNEAR_BOX, 1, .lows = drawn->low, .highs = drawn->high}}};
    for (int axis = 0; axis < model->space.dimension; axis++) {
        drawn->low[axis] = 16 * (double)random_below(&history->random, 6) - 80;
        drawn->high[axis] = drawn->low[axis] + 80;
    }
    for (size_t i = 0; i < model->size; i++)
        if (oracle_in_box(&model->space, model->points[i].at, drawn->low, drawn->high))
            model->points[i] = (model_point){0};
}

void fleet_draw(history *history, const fleet_order *order, fleet_change *drawn) {
    model *model = &history->model;
    if (order->action == ZNEAR_DELETE_WHERE) return draw_emptied_box(history, drawn);
    lay_out(model, order, drawn);
    for (size_t row = 0; row < order->count; row++) {
        size_t which =
            order->shuffled ? random_below(&history->random, model->size) : (order->first + row) % model->size;
        drawn->which[row] = which;
        if (drawn->change.ids.texts != NULL) ((znear_text *)drawn->change.ids.texts)[row] = model_text_id(which);
        if (drawn->change.ids.numbers != NULL) ((uint64_t *)drawn->change.ids.numbers)[row] = model_number(which);
        model_point point = draw_row(history, order, drawn, row);
        if (order->action != ZNEAR_PUT && !model_is_live(model, which)) continue;
        model->points[which] = point;
        model->seats_widened |= point.fields[FIELD_SEATS].type == ZNEAR_DOUBLE;
        model->has_extra_field |= order->new_field;
    }
    if (model->seats_widened) widen_seats(model);
}

void fleet_change_release(fleet_change *drawn) {
    while (drawn->array_count > 0) free(drawn->arrays[--drawn->array_count]);
}

znear_change fleet_row(const history *history, const fleet_change *drawn, size_t row,
                       znear_column columns[FIELD_COUNT + 1]) {
    znear_change one = drawn->change;
    one.count = 1;
    one.columns = columns;
    if (one.ids.texts != NULL) one.ids.texts += row;
    if (one.ids.numbers != NULL) one.ids.numbers += row;
    if (one.points != NULL) one.points += row * history->model.space.dimension;
    if (one.expires_at != NULL) one.expires_at += row;
    for (size_t i = 0; i < one.column_count; i++) {
        const znear_column *all = &drawn->columns[i];
        columns[i] = (znear_column){all->name,          all->type,        all->ints + row,
                                    all->doubles + row, all->texts + row, all->absent + row};
    }
    return one;
}

void fleet_write(history *history, fleet_order order) {
    fleet_change drawn;
    fleet_draw(history, &order, &drawn);
    assert_ok(write_one(history->index, drawn.change));
    fleet_change_release(&drawn);
}

void fleet_check(history *history) {
    assert_ok(znear_check(history->index));
    history_check_get(history);
    history_check_nearest(history);
    history_check_ranges(history);
}

void past_take(past *past, const history *history) {
    assert_ok(znear_snapshot_take(history->index, &past->snapshot));
    past->model = model_copy(&history->model);
}

void past_check(const past *past, history *present) {
    history then = {present->index,
                    past->model,
                    present->scatter,
                    {random_bits(&present->random)},
                    present->drawn,
                    .kind = present->kind,
                    .is_vectors = present->is_vectors,
                    .draws_floats = present->draws_floats,
                    .diagram_eps = present->diagram_eps,
                    .snapshot = past->snapshot};
    then.model.now = present->model.now;
    history_check_listing(&then);
    history_check_nearest(&then);
    history_check_ranges(&then);
    znear_results_release(&then.results);
}

void past_release(past *past) {
    znear_snapshot_release(past->snapshot);
    free(past->model.points);
    *past = (struct past){0};
}
