#include "input/spellings.h"

#include "input/seen_ids.h"
#include "input/staged_rows.h"

enum { DROP_PAGES_ROWS = 1 << 16 };

/* Moves *at past a row, and returns its cell of the field with this number. */
static cell unstage_field(const char **at, const file_scan *scan, size_t field, size_t *place) {
    double point[MAX_DIMENSION];
    staged_head head = unstage_point(at, point, scan->points.dimension);
    size_t keys = (size_t)head.has_id + head.has_expiry;
    cell found = {CELL_ABSENT};
    for (size_t i = 0; i < keys + head.field_count; i++) {
        cell each = unstage_cell(at);
        if (i == keys + field) found = each;
    }
    *place = head.place;
    return found;
}

bool find_second_spelling(const file_scan *scan, field_plan *plan) {
    seen_ids spellings = {0}, values = {0};
    const char *at = scan->staged.bytes;
    bool found = false;
    for (size_t row = 0, place, first; row < scan->rows && !found; row++) {
        if (row % DROP_PAGES_ROWS == 0) spool_drop_pages(&scan->staged);
        cell written = unstage_field(&at, scan, (size_t)(plan - scan->fields), &place);
        if (!cell_has_text(&written)) continue;
        char room[NUMERAL_ROOM];
        cell spelling = {CELL_TEXT, .text = plain_numeral(written.text, scan->table.options.decimal, room)};
        cell bits = {CELL_UINT};
        found = read_double(spelling.text, &bits.real) && seen_ids_add(&spellings, &spelling, place, &first) &&
                !seen_ids_add(&values, &bits, place, &plan->twin_place);
        if (found) sample_cell_keep(&plan->first_word, place, written.text);
    }
    seen_ids_release(&spellings);
    seen_ids_release(&values);
    return found;
}
