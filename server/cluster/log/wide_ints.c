#include "cluster/log/wide_ints.h"

#include <stdio.h>

enum { PAGE_ROWS = 4096 };

znear_field wide_ints_field(const znear_config *config, size_t slot, field_name_buffer name) {
    size_t size = sizeof(field_name_buffer);
    if ((size_t)snprintf(name, size, "%.*s_exact_int", TEXT_ARGS(config->fields[slot].name)) >= size)
        snprintf(name, size, "field_%zu_exact_int", slot);
    return (znear_field){znear_text_of(name), ZNEAR_INT};
}

/* The largest ints round to 2^63, which is no int, so they get the double below it. */
static int64_t round_to_double(int64_t value) {
    return (int64_t)MIN((double)value, 0x1p63 - 1024);
}

static bool move_in_page(catalog *catalog, znear_text index, const znear_results *rows, znear_text to, int64_t now,
                         error *error) {
    const znear_column *held = rows->columns;
    for (size_t row = 0; row < rows->count; row++) {
        if (held->absent != NULL && held->absent[row]) continue;
        int64_t rounded = round_to_double(held->ints[row]);
        if (rounded == held->ints[row]) continue;
        znear_column columns[] = {{held->name, ZNEAR_INT, &rounded}, {to, ZNEAR_INT, &held->ints[row]}};
        znear_ids id = {rows->ids != NULL ? rows->ids + row : NULL,
                        rows->text_ids != NULL ? rows->text_ids + row : NULL};
        znear_change update = {ZNEAR_UPDATE, 1, id, .columns = columns, .column_count = COUNT_OF(columns)};
        mutation write = {MUTATION_WRITE, index, .changes = &update, .change_count = 1};
        if (!catalog_apply(catalog, &write, now, znear_write, NULL, error)) return false;
    }
    return true;
}

bool wide_ints_move(catalog *catalog, znear_text index, znear_text from, znear_text to, int64_t now, error *error) {
    lease before = {0};
    znear_stream *stream = NULL;
    znear_results rows = {0};
    znear_range all = {.select = {.fields = &from, .field_count = 1}, .now = now};
    bool good = catalog_lease(catalog, index, LEASE_LONG, &before, error) &&
                check_status(znear_stream_range(before.view, &all, &stream), error);
    while (good && !rows.end)
        good = check_status(znear_stream_next(stream, PAGE_ROWS, &rows), error) &&
               move_in_page(catalog, index, &rows, to, now, error);
    znear_results_release(&rows);
    znear_stream_free(stream);
    lease_end(&before);
    if (good)
        log_at(LEVEL_WARNING, "field '%.*s' of '%.*s' is now double; the ints that this rounded are kept in '%.*s'",
               TEXT_ARGS(from), TEXT_ARGS(index), TEXT_ARGS(to));
    return good;
}
