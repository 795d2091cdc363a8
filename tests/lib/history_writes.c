#include "lib/history.h"

void history_begin(history *history, const history_plan *plan) {
    *history = (struct history){
        .scatter = plan->scatter, .random = {plan->seed}, .expiring = plan->expiring, .write = znear_write};
    history->model =
        (model){plan->space, plan->text_ids, plan->fields, 1000, plan->size, calloc(plan->size, sizeof(model_point))};
    znear_field fields[FIELD_COUNT];
    for (int i = 0; i < FIELD_COUNT; i++) fields[i] = (znear_field){TEXT(field_names[i]), ZNEAR_INT + i, plan->indexed};
    history->index = new_index((znear_config){.dimension = plan->space.dimension,
                                              .metric = plan->space.metric,
                                              .p = plan->space.p,
                                              .text_ids = plan->text_ids,
                                              .fields = fields,
                                              .field_count = plan->fields ? FIELD_COUNT : 0,
                                              .clock = read_fake_clock,
                                              .clock_context = &history->model.now,
                                              .kind = plan->kind,
                                              .tuning = plan->tuning,
                                              .rebuilds_in_tidy = plan->rebuilds_in_tidy,
                                              .precision = plan->precision});
    const char *kind = history->kind = info_of(history->index).config.kind;
    bool vectors = plan->space.dimension > 16 && (plan->space.metric == ZNEAR_L2 || plan->space.metric == ZNEAR_COSINE);
    vectors |= plan->space.metric == ZNEAR_DOT;
    history->is_vectors =
        strcmp(kind, "kmeans") == 0 || strcmp(kind, "forest") == 0 || (strcmp(kind, "auto") == 0 && vectors);
    history->draws_floats = history->is_vectors;
    history->diagram_eps = plan->tuning.eps != 0 ? plan->tuning.eps : 0.1;
}

void history_end(history *history) {
    znear_index_free(history->index); /* First, since streams must outlive it. */
    for (size_t i = 0; i < COUNT_OF(history->streams); i++)
        if (history->streams[i].stream != NULL) history_tend_stream(history, &history->streams[i], true);
    znear_results_release(&history->results);
    free(history->model.points);
}

void history_draw_point(history *history, double *point) {
    scatter_point(history->scatter, &history->model.space, &history->random, history->drawn++, point);
    history_fit_point(history, point);
}

void history_fit_point(const history *history, double *point) {
    if (!history->draws_floats) return;
    bool zero = true;
    for (int axis = 0; axis < history->model.space.dimension; axis++) {
        double x = point[axis], size = fabs(x); /* What floats cannot hold moves to their own extremes. */
        zero &= (point[axis] = (float)(size > 3e38 ? fmod(x, 3e38) : size < 1e-150 ? x * 1e160 : x)) == 0;
    }
    if (zero && history->model.space.metric == ZNEAR_COSINE) point[0] = 1;
}

typedef struct drawn_row {
    size_t which;
    znear_value fields[FIELD_COUNT];
} drawn_row;

/* A change, and the arrays it points into. */
typedef struct drawn_change {
    drawn_row *rows;
    bool has_field[FIELD_COUNT];
    int newer; /* a field, or -1 */
    model_filter where;
    drawn_regions regions;
    znear_column columns[FIELD_COUNT];
    void *arrays[24];
    size_t array_count;
} drawn_change;

/* history_write() frees these arrays. */
static void *array_of(drawn_change *drawn, size_t count, size_t size) {
    return drawn->arrays[drawn->array_count++] = allocate_zeroed(count + 1, size);
}

static void draw_column(history *history, drawn_change *drawn, znear_change *change, int field) {
    int64_t *ints = array_of(drawn, change->count, sizeof *ints);
    double *doubles = array_of(drawn, change->count, sizeof *doubles);
    znear_text *texts = array_of(drawn, change->count, sizeof *texts);
    uint8_t *absent = array_of(drawn, change->count, 1);
    for (size_t row = 0; row < change->count; row++) {
        absent[row] = one_in(&history->random, 6);
        znear_value value = drawn->rows[row].fields[field] =
            absent[row] ? (znear_value){0} : random_field_value(&history->random, field);
        ints[row] = value.integer;
        doubles[row] = value.real;
        texts[row] = value.text;
    }
    drawn->has_field[field] = true;
    drawn->columns[change->column_count++] =
        (znear_column){TEXT(field_names[field]), ZNEAR_INT + field, ints, doubles, texts, absent};
    if (one_in(&history->random, 12)) {
        drawn->newer = field;
        change->if_newer = TEXT(field_names[field]);
    }
}

