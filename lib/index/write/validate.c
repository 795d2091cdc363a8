#include "index/write/validate.h"

#include <inttypes.h>

#include "index/read/search.h"
#include "index/write/conditions.h"
#include "index/zones/write.h"

static const int64_t LONGEST_TTL = INT64_C(1) << 52;

static znear_status validate_value(const znear_column *column, size_t row) {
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

static znear_status validate_column(const znear_column *column, size_t count, size_t first) {
    TRY(field_name_check(column->name));
    bool has_values = column->type == ZNEAR_NULL || (column->type == ZNEAR_INT && column->ints != NULL) ||
                      (column->type == ZNEAR_DOUBLE && column->doubles != NULL) ||
                      (column->type == ZNEAR_TEXT && column->texts != NULL);
    if (!has_values && count > 0)
        return FAIL(ZNEAR_EINVAL, "field '%.*s' lacks the values that its type names", TEXT_ARGS(column->name));
    for (size_t row = 0; row < count; row++) {
        znear_status status = column_has(column, row) ? validate_value(column, row) : ZNEAR_OK;
        if (status != ZNEAR_OK) {
            locate_error("row", first + row);
            return status;
        }
    }
    return ZNEAR_OK;
}

static znear_status validate_columns(const znear_change *change, size_t first) {
    if (change->column_count > ZNEAR_MAX_FIELDS)
        return FAIL(ZNEAR_ELIMIT, "an index has at most %d fields", ZNEAR_MAX_FIELDS);
    bool has_newer = change->if_newer.size == 0;
    for (size_t i = 0; i < change->column_count; i++) {
        const znear_column *column = &change->columns[i];
        TRY(validate_column(column, change->count, first));
        for (size_t earlier = 0; earlier < i; earlier++)
            if (text_equal(change->columns[earlier].name, column->name))
                return FAIL(ZNEAR_EINVAL, "field '%.*s' is given twice", TEXT_ARGS(column->name));
        has_newer |= column->type != ZNEAR_NULL && text_equal(column->name, change->if_newer);
    }
    return has_newer ? ZNEAR_OK
                     : FAIL(ZNEAR_EINVAL, "the condition compares field '%.*s', which the rows do not have",
                            TEXT_ARGS(change->if_newer));
}

static znear_status validate_expiry(const znear_change *change, size_t first) {
    if (change->ttl_ms < 0 || change->ttl_ms > LONGEST_TTL)
        return FAIL(ZNEAR_EINVAL, "the time to live must be 1 to 2^52 ms, not %" PRId64, change->ttl_ms);
    if (change->ttl_ms != 0 && change->expires_at != NULL)
        return FAIL(ZNEAR_EINVAL, "give a time to live or expiry times, not both");
    for (size_t row = 0; change->expires_at != NULL && row < change->count; row++)
        if (change->expires_at[row] < 0) return FAIL(ZNEAR_EINVAL, "row %zu: the expiry is before 1970", first + row);
    return ZNEAR_OK;
}

/* A member that the action would ignore is a mistake, and may be a costly one. */
static znear_status validate_options(const znear_change *change, bool is_zone_set) {
    if (change->action > ZNEAR_UPSERT) return FAIL(ZNEAR_EINVAL, "there is no action %d", (int)change->action);
    bool deletes = znear_action_deletes(change->action);
    if (deletes && (change->points != NULL || change->column_count > 0 || change_sets_expiry(change)))
        return FAIL(ZNEAR_EINVAL, "a delete takes no points, fields or expiry");
    if (change->action == ZNEAR_UPSERT && change->count > 0 && change->points == NULL && !is_zone_set)
        return FAIL(ZNEAR_EINVAL, "an upsert needs a point for each row, in case it is missing");
    if (change->if_absent && (change->action != ZNEAR_PUT || change->where.expression.size > 0))
        return FAIL(ZNEAR_EINVAL, "only a put with no filter can ask that its point be absent");
    if (change->if_at != NULL && (change->action != ZNEAR_UPDATE || is_zone_set))
        return FAIL(ZNEAR_EINVAL, "only an update of points can ask that they be at a position");
    if (change->action == ZNEAR_DELETE_WHERE && (change->count > 0 || change->ids.numbers || change->ids.texts))
        return FAIL(ZNEAR_EINVAL, "a delete by region or filter takes no ids");
    if (is_zone_set) return ZNEAR_OK;
    if (change->row_regions != NULL || (change->action != ZNEAR_DELETE_WHERE && change_has_regions(change)))
        return FAIL(ZNEAR_EINVAL, "only a delete by region takes regions; this is an index of points, not a zone set");
    if (change->regions.eps != 0) return FAIL(ZNEAR_EINVAL, "a delete is exact, and takes no eps");
    return ZNEAR_OK;
}

znear_status validate_rows(const znear_view *view, const znear_batch *batch) {
    size_t first = 0;
    for (const znear_change *change = batch->changes; change != batch->changes + batch->count; change++) {
        TRY(validate_options(change, view_is_zone_set(view)));
        size_t rows = change_rows(change);
        if (change->action == ZNEAR_DELETE_WHERE) TRY(regions_check(view_space(view), &change->regions));
        if (!change_lacks_ids(change) || view_schema(view)->text_ids)
            TRY(ids_check(view_schema(view), change->ids, rows, first));
        if (UNLIKELY(view_is_zone_set(view)))
            TRY(zones_validate(view_space(view), change, first));
        else if ((change->action == ZNEAR_PUT || change->points != NULL) &&
                 (rows != 1 || !space_plainly_takes(view_space(view), change->points)))
            TRY(space_check_points(view_space(view), change->points, rows, "row", first));
        if (UNLIKELY(change->if_at != NULL))
            TRY(space_check_points(view_space(view), change->if_at, rows, "if_at of row", first));
        TRY(validate_columns(change, first));
        TRY(validate_expiry(change, first));
        first += rows;
    }
    return ZNEAR_OK;
}

znear_status validate_expiry_units(const znear_view *view, const znear_batch *batch) {
    const int64_t earliest = 100000000000; /* As milliseconds that is 1973, and as seconds the year 5138. */
    size_t first = 0;
    for (const znear_change *change = batch->changes; change != batch->changes + batch->count; change++) {
        for (size_t row = 0; change->expires_at != NULL && row < change->count; row++) {
            int64_t time = change->expires_at[row];
            if (time == 0 || time >= earliest) continue;
            if (store_time(view->store, batch->now) < earliest) return ZNEAR_OK; /* Its clock has another origin. */
            return FAIL(ZNEAR_EINVAL,
                        "row %zu: an expiry is in milliseconds since 1970, and %" PRId64
                        " is before 1973; if it is in seconds, multiply it by 1000",
                        first + row, time);
        }
        first += change_rows(change);
    }
    return ZNEAR_OK;
}

/* `row_statuses` is NULL if every row counts. */
static bool row_counts(const uint8_t *row_statuses, size_t row) {
    return row_statuses == NULL || row_statuses[row] == ZNEAR_APPLIED;
}

static bool has_any_value(const znear_column *column, size_t count, const uint8_t *row_statuses) {
    for (size_t row = 0; row < count; row++)
        if (column_has(column, row) && row_counts(row_statuses, row)) return true;
    return false;
}

static bool has_any_expiry(const znear_change *change, const uint8_t *row_statuses) {
    for (size_t row = 0; change_sets_expiry(change) && row < change->count; row++)
        if ((change->ttl_ms != 0 || change->expires_at[row] != 0) && row_counts(row_statuses, row)) return true;
    return false;
}

znear_status validate_fields(const field_list *fields, const znear_batch *batch, const uint8_t *row_statuses,
                             field_draft *draft) {
    field_draft_init(draft, fields);
    for (const znear_change *change = batch->changes; change != batch->changes + batch->count; change++) {
        for (size_t i = 0; i < change->column_count; i++) {
            const znear_column *column = &change->columns[i];
            if (has_any_value(column, change->count, row_statuses))
                TRY(field_draft_widen(draft, (znear_field){column->name, column->type}));
        }
        if (!draft->expiring && has_any_expiry(change, row_statuses)) draft->expiring = draft->changed = true;
        if (row_statuses != NULL) row_statuses += change_rows(change);
    }
    return ZNEAR_OK;
}

typedef struct widened_field {
    const znear_view *view;
    const char *name;
    int column;
} widened_field;

static znear_status refuse_wide_int(void *context, point_ref point, cell id) {
    (void)id;
    const widened_field *field = context;
    cell held = ref_value(view_values(field->view, point), field->column).cell;
    if (fits_double(held)) return ZNEAR_OK;
    return FAIL(ZNEAR_EINVAL, "field '%s' cannot widen from int to double: it holds %" PRId64, field->name, held);
}

static znear_status validate_wider_field(const znear_view *view, int column, int64_t now) {
    const int64_t exact = INT64_C(1) << 53;
    term beyond = {TERM_BETWEEN, column, ZNEAR_INT, .negated = true, .low = -exact, .high = exact};
    search search;
    widened_field field = {view, view->fields->fields[column].name.bytes, column};
    search_begin_raw(&search, view);
    znear_status status = terms_push(&search.filter, &beyond);
    if (status == ZNEAR_OK && view->fields->expiring) status = filter_require_unexpired(&search.filter, now);
    if (status == ZNEAR_OK) status = search_visit(&search, &(region){0}, (match_visitor){refuse_wide_int, &field});
    search_end(&search);
    return status;
}

znear_status widen_fields(const znear_view *view, const field_draft *draft, int64_t now, field_list **out) {
    assert(draft->count >= view->fields->count); /* A write removes no field. */
    for (int column = 0; column < view->fields->count; column++)
        if (view->store->had_wide_int[column] && draft->fields[column].type != field_type(view->fields, column))
            TRY(validate_wider_field(view, column, now));
    return field_list_new(draft, out);
}

static znear_status validate_ints(const field_list *fields, const znear_column *column, size_t count, size_t first) {
    int found = column->type == ZNEAR_INT ? field_find(fields, column->name) : NO_COLUMN;
    if (found == NO_COLUMN || field_type(fields, found) != ZNEAR_DOUBLE) return ZNEAR_OK;
    for (size_t row = 0; row < count; row++)
        if (column_has(column, row) && !fits_double(column->ints[row]))
            return FAIL(ZNEAR_EINVAL, "row %zu: field '%.*s' is double, which cannot hold %" PRId64 " exactly",
                        first + row, TEXT_ARGS(column->name), column->ints[row]);
    return ZNEAR_OK;
}

static znear_status validate_conditions(const znear_view *view, const field_list *fields, const znear_batch *batch) {
    conditions conditions = {view_scope(view)};
    conditions.scope.fields = fields;
    znear_status status = ZNEAR_OK;
    for (size_t i = 0; i < batch->count && status == ZNEAR_OK; i++)
        status = conditions_bind(&conditions, &batch->changes[i].where);
    conditions_end(&conditions);
    return status;
}

static znear_status validate_new_ids(const znear_view *view, const znear_batch *batch) {
    uint64_t next_id = view->next_id;
    for (const znear_change *change = batch->changes; change != batch->changes + batch->count; change++) {
        if (!znear_action_inserts(change->action)) continue;
        if (change_lacks_ids(change)) {
            if (__builtin_add_overflow(next_id, change->count, &next_id))
                return FAIL(ZNEAR_ELIMIT, "no ids are left above those this index has held; give the rows their own");
        } else {
            for (size_t row = 0; row < change->count; row++) next_id = id_after(next_id, change->ids.numbers[row]);
        }
    }
    return ZNEAR_OK;
}

znear_status validate_against_fields(const znear_view *view, const field_list *fields, const znear_batch *batch) {
    size_t first = 0;
    bool needs_ids = false;
    for (const znear_change *change = batch->changes; change != batch->changes + batch->count; change++) {
        for (size_t i = 0; i < change->column_count; i++)
            TRY(validate_ints(fields, &change->columns[i], change->count, first));
        needs_ids |= change_lacks_ids(change) && change->count > 0;
        first += change_rows(change);
    }
    TRY(validate_conditions(view, fields, batch));
    return needs_ids ? validate_new_ids(view, batch) : ZNEAR_OK;
}
