/* Each separator is tried on the first rows. The best gives a header that names the coordinates, rows of equal width,
 * and cells that are numbers. */
#include "input/formats/delimited_layout.h"

#include "base/column_names.h"
#include "input/numeral.h"
#include "input/packed_point.h"

enum { SAMPLE_ROWS = 64, SAMPLE_BYTES = 1 << 20, HEADER_SCORE = 1000 };

static bool is_packed_point(const cell *cell) {
    return read_packed_point(cell->text, NULL, 0).packing != PACKING_NONE;
}

/* A whole point in one cell counts as a number. */
static bool is_number(const input_table *table, const cell *cell) {
    char room[NUMERAL_ROOM];
    return read_double(plain_numeral(trimmed(cell->text), table->options.decimal, room), &(double){0}) ||
           is_packed_point(cell);
}

static size_t count_numbers(const input_table *table, const splitter *row) {
    size_t numbers = 0;
    for (size_t i = 0; i < row->used; i++) numbers += is_number(table, &row->cells[i]);
    return numbers;
}

bool looks_like_comment(const input_table *table, const splitter *row) {
    return row->is_comment && !(row->has_tight_mark && may_have_text_column(table) && row->separator != ' ' &&
                                count_numbers(table, row) >= 2);
}

/* The first column that an option names by its number, or NO_COLUMN. */
static size_t numbered_column(const char *given) {
    size_t first, last;
    return given != NULL && read_column_range(trimmed((text){given, strcspn(given, ",")}), &first, &last) ? first
                                                                                                          : NO_COLUMN;
}

static bool names_coordinates(const input_table *table, const splitter *row) {
    const char *given = table->options.coords;
    char *first_given = given != NULL ? copy_text(trimmed((text){given, strcspn(given, ",")})) : NULL;
    text *names = allocate(row->used, sizeof *names);
    bool found = false;
    for (size_t i = 0; i < row->used; i++) {
        names[i] = trimmed(row->cells[i].text);
        found |= name_is(names[i], "x") || name_is(names[i], "wkt") || numbered_axis(names[i]) == 0 ||
                 (given != NULL && numbered_column(given) == NO_COLUMN && name_is(names[i], first_given));
    }
    found = found || find_name_pairs(names, row->used, &(name_pair){0}, 1) > 0;
    free(names);
    free(first_given);
    return found;
}

size_t count_leading_axes(const splitter *row) {
    size_t count = 0;
    for (; count < row->used; count++) {
        text name = row->cells[count].text;
        if (!is_axis_name(name) && !is_latitude_name(name) && !is_longitude_name(name)) break;
    }
    return count;
}

static bool is_name(const input_table *table, const cell *cell) {
    bool is_null = is_null_mark(cell->text);
    for (size_t i = 0; i < table->options.null_count; i++) is_null |= text_equals(cell->text, table->options.nulls[i]);
    return cell->text.size > 0 && !is_null && !is_number(table, cell);
}

/* Whether each column that --coords numbers has a name of its own here. A row without a point has none, or one word for
 * all of them. */
static bool names_numbered_columns(const input_table *table, const splitter *row) {
    const cell *previous = NULL;
    for (const char *at = table->options.coords; *at != '\0'; at += *at == ',') {
        text given = {at, strcspn(at, ",")};
        size_t first, last;
        at += given.size;
        if (!read_column_range(trimmed(given), &first, &last)) continue;
        for (size_t i = first; i <= last && i < row->count; previous = &row->cells[i++])
            if (!is_name(table, &row->cells[i]) ||
                (previous != NULL && previous != &row->cells[i] && text_equals(previous->text, row->cells[i].text)))
                return false;
    }
    return true;
}

bool looks_like_header(const input_table *table, const splitter *row) {
    size_t id = numbered_column(table->options.id);
    if (numbered_column(table->options.coords) < row->count)
        return names_numbered_columns(table, row) && (id >= row->count || !is_number(table, &row->cells[id]));
    for (size_t i = 0; i < row->used; i++)
        if (i != id && is_name(table, &row->cells[i])) return true;
    return false;
}

