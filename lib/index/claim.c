/* Turns a claim into an update by id, which is then written, and logged, like any other. */
#include "index/read/results.h"
#include "index/write/validate.h"

/* Hands out the parts of one allocation. */
static void *take(char **room, size_t bytes) {
    void *part = *room;
    *room += round_up(bytes, sizeof(cell));
    return part;
}

static znear_text copy_text(char **room, znear_text text) {
    char *bytes = take(room, text.size);
    if (text.size > 0) memcpy(bytes, text.bytes, text.size);
    return (znear_text){bytes, text.size};
}

static size_t bytes_to_resolve(const znear_claim_request *claim, const znear_results *matches) {
    enum { PADDING = 4 * sizeof(cell) };

    size_t bytes = (matches->column_count + 2 * claim->column_count) * sizeof(znear_column);
    for (size_t i = 0; i < claim->column_count; i++) {
        const znear_column *each = &claim->columns[i];
        bytes += matches->count * sizeof(znear_text) + each->name.size + PADDING;
        if (each->type == ZNEAR_TEXT && column_has(each, 0)) bytes += each->texts[0].size;
    }
    return bytes + matches->count * (sizeof(int64_t) + 1) + PADDING;
}

static void *repeat(char **room, const void *value, size_t size, size_t rows) {
    char *values = take(room, rows * size);
    for (size_t row = 0; row < rows; row++) memcpy(values + row * size, value, size);
    return values;
}

/* A column of one row as one of many, with nothing borrowed. */
static znear_column spread_column(char **room, const znear_column *given, size_t rows) {
    znear_column column = {copy_text(room, given->name), column_has(given, 0) ? given->type : ZNEAR_NULL};
    if (column.type == ZNEAR_INT) column.ints = repeat(room, given->ints, sizeof(int64_t), rows);
    if (column.type == ZNEAR_DOUBLE) column.doubles = repeat(room, given->doubles, sizeof(double), rows);
    if (column.type == ZNEAR_TEXT) {
        znear_text text = copy_text(room, given->texts[0]);
        column.texts = repeat(room, &text, sizeof text, rows);
    }
    return column;
}

/* Makes a column of the answer what the update will leave in its field. */
static void overwrite(char **room, znear_column *shown, const znear_column *set, const uint8_t *all_absent,
                      size_t rows) {
    if (set->type == ZNEAR_NULL)
        shown->absent = all_absent;
    else if (set->type == ZNEAR_INT && shown->type == ZNEAR_DOUBLE)
        *shown = (znear_column){shown->name, ZNEAR_DOUBLE,
                                .doubles = repeat(room, &(double){(double)set->ints[0]}, sizeof(double), rows)};
    else
        *shown = *set;
}

static void show_columns(char **room, const znear_change *update, bool all_fields, znear_results *matches) {
    const uint8_t *all_absent = repeat(room, &(uint8_t){1}, 1, update->count);
    znear_column *shown = take(room, (matches->column_count + update->column_count) * sizeof *shown);
    for (size_t i = 0; i < matches->column_count; i++) shown[i] = matches->columns[i];
    for (size_t column = 0; column < update->column_count; column++) {
        const znear_column *set = &update->columns[column];
        bool is_new = true;
        for (size_t i = 0; i < matches->column_count; i++) {
            if (!text_equal(shown[i].name, set->name)) continue;
            overwrite(room, &shown[i], set, all_absent, update->count);
            is_new = false;
        }
        if (is_new && all_fields && set->type != ZNEAR_NULL) shown[matches->column_count++] = *set;
    }
    matches->columns = shown;
}

znear_status znear_claim_resolve(const znear_claim_request *claim, int64_t now, znear_results *matches,
                                 znear_change *update) {
    size_t rows = matches->count;
    *update = (znear_change){ZNEAR_UPDATE, rows, {matches->ids, matches->text_ids}};
    if (rows == 0) return ZNEAR_OK;
    if (matches->memory == NULL) matches->memory = znear_calloc(1, sizeof *matches->memory);
    if (matches->memory == NULL) return FAIL_MEMORY();
    size_t converted = matches->column_count * rows * sizeof(double);
    TRY(buffer_reserve(&matches->memory->claimed, bytes_to_resolve(claim, matches) + converted, 1));
    char *room = matches->memory->claimed.data;

    znear_column *columns = take(&room, claim->column_count * sizeof *columns);
    for (size_t i = 0; i < claim->column_count; i++) columns[i] = spread_column(&room, &claim->columns[i], rows);
    update->columns = columns;
    update->column_count = claim->column_count;
    update->ttl_ms = claim->ttl_ms;
    show_columns(&room, update, claim->select.all_fields, matches);
    if (claim->ttl_ms == 0 && claim->expires_at == NULL) return ZNEAR_OK;

    int64_t expiry =
        claim->expires_at != NULL ? *claim->expires_at : (int64_t)((uint64_t)now + (uint64_t)claim->ttl_ms);
    const int64_t *times = repeat(&room, &expiry, sizeof expiry, rows);
    if (claim->expires_at != NULL) update->expires_at = times;
    if (claim->select.expiry) matches->expires_at = times;
    return ZNEAR_OK;
}

/* A wrong claim is refused even if nothing matches, so its values are checked on a row of their own. */
static znear_status check_values(const znear_view *view, const znear_claim_request *claim, int64_t now) {
    znear_ids number = {.numbers = &(uint64_t){0}}, text = {.texts = &(znear_text){"0", 1}};
    znear_change row = {ZNEAR_UPDATE,
                        1,
                        view_schema(view)->text_ids ? text : number,
                        .columns = claim->columns,
                        .column_count = claim->column_count,
                        .ttl_ms = claim->ttl_ms,
                        .expires_at = claim->expires_at};
    if (row.column_count == 0 && !change_sets_expiry(&row))
        return FAIL(ZNEAR_EINVAL, "a claim must set a field or an expiry");
    znear_field needed[ZNEAR_MAX_FIELDS];
    return znear_precheck(view, &(znear_batch){&row, 1, now}, needed, &(size_t){0});
}

znear_status znear_claim_plan(const znear_view *view, const znear_claim_request *claim, int64_t now,
                              znear_results *results, znear_change *update) {
    znear_query query = {.k = claim->k,
                         .capped = claim->capped,
                         .within = claim->within,
                         .where = claim->where,
                         .select = claim->select,
                         .watch = claim->watch,
                         .recall = 1,
                         .region = claim->region};
    TRY(check_values(view, claim, now));
    TRY(znear_nearest(view, &query, claim->point, 1, results));
    return znear_claim_resolve(claim, now, results, update);
}