/* Some points land right beside where they were, as vehicles do. */
static const double *draw_points(history *history, drawn_change *drawn, size_t count) {
    const model *model = &history->model;
    size_t dimension = (size_t)model->space.dimension;
    double *points = array_of(drawn, count * dimension, sizeof *points);
    for (size_t row = 0; row < count; row++) {
        const model_point *old = &model->points[drawn->rows[row].which];
        history_draw_point(history, points + row * dimension);
        if (!old->stored || !one_in(&history->random, 3)) continue;
        for (size_t axis = 0; axis < dimension; axis++)
            points[row * dimension + axis] = old->at[axis] * random_between(&history->random, 0.999, 1);
        history_fit_point(history, points + row * dimension);
    }
    return points;
}

/* Most are where the point was before the change. The others miss by the least step that the index can store. */
static const double *draw_expected_positions(history *history, drawn_change *drawn, size_t count) {
    size_t dimension = (size_t)history->model.space.dimension;
    double *positions = array_of(drawn, count * dimension, sizeof *positions);
    for (size_t row = 0; row < count; row++) {
        const model_point *old = &history->model.points[drawn->rows[row].which];
        double *position = positions + row * dimension, *last = position + dimension - 1;
        if (old->stored)
            memcpy(position, old->at, dimension * sizeof *position);
        else
            history_draw_point(history, position);
        double beside = history->draws_floats ? nextafterf((float)*last, 0) : nextafter(*last, 0);
        if (one_in(&history->random, 4) && beside != 0) *last = beside; /* Cosine refuses a zero vector. */
    }
    return positions;
}

static bool inserts(const znear_change *change) {
    return change->action == ZNEAR_PUT || change->action == ZNEAR_UPSERT;
}

static void draw_rows(history *history, drawn_change *drawn, znear_change *change) {
    randomness *random = &history->random;
    const model *model = &history->model;
    drawn->rows = array_of(drawn, change->count, sizeof *drawn->rows);
    uint64_t *numbers = array_of(drawn, change->count, sizeof *numbers);
    znear_text *texts = array_of(drawn, change->count, sizeof *texts);
    /* A condition is judged here on the state before the change, so its rows must be distinct. */
    bool distinct = change->where.expression.size > 0 || one_in(random, 2);
    for (size_t row = 0, first = random_below(random, model->size); row < change->count; row++) {
        size_t which = drawn->rows[row].which =
            distinct ? (first + row) % model->size : random_below(random, model->size);
        numbers[row] = model_number(which);
        texts[row] = model_text_id(which);
    }
    change->ids = model->text_ids ? (znear_ids){.texts = texts} : (znear_ids){.numbers = numbers};
    if (change->action == ZNEAR_DELETE) return;

    if (inserts(change) || one_in(random, 2)) change->points = draw_points(history, drawn, change->count);
    if (change->action == ZNEAR_UPDATE && one_in(random, 4))
        change->if_at = draw_expected_positions(history, drawn, change->count);
    change->columns = drawn->columns;
    for (int field = 0; model->has_fields && field < FIELD_COUNT; field++)
        if (!one_in(random, 4)) draw_column(history, drawn, change, field);
    change->if_absent = change->action == ZNEAR_PUT && change->where.expression.size == 0 && one_in(random, 8);
    if (history->expiring && one_in(random, 4)) {
        change->ttl_ms = 1 + (int64_t)random_below(random, 60);
    } else if (history->expiring && one_in(random, 3)) {
        int64_t *times = array_of(drawn, change->count, sizeof *times);
        for (size_t row = 0; row < change->count; row++)
            times[row] = one_in(random, 3) ? 0 : model->now - 2 + (int64_t)random_below(random, 80);
        change->expires_at = times;
    }
}

static znear_fate fate_of(const model *model, const drawn_change *drawn, const znear_change *change,
                          const drawn_row *row) {
    bool live = model_is_live(model, row->which);
    if (!live && !inserts(change)) return ZNEAR_MISSING;
    if ((live && change->if_absent) || (change->where.expression.size > 0 && !drawn->where.passes[row->which]))
        return ZNEAR_SKIPPED;
    for (int axis = 0; change->if_at != NULL && axis < model->space.dimension; axis++)
        if (model->points[row->which].at[axis] != change->if_at[(row - drawn->rows) * model->space.dimension + axis])
            return ZNEAR_SKIPPED;
    if (drawn->newer < 0) return ZNEAR_APPLIED;
    const znear_value *old = &model->points[row->which].fields[drawn->newer], *new = &row->fields[drawn->newer];
    return new->type != ZNEAR_NULL && (!live || old->type == ZNEAR_NULL || compare_values(new, old) > 0)
               ? ZNEAR_APPLIED
               : ZNEAR_SKIPPED;
}

