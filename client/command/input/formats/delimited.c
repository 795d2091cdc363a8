/* Text tables: CSV, TSV, and columns with spaces between them. */
#include "base/values.h"
#include "input/formats/delimited_layout.h"

typedef struct delimited_reader {
    splitter splitter;
    size_t least_cells; /* a row may lack the unnamed columns at the end */
    bool holds_row;     /* the first row was read, turned out to be no header, and is yet to be returned */
    bool counted;       /* each run of rows follows a line with their number, as in a scanner's .pts */
    uint64_t rows_due;
} delimited_reader;

/* Takes off the apostrophe that guards a cell against being run as a formula. */
static void strip_formula_guard(cell *cell) {
    if (cell->text.size > 0 && cell->text.bytes[0] == '\'' && looks_like_formula(cell->text))
        *cell = (struct cell){CELL_TEXT, .text = {cell->text.bytes + 1, cell->text.size - 1}};
}

static read_result read_past_comments(splitter *splitter) {
    read_result result;
    do result = splitter_read(splitter);
    while (result != READ_END && splitter->is_comment);
    return result;
}

static bool is_count(const splitter *row, uint64_t *count) {
    return row->count == 1 && read_id(row->cells[0].text, count);
}

static bool report_problem(input_table *table, const splitter *row) {
    table->place = row->line;
    return row_error(table, row->problem_column, "%s", row->problem);
}

static read_result read_row(input_table *table) {
    delimited_reader *self = table->reader;
    splitter *row = &self->splitter;
    read_result result = self->holds_row ? READ_ROW : read_past_comments(row);
    self->holds_row = false;
    while (self->counted && self->rows_due == 0 && result == READ_ROW && is_count(row, &self->rows_due))
        result = read_past_comments(row);
    table->place = row->line;
    if (self->counted && (result == READ_END) != (self->rows_due == 0)) {
        row_error(table, NO_COLUMN, "the file has %s rows than the count above them says",
                  result == READ_END ? "fewer" : "more");
        return READ_ERROR;
    }
    if (result == READ_END) return result;
    self->rows_due -= self->counted;
    if (result != READ_ROW) {
        report_problem(table, row);
        return result;
    }
    if (row->count < self->least_cells || row->used > table->column_count) {
        row_error(table, NO_COLUMN, "this row has %zu cell%s, but the %s has %zu", row->count, plural(row->count),
                  table->headless ? "first" : "header", self->least_cells);
        return READ_BAD_ROW;
    }
    for (size_t i = 0; i < row->count; i++) strip_formula_guard(&row->cells[i]);
    for (size_t i = row->count; i < table->column_count; i++) row->cells[i] = (cell){CELL_ABSENT};
    return READ_ROW;
}

static void take_header(input_table *table, splitter *row) {
    table->bare_header = row->cells[0].kind != CELL_QUOTED;
    for (size_t i = 0; i < row->count; i++) {
        strip_formula_guard(&row->cells[i]);
        table_add_column(table, table->bare_header ? row->cells[i].text : trimmed(row->cells[i].text),
                         ZNEAR_CLIENT_NULL);
    }
    row->knows_comments = false;
}

static void take_first_row(input_table *table, delimited_reader *self) {
    splitter *row = &self->splitter;
    table->headless = self->holds_row = true;
    table->is_point_cloud = table_has_extension(table, ".xyz") || (self->counted && table_has_extension(table, ".pts"));
    for (size_t i = 0; i < row->used; i++) table_add_column(table, znear_client_text_of(""), ZNEAR_CLIENT_NULL);
    table->may_have_header = row->used > 1;
    for (uint64_t i = 0, number; i < row->used; i++)
        table->may_have_header &= read_id(row->cells[i].text, &number) && number == i;
    /* Only a column of text can start with a #. */
    row->knows_comments = table->options.id == NULL && table->options.coords == NULL;
}

static read_result read_to_header(input_table *table, splitter *row, size_t header_line) {
    read_result result;
    while ((result = splitter_read(row)) != READ_END && row->line < header_line) table->title_rows++;
    return result;
}

/* Reads the first row of data. A lone integer before it is a row count only if wider rows follow. */
static read_result read_to_first_row(input_table *table, delimited_reader *self) {
    splitter *row = &self->splitter;
    input_source *source = &table->source;
    source->keeps_all = true;
    size_t start = source->at, lines = source->lines;
    read_result result = read_past_comments(row);
    if (result == READ_ROW && row->separator != ',' && is_count(row, &self->rows_due)) {
        self->counted = read_past_comments(row) == READ_ROW && row->used > 1;
        if (!self->counted) {
            source->at = start;
            source->lines = lines;
            result = read_past_comments(row);
        }
    }
    source->keeps_all = false;
    return result;
}

static void release(void *reader) {
    splitter_release(&((delimited_reader *)reader)->splitter);
}

bool delimited_open(input_table *table) {
    layout layout = find_layout(table);
    delimited_reader *self = table->reader = allocate(1, sizeof *self);
    splitter *row = &self->splitter;
    table->read = read_row;
    table->release = release;
    table->separator = layout.separator;
    splitter_start(row, &table->source, table->cells, layout.separator);
    read_result result =
        layout.header_line != 0 ? read_to_header(table, row, layout.header_line) : read_to_first_row(table, self);
    if (result == READ_END) return file_error(table, "it has no rows");
    if (result != READ_ROW) return report_problem(table, row);
    table->place = row->line;
    self->least_cells = row->used;
    if (layout.header_line != 0 || looks_like_header(table, row))
        take_header(table, row);
    else
        take_first_row(table, self);
    return true;
}
