/* Each separator is tried on the first rows. The best gives a header that names the coordinates, rows of equal width,
 * and cells that are numbers. */
#include "input/formats/delimited_layout.h"

#include "base/column_names.h"
#include "input/numeral.h"

enum { SAMPLE_ROWS = 64, SAMPLE_BYTES = 1 << 20, HEADER_SCORE = 1000 };

static bool is_number(const input_table *table, const cell *cell) {
    char room[NUMERAL_ROOM];
    return read_double(plain_numeral(trimmed(cell->text), table->options.decimal, room), &(double){0});
}

static size_t count_numbers(const input_table *table, const splitter *row) {
    size_t numbers = 0;
    for (size_t i = 0; i < row->used; i++) numbers += is_number(table, &row->cells[i]);
    return numbers;
}

/* The column that an option names by its number, from 1. */
static size_t numbered_column(const char *given) {
    uint64_t number;
    return given != NULL && read_id((text){given, strcspn(given, ",")}, &number) ? number - 1 : NO_COLUMN;
}

static bool names_coordinates(const input_table *table, const splitter *row) {
    const char *given = table->options.coords;
    char *first_given = given != NULL ? copy_text(trimmed((text){given, strcspn(given, ",")})) : NULL;
    bool latitude = false, longitude = false, axis = false;
    for (size_t i = 0; i < row->used; i++) {
        text name = trimmed(row->cells[i].text);
        latitude |= is_latitude_name(name);
        longitude |= is_longitude_name(name);
        axis |= name_is(name, "x") || numbered_axis(name) == 0 ||
                (given != NULL && numbered_column(given) == NO_COLUMN && name_is(name, first_given));
    }
    free(first_given);
    return axis || (latitude && longitude);
}

bool looks_like_header(const input_table *table, const splitter *row) {
    size_t coordinate = numbered_column(table->options.coords), id = numbered_column(table->options.id);
    if (coordinate < row->used) return !is_number(table, &row->cells[coordinate]);
    for (size_t i = 0; i < row->used; i++)
        if (i != id && row->cells[i].text.size > 0 && !is_number(table, &row->cells[i])) return true;
    return false;
}

typedef struct layout_candidate {
    layout layout;
    size_t score, last_width;
    size_t width_to_match; /* a sentence may have an x in it, so such a header counts only if the next row is as wide */
    bool seen_numbers;     /* a row of only numbers was seen, so no header can follow */
} layout_candidate;

static void score_row(const input_table *table, const splitter *row, layout_candidate *candidate) {
    bool unproven = candidate->width_to_match != 0;
    if (unproven && !row->is_comment) {
        if (row->used != candidate->width_to_match) candidate->layout.header_line = 0;
        candidate->width_to_match = 0;
        unproven = false;
    }
    size_t numbers = count_numbers(table, row);
    if ((candidate->layout.header_line == 0 || unproven) && !candidate->seen_numbers && names_coordinates(table, row) &&
        numbers < 2) {
        candidate->layout.header_line = row->line;
        candidate->width_to_match = row->is_comment || row->separator == ' ' ? row->used : 0;
    }
    if (row->is_comment) return;
    candidate->seen_numbers |= numbers == row->used && numbers > 1;
    if (row->count > 1 && (candidate->last_width <= 1 || row->count == candidate->last_width))
        candidate->score += 1 + (numbers > 0) + (numbers == row->used);
    candidate->last_width = row->count;
}

static layout_candidate try_separator(input_table *table, char separator) {
    input_source *source = &table->source;
    size_t start = source->at, lines = source->lines;
    layout_candidate candidate = {.layout.separator = separator};
    splitter row;
    splitter_start(&row, source, table->cells, separator);
    for (size_t count = 0; count < SAMPLE_ROWS && source->at - start < SAMPLE_BYTES; count += !row.is_comment) {
        read_result result = splitter_read(&row);
        if (result == READ_END || result == READ_ERROR) break;
        /* Text in another encoding still shows the layout, and is then reported where it is. */
        if (result == READ_ROW || strcmp(row.problem, NOT_UTF8) == 0) score_row(table, &row, &candidate);
    }
    splitter_release(&row);
    source->at = start;
    source->lines = lines;
    candidate.score += candidate.layout.header_line != 0 ? HEADER_SCORE : 0;
    return candidate;
}

layout find_layout(input_table *table) {
    /* A tie goes to the earlier, since names and numbers hold commas and spaces far more often than the others. */
    char separators[] = "\t;|, ";
    input_source *source = &table->source;
    text start = source_peek(source, 6), line;
    if (start.size >= 6 && name_is((text){start.bytes, 4}, "sep=") && strchr(separators, start.bytes[4]) != NULL &&
        start.bytes[4] != '\0' && (start.bytes[5] == '\r' || start.bytes[5] == '\n')) {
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