static size_t apply_to_model(model *model, const drawn_change *drawn, const znear_change *change, uint8_t *fates) {
    size_t applied = 0, dimension = (size_t)model->space.dimension;
    for (size_t row = 0; row < change->count; row++) {
        if ((fates[row] = fate_of(model, drawn, change, &drawn->rows[row])) != ZNEAR_APPLIED) continue;
        model_point *point = &model->points[drawn->rows[row].which];
        applied++;
        bool merges = change->action == ZNEAR_UPDATE ||
                      (change->action == ZNEAR_UPSERT && model_is_live(model, drawn->rows[row].which));
        if (!merges) *point = (model_point){.stored = inserts(change)};
        if (change->points != NULL) memcpy(point->at, change->points + row * dimension, dimension * sizeof(double));
        for (int field = 0; field < FIELD_COUNT; field++)
            if (drawn->has_field[field]) point->fields[field] = drawn->rows[row].fields[field];
        if (change->ttl_ms != 0) point->expires_at = model->now + change->ttl_ms;
        if (change->expires_at != NULL) point->expires_at = change->expires_at[row];
    }
    return applied;
}

/* A region with a point on its very edge is dropped, since the model could not say which way that point goes. */
static size_t delete_from_model(model *model, const drawn_change *drawn, znear_change *change) {
    znear_regions *regions = &change->regions;
    size_t deleted = 0;
    for (size_t which = 0; which < regions->count; which++)
        for (size_t i = 0; i < model->size; i++)
            if (drawn->where.passes[i] && region_membership(model, regions, which, model->points[i].at) == EITHER_WAY)
                keep_first_regions(regions, which);
    for (size_t which = 0; which < regions->count; which++)
        for (size_t i = 0; i < model->size; i++)
            if (model->points[i].stored && drawn->where.passes[i] &&
                region_membership(model, regions, which, model->points[i].at) == SURELY_IN) {
                model->points[i] = (model_point){0};
                deleted++;
            }
    return deleted;
}

/* Draws a change and applies it to the model. Returns how many rows that applied. */
static size_t draw_change(history *history, size_t most_rows, drawn_change *drawn, znear_change *change,
                          uint8_t *fates) {
    static const znear_action actions[] = {ZNEAR_PUT,    ZNEAR_PUT,    ZNEAR_PUT,    ZNEAR_UPSERT, ZNEAR_UPSERT,
                                           ZNEAR_UPDATE, ZNEAR_UPDATE, ZNEAR_DELETE, ZNEAR_DELETE, ZNEAR_DELETE_WHERE};
    randomness *random = &history->random;
    *change =
        (znear_change){.action = history->drawn == 0 ? ZNEAR_PUT : actions[random_below(random, COUNT_OF(actions))]};
    drawn->newer = -1;
    drawn->array_count = 0;
    memset(drawn->has_field, 0, sizeof drawn->has_field);
    bool sweeps = change->action == ZNEAR_DELETE_WHERE;
    model_filter_draw(&drawn->where, &history->model, random, history->drawn == 0 || !one_in(random, sweeps ? 2 : 8));
    change->where = model_filter_source(&drawn->where);
    if (sweeps) {
        history_draw_regions(history, &drawn->regions, false);
        change->regions = drawn->regions.regions;
        change->regions.outside &= change->where.expression.size > 0 && one_in(random, 4);
        return delete_from_model(&history->model, drawn, change);
    }
    change->count = history->drawn == 0 ? most_rows : 1 + random_below(random, most_rows);
    draw_rows(history, drawn, change);
    return apply_to_model(&history->model, drawn, change, fates);
}

znear_status history_write(history *history, size_t rows) {
    enum { MOST_CHANGES = 3 };

    drawn_change drawn[MOST_CHANGES];
    znear_change changes[MOST_CHANGES];
    model before = model_copy(&history->model);
    uint8_t *wanted = calloc(MOST_CHANGES, rows), *fates = calloc(MOST_CHANGES, rows);
    size_t count = one_in(&history->random, 4) ? MOST_CHANGES : 1, total_rows = 0, applied = 0;
    for (size_t i = 0; i < count; total_rows += changes[i++].count)
        applied += draw_change(history, rows, &drawn[i], &changes[i], wanted + total_rows);

    znear_outcome outcome = {.fates = fates};
    znear_status status = history->write(history->index, &(znear_batch){changes, count}, &outcome);
    if (status == ZNEAR_OK) {
        expect(outcome.applied == applied, "%zu rows were applied, not %zu", outcome.applied, applied);
        expect(memcmp(fates, wanted, total_rows) == 0, "rows met other fates");
    } else {
        memcpy(history->model.points, before.points, before.size * sizeof *before.points);
    }
    for (size_t i = 0; i < count; i++) {
        while (drawn[i].array_count > 0) free(drawn[i].arrays[--drawn[i].array_count]);
        free(drawn[i].where.passes);
    }
    free(before.points);
    free(wanted);
    free(fates);
    return status;
}