typedef struct layout_candidate {
    layout layout;
    size_t score, last_width;
    size_t width_to_match; /* a sentence may have an x in it, so such a header counts only if the next row is as wide */
    size_t leading_axes;   /* but a comment that starts like X Y Z counts in any case */
    bool seen_numbers;     /* a row with a point was seen, so no header can follow */
} layout_candidate;

static void prove_header(const splitter *row, layout_candidate *candidate) {
    size_t width = candidate->width_to_match;
    candidate->width_to_match = 0;
    if (row->used == width || row->count == width) return;
    if (candidate->leading_axes >= 2 && row->used >= candidate->leading_axes)
        candidate->layout.row_width = row->used;
    else
        candidate->layout.header_line = 0;
}

static void score_row(const input_table *table, const splitter *row, layout_candidate *candidate) {
    bool is_count = candidate->width_to_match > 1 && row->used == 1 && read_id(row->cells[0].text, &(uint64_t){0});
    if (is_count) return;
    if (candidate->width_to_match != 0 && !row->is_comment) prove_header(row, candidate);
    size_t numbers = count_numbers(table, row), coordinate = numbered_column(table->options.coords);
    if ((candidate->layout.header_line == 0 || candidate->width_to_match != 0) && !candidate->seen_numbers &&
        numbers < 2 && names_coordinates(table, row)) {
        candidate->layout.header_line = row->line;
        candidate->layout.is_comment = row->is_comment;
        candidate->width_to_match = row->is_comment || row->separator == ' ' ? row->used : 0;
        candidate->leading_axes = row->is_comment ? count_leading_axes(row) : 0;
    }
    if (looks_like_comment(table, row)) return;
    candidate->seen_numbers |=
        numbers > 1 && (numbers == row->used || (coordinate < row->used && is_number(table, &row->cells[coordinate])));
    for (size_t i = 0; i < row->used; i++) candidate->seen_numbers |= is_packed_point(&row->cells[i]);
    bool may_hold_point = row->count > 1 || is_packed_point(&row->cells[0]);
    if (may_hold_point && (candidate->last_width <= 1 || row->count == candidate->last_width))
        candidate->score += 1 + (numbers > 0) + (numbers == row->used);
    candidate->last_width = row->count;
}

static layout_candidate try_separator(input_table *table, char separator) {
    input_source *source = &table->source;
    size_t start = source->at, lines = source->lines;
    layout_candidate candidate = {.layout.separator = separator};
    splitter row;
    splitter_start(&row, table, separator);
    for (size_t count = 0; count < SAMPLE_ROWS && source->at - start < SAMPLE_BYTES;) {
        read_result result = splitter_read(&row);
        if (result == READ_END || result == READ_ERROR) break;
        /* Text in another encoding still shows the layout, and is then reported where it is. */
        if (result == READ_ROW || strcmp(row.problem, NOT_UTF8) == 0) score_row(table, &row, &candidate);
        count += !row.is_comment;
        row.width = candidate.last_width;
    }
    splitter_release(&row);
    source->at = start;
    source->lines = lines;
    candidate.score += candidate.layout.header_line != 0 ? HEADER_SCORE : 0;
    return candidate;
}

layout find_layout(input_table *table, char known_separator) {
    /* A tie goes to the earlier, since names and numbers hold commas and spaces far more often than the others. */
    char separators[] = "\t;|, ";
    input_source *source = &table->source;
    text start = source_peek(source, 6), line;
    if (known_separator != 0) {
        separators[0] = known_separator;
        separators[1] = '\0';
    } else if (start.size >= 6 && name_is((text){start.bytes, 4}, "sep=") &&
               strchr(separators, start.bytes[4]) != NULL && start.bytes[4] != '\0' &&
               (start.bytes[5] == '\r' || start.bytes[5] == '\n')) {
        separators[0] = start.bytes[4];
        separators[1] = '\0';
        source_line(source, &line);
    }
    source->keeps_all = true;
    layout_candidate best = try_separator(table, separators[0]);
    for (const char *separator = separators + 1; *separator != '\0'; separator++) {
        layout_candidate next = try_separator(table, *separator);
        if (next.score > best.score) best = next;
    }
    source->keeps_all = false;
    return best.layout;
}
