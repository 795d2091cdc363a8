#include "index/admit.h"

#include <inttypes.h>

static const int64_t LONGEST_TTL = INT64_C(1) << 52;

static znear_status admit_value(const znear_column *column, size_t row) {
    if (column->type == ZNEAR_DOUBLE && !isfinite(column->doubles[row]))
        return FAIL(ZNEAR_EINVAL, "field '%.*s' is %g, not a finite number", TEXT_ARGS(column->name),
                    column->doubles[row]);
    if (column->type != ZNEAR_TEXT) return ZNEAR_OK;
    if (column->texts[row].size > ZNEAR_MAX_TEXT_BYTES)
        return FAIL(ZNEAR_ELIMIT, "field '%.*s' has %zu bytes; the limit is %d", TEXT_ARGS(column->name),
                    column->texts[row].size, ZNEAR_MAX_TEXT_BYTES);
    return text_is_utf8(column->texts[row]) ? ZNEAR_OK
                                            : FAIL(ZNEAR_EINVAL, "field '%.*s' is not UTF-8", TEXT_ARGS(column->name));
}

static znear_status admit_column(const znear_column *column, size_t count, size_t first) {
    TRY(field_name_check(column->name));
    bool has_values = column->type == ZNEAR_NULL || (column->type == ZNEAR_INT && column->ints != NULL) ||
                      (column->type == ZNEAR_DOUBLE && column->doubles != NULL) ||
                      (column->type == ZNEAR_TEXT && column->texts != NULL);
    if (!has_values && count > 0)
        return FAIL(ZNEAR_EINVAL, "field '%.*s' lacks the values that its type names", TEXT_ARGS(column->name));
    for (size_t row = 0; row < count; row++) {
        znear_status status = column_has(column, row) ? admit_value(column, row) : ZNEAR_OK;
        if (status != ZNEAR_OK) return locate_error("row", first + row), status;
    }
    return ZNEAR_OK;
}

static znear_status admit_columns(const znear_change *change, size_t first) {
    if (change->column_count > ZNEAR_MAX_FIELDS)
        return FAIL(ZNEAR_ELIMIT, "an index has at most %d fields", ZNEAR_MAX_FIELDS);
    bool has_newer = change->if_newer.size == 0;
    for (size_t i = 0; i < change->column_count; i++) {
        const znear_column *column = &change->columns[i];
        TRY(admit_column(column, change->count, first));
        for (size_t earlier = 0; earlier < i; earlier++)
            if (text_equal(change->columns[earlier].name, column->name))
                return FAIL(ZNEAR_EINVAL, "field '%.*s' is given twice", TEXT_ARGS(column->name));
        has_newer |= column->type != ZNEAR_NULL && text_equal(column->name, change->if_newer);
    }
    return has_newer ? ZNEAR_OK
                     : FAIL(ZNEAR_EINVAL, "the condition compares field '%.*s', which the rows do not have",
                            TEXT_ARGS(change->if_newer));
}

static znear_status admit_expiry(const znear_change *change, size_t first) {
    if (change->ttl_ms < 0 || change->ttl_ms > LONGEST_TTL)
        return FAIL(ZNEAR_EINVAL, "the time to live must be 1 to 2^52 ms, not %" PRId64, change->ttl_ms);
    if (change->ttl_ms != 0 && change->expires_at != NULL)
        return FAIL(ZNEAR_EINVAL, "give a time to live or expiry times, not both");
    for (size_t row = 0; change->expires_at != NULL && row < change->count; row++)
        if (change->expires_at[row] < 0) return FAIL(ZNEAR_EINVAL, "row %zu: the expiry is before 1970", first + row);
    return ZNEAR_OK;
}

/* A member that the action would ignore is a mistake, and may be a costly one. */
static znear_status admit_options(const znear_change *change) {
    if (change->action > ZNEAR_DELETE_WHERE) return FAIL(ZNEAR_EINVAL, "there is no action %d", (int)change->action);
    bool deletes = change->action == ZNEAR_DELETE || change->action == ZNEAR_DELETE_WHERE;
    if (deletes && (change->points != NULL || change->column_count > 0 || change_sets_expiry(change)))
        return FAIL(ZNEAR_EINVAL, "a delete takes no points, fields or expiry");
    if (change->if_absent && (change->action != ZNEAR_PUT || change->where.expression.size > 0))
        return FAIL(ZNEAR_EINVAL, "only a put with no filter can ask that its point be absent");
    if (change->action == ZNEAR_DELETE_WHERE && (change->count > 0 || change->ids.numbers || change->ids.texts))
        return FAIL(ZNEAR_EINVAL, "a delete by region or filter takes no ids");
    if (change->action != ZNEAR_DELETE_WHERE && (change->regions.shape != ZNEAR_EVERYWHERE || change->regions.outside))
        return FAIL(ZNEAR_EINVAL, "only a delete by region takes regions");
    if (change->regions.eps != 0) return FAIL(ZNEAR_EINVAL, "a delete is exact, and takes no eps");
    return ZNEAR_OK;
}

