/* Text tables: CSV, TSV, and columns with spaces between them. */
#include "base/column_names.h"
#include "base/values.h"
#include "input/formats/delimited_layout.h"
#include "input/formats/readers.h"

typedef struct delimited_reader {
    splitter splitter;
    bool holds_row;      /* the first row was read, turned out to be no header, and is yet to be returned */
    bool counted;        /* each run of rows follows a line with their number, as in a scanner's .pts */
    bool may_be_counted; /* the next row is the first below a header in a comment, where CloudCompare puts the count */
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
    self->counted |= self->may_be_counted && result == READ_ROW && is_count(row, &(uint64_t){0});
    self->holds_row = self->may_be_counted = false;
    while (self->counted && self->rows_due == 0 && result == READ_ROW && is_count(row, &self->rows_due))
        result = read_past_comments(row);
    table->place = row->line;
    table->suspect_line = row->suspect_line;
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
    if (row->count < row->width || row->used > table->column_count) {
        row_error(table, NO_COLUMN, "this row has %zu cell%s, but the %s has %zu", row->count, plural(row->count),
                  table->headless ? "first" : "header", row->width);
        return READ_BAD_ROW;
    }
    for (size_t i = 0; i < row->count && !row->ignores_quotes; i++) strip_formula_guard(&row->cells[i]);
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

static void add_unnamed_columns(input_table *table, size_t width) {
    while (table->column_count < width) table_add_column(table, znear_client_text_of(""), ZNEAR_CLIENT_NULL);
}

/* Where names have spaces in them, there is no telling which words belong together. The coordinates come first. */
static void take_ragged_header(input_table *table, splitter *row, size_t width) {
    row->count = count_leading_axes(row);
    take_header(table, row);
    add_unnamed_columns(table, width);
    table->unnamed_columns = width - row->count;
    row->width = width;
}

/* Whether the cells from `first` on are 0, 1, 2, ..., as pandas names the columns of a matrix. */
static bool counts_up(const splitter *row, size_t first) {
    bool counts = row->used > first + 1;
    for (uint64_t i = first, number; i < row->used && counts; i++)
        counts = read_id(row->cells[i].text, &number) && number == i - first;
    return counts;
}

static bool is_matrix_header(const splitter *row) {
    return counts_up(row, 1) && (row->cells[0].text.size == 0 || name_is(row->cells[0].text, "id"));
}

/* Each row is an id and then a vector. */
static void take_labelled_matrix(input_table *table, splitter *row) {
    table->headless = true;
    table_add_column(table, znear_client_text_of("id"), ZNEAR_CLIENT_NULL);
    add_unnamed_columns(table, row->used);
    row->knows_comments = false;
}

static void take_first_row(input_table *table, delimited_reader *self) {
    splitter *row = &self->splitter;
    table->headless = self->holds_row = true;
    table->is_point_cloud = table_has_extension(table, ".xyz") || (self->counted && table_has_extension(table, ".pts"));
    /* Empty cells at the end are columns too, unless that would make them coordinates. */
    add_unnamed_columns(table, table->options.coords != NULL ? row->count : row->used);
    table->may_have_header = counts_up(row, 0) || (counts_up(row, 1) && !read_id(row->cells[0].text, &(uint64_t){0}));
    /* Only a column of text can start with a #. */
    row->knows_comments = !may_have_text_column(table);
}

static read_result read_to_header(input_table *table, splitter *row, size_t header_line) {
    read_result result;
    while ((result = splitter_read(row)) != READ_END && row->line < header_line) table->title_rows++;
    return result;
}

/* A place to come back to, while the source keeps all. */
typedef struct bookmark {
    size_t at, lines;
} bookmark;

static void go_back(input_source *source, bookmark mark) {
    source->at = mark.at;
    source->lines = mark.lines;
}

/* Reads the first row that is no comment. Where a column may be text, a line that starts with # but is as wide as that
 * row is a row itself: a header, or else one with the # in its first cell. A sentence is no such row. */
static read_result read_past_top_comments(input_table *table, splitter *row) {
    bookmark mark = {row->source->at, row->source->lines};
    read_result result;
    do result = splitter_read(row);
    while (result != READ_END && row->is_comment && (result != READ_ROW || looks_like_comment(table, row)));
    size_t width = row->count;
    if (result != READ_ROW || width == 1 || !may_have_text_column(table)) return result;
    go_back(row->source, mark);
    while ((result = splitter_read(row)) != READ_END && row->is_comment) {
        if (result == READ_ROW && row->count == width && (row->separator != ' ' || row->has_tight_mark)) break;
        mark = (bookmark){row->source->at, row->source->lines};
    }
    if (!row->is_comment || looks_like_header(table, row)) return result;
    go_back(row->source, mark);
    row->knows_comments = false;
    return splitter_read(row);
}

/* A row that starts with a number may as well be all coordinates, so then only --id says that it has a label. */
static bool is_word_and_vector(const input_table *table, const splitter *row, uint64_t dimension) {
    return row->used - 1 == dimension && (table->options.id != NULL || !read_double(row->cells[0].text, &(double){0}));
}

/* Reads the first row of data. Before it may come the number of rows, or as in word2vec's files that and the dimension,
 * which are taken for such only if the next row is as wide as they imply. */
static read_result read_to_first_row(input_table *table, delimited_reader *self, bool *is_word2vec) {
    splitter *row = &self->splitter;
    input_source *source = &table->source;
    source->keeps_all = true;
    bookmark start = {source->at, source->lines};
    read_result result = read_past_top_comments(table, row);
    uint64_t dimension = 0;
    bool is_shape = result == READ_ROW && row->separator == ' ' && row->count == 2 &&
                    read_id(row->cells[1].text, &dimension) && dimension > 1;
    if (result == READ_ROW && row->separator != ',' && (row->count == 1 || is_shape) &&
        read_id(row->cells[0].text, &self->rows_due)) {
        row->knows_comments = !is_shape;
        self->counted = read_past_comments(row) == READ_ROW && row->used > 1 &&
                        (!is_shape || is_word_and_vector(table, row, dimension));
        *is_word2vec = self->counted && is_shape;
        if (!self->counted) {
            go_back(source, start);
            row->knows_comments = true;
            result = read_past_top_comments(table, row);
        }
    }
    source->keeps_all = false;
    return result;
}

static void release(void *reader) {
    splitter_release(&((delimited_reader *)reader)->splitter);
}

bool delimited_open(input_table *table, char separator) {
    layout layout = find_layout(table, separator);
    delimited_reader *self = table->reader = allocate(1, sizeof *self);
    splitter *row = &self->splitter;
    table->read = read_row;
    table->release = release;
    table->separator = layout.separator;
    splitter_start(row, table, layout.separator);
    bool is_word2vec = false;
    read_result result = layout.header_line != 0 ? read_to_header(table, row, layout.header_line)
                                                 : read_to_first_row(table, self, &is_word2vec);
    if (result == READ_END) return file_error(table, "it has no rows");
    if (result != READ_ROW) return report_problem(table, row);
    table->place = row->line;
    row->width = row->used; /* A row may lack the unnamed columns at the end. */
    self->holds_row = is_word2vec;
    self->may_be_counted = layout.header_line != 0 && layout.is_comment && row->used > 1;
    if (layout.row_width != 0)
        take_ragged_header(table, row, layout.row_width);
    else if (is_word2vec || is_matrix_header(row))
        take_labelled_matrix(table, row);
    else if (layout.header_line != 0 || looks_like_header(table, row))
        take_header(table, row);
    else
        take_first_row(table, self);
    return true;
}