znear_status admit_rows(const znear_view *view, const znear_batch *batch) {
    size_t first = 0;
    for (const znear_change *change = batch->changes; change != batch->changes + batch->count; change++) {
        TRY(admit_options(change));
        size_t rows = change_rows(change);
        if (change->action == ZNEAR_DELETE_WHERE) TRY(regions_check(view_space(view), &change->regions));
        if (!change_lacks_ids(change) || view_schema(view)->text_ids)
            TRY(ids_check(view_schema(view), change->ids, rows, first));
        if ((change->action == ZNEAR_PUT || change->points != NULL) &&
            (rows != 1 || !space_plainly_takes(view_space(view), change->points)))
            TRY(space_check_points(view_space(view), change->points, rows, "row", first));
        TRY(admit_columns(change, first));
        TRY(admit_expiry(change, first));
        first += rows;
    }
    return ZNEAR_OK;
}

static bool has_any_value(const znear_column *column, size_t count) {
    for (size_t row = 0; row < count; row++)
        if (column_has(column, row)) return true;
    return false;
}

static bool has_any_expiry(const znear_change *change) {
    for (size_t row = 0; change->expires_at != NULL && row < change->count; row++)
        if (change->expires_at[row] != 0) return true;
    return change->ttl_ms != 0;
}

/* A schema that is copied when first changed. */
typedef struct draft {
    const schema *now;
    schema *wider;
} draft;

static znear_status open_draft(draft *draft) {
    const schema *current = draft->now;
    draft->now = draft->wider;
    return current == draft->wider ? ZNEAR_OK : schema_copy(draft->wider, current);
}

static znear_status draft_column(draft *draft, const znear_column *column, size_t count) {
    int found = schema_find(draft->now, column->name);
    znear_type type = found == NO_COLUMN ? ZNEAR_NULL : schema_type(draft->now, found);
    if (type == column->type || (type == ZNEAR_DOUBLE && column->type == ZNEAR_INT) || !has_any_value(column, count))
        return ZNEAR_OK;
    if (type != ZNEAR_NULL && !(type == ZNEAR_INT && column->type == ZNEAR_DOUBLE))
        return FAIL(ZNEAR_EINVAL, "field '%.*s' is %s, and cannot take %s values", TEXT_ARGS(column->name),
                    type_name(type), type_name(column->type));
    TRY(open_draft(draft));
    if (type == ZNEAR_NULL) return schema_add_field(draft->wider, (znear_field){column->name, column->type, false});
    ASSUME(draft->wider->fields != NULL);
    draft->wider->fields[found].type = ZNEAR_DOUBLE;
    return ZNEAR_OK;
}

znear_status admit_schema(const schema *current, const znear_batch *batch, schema *wider, bool *widens) {
    draft draft = {current, wider};
    wider->fields = NULL, wider->field_count = 0;
    for (const znear_change *change = batch->changes; change != batch->changes + batch->count; change++) {
        for (size_t i = 0; i < change->column_count; i++) TRY(draft_column(&draft, &change->columns[i], change->count));
        if (draft.now->expiring || !has_any_expiry(change)) continue;
        TRY(open_draft(&draft));
        schema_add_expiry(wider);
    }
    *widens = draft.now == wider;
    return ZNEAR_OK;
}

static znear_status admit_ints(const schema *schema, const znear_column *column, size_t count, size_t first) {
    int found = column->type == ZNEAR_INT ? schema_find(schema, column->name) : NO_COLUMN;
    if (found == NO_COLUMN || schema_type(schema, found) != ZNEAR_DOUBLE) return ZNEAR_OK;
    for (size_t row = 0; row < count; row++)
        if (column_has(column, row) && !fits_double(column->ints[row]))
            return FAIL(ZNEAR_EINVAL, "row %zu: field '%.*s' is double, which cannot hold %" PRId64 " exactly",
                        first + row, TEXT_ARGS(column->name), column->ints[row]);
    return ZNEAR_OK;
}

static znear_status admit_filter(const znear_view *view, const schema *schema, const znear_filter *where) {
    filter filter;
    znear_status status = filter_compile(&filter, schema, view_space(view)->kernels, where);
    filter_destroy(&filter);
    return status;
}

static znear_status admit_new_ids(const znear_view *view, const znear_batch *batch) {
    uint64_t next_id = view->next_id;
    for (const znear_change *change = batch->changes; change != batch->changes + batch->count; change++) {
        if (change->action != ZNEAR_PUT) continue;
        if (change_lacks_ids(change)) {
            if (__builtin_add_overflow(next_id, change->count, &next_id))
                return FAIL(ZNEAR_ELIMIT, "no ids are left above those this index has held; give the rows their own");
        } else {
            for (size_t row = 0; row < change->count; row++) next_id = id_after(next_id, change->ids.numbers[row]);
        }
    }
    return ZNEAR_OK;
}

znear_status admit_under(const znear_view *view, const schema *schema, const znear_batch *batch) {
    size_t first = 0;
    bool needs_ids = false;
    for (const znear_change *change = batch->changes; change != batch->changes + batch->count; change++) {
        for (size_t i = 0; i < change->column_count; i++)
            TRY(admit_ints(schema, &change->columns[i], change->count, first));
        if (change->where.expression.size > 0) TRY(admit_filter(view, schema, &change->where));
        needs_ids |= change_lacks_ids(change) && change->count > 0;
        first += change_rows(change);
    }
    return needs_ids ? admit_new_ids(view, batch) : ZNEAR_OK;
}
