/* Text tables. libcsv undoes quoting and line ends; finding the separator and the header is done here. */
#include <csv.h>
#include <wchar.h>

#include "input/table.h"
#include "values.h"

typedef struct csv_reader {
    table *table;
    long start; /* past any byte order mark */
    unsigned char separator;

    size_t line, row_line;
    char *bytes; /* of the row's cells, end to end */
    size_t size, capacity;
    text *cells;
    size_t count, cell_capacity;
    bool seen_row, after_return;
    row_visitor *visitor; /* NULL while only the first row is wanted */
    void *context;
} csv_reader;

static bool is_utf8(const char *bytes, size_t size) {
    for (size_t at = 0, length; at < size; at += length) {
        wchar_t character = (unsigned char)bytes[at];
        length = character < 0x80 ? 1 : mbrtowc(&character, bytes + at, size - at, &(mbstate_t){0});
        if (length > 4 || character > 0x10ffff) return false;
    }
    return true;
}

static void take_cell(void *data, size_t size, void *context) {
    csv_reader *self = context;
    if (!is_utf8(data, size))
        table_fail(self->table, self->line, SIZE_MAX, "this is not UTF-8; save the file as a UTF-8 CSV");
    for (size_t i = 0; i < size; i++) self->line += ((char *)data)[i] == '\n';
    self->bytes = reserve(self->bytes, &self->capacity, self->size + size, 1);
    self->cells = reserve(self->cells, &self->cell_capacity, self->count + 1, sizeof(text));
    if (size > 0) memcpy(self->bytes + self->size, data, size);
    self->size += size;
    self->cells[self->count++].size = size;
}

/* Takes off the apostrophe that guards a cell against being run as a formula. */
static text unguarded(text cell) {
    bool guarded = cell.size > 0 && cell.bytes[0] == '\'' && looks_like_formula(cell);
    return (text){cell.bytes + guarded, cell.size - guarded};
}

/* The first row is a header if it has a word in it. Empty cells at its end are padding. */
static void take_first_row(csv_reader *self) {
    table *table = self->table;
    table->column_count = self->count;
    while (self->cells[table->column_count - 1].size == 0) table->column_count--;
    bool has_word = false;
    for (size_t i = 0; i < table->column_count; i++)
        has_word |= self->cells[i].size > 0 && !read_number(self->cells[i], table->decimal_commas, &(double){0});
    if (!has_word) return;
    table->names = allocate(table->column_count, sizeof(char *));
    for (size_t i = 0; i < table->column_count; i++) table->names[i] = copy_text(unguarded(self->cells[i]));
}

static void pass_row(csv_reader *self) {
    size_t columns = self->table->column_count;
    while (self->count > columns && self->cells[self->count - 1].size == 0) self->count--;
    if (self->count != columns)
        table_fail(self->table, self->row_line, SIZE_MAX, "this row has %zu cells, but the first has %zu", self->count,
                   columns);
    for (size_t i = 0; i < columns; i++) self->cells[i] = unguarded(self->cells[i]);
    self->visitor(self->context, &(row){self->row_line, self->cells, NULL});
}

static void take_row(int terminator, void *context) {
    csv_reader *self = context;
    if (self->size > 0) {
        for (size_t i = 0, at = 0; i < self->count; at += self->cells[i++].size)
            self->cells[i].bytes = self->bytes + at;
        if (self->visitor == NULL && !self->seen_row) take_first_row(self);
        if (self->visitor != NULL && (self->seen_row || self->table->names == NULL)) pass_row(self);
        self->seen_row = true;
    }
    self->line += !(terminator == '\n' && self->after_return && self->count == 0);
    self->after_return = terminator == '\r';
    self->row_line = self->line;
    self->size = self->count = 0;
}

static void parse(csv_reader *self, row_visitor *visitor, void *context) {
    self->visitor = visitor, self->context = context;
    self->line = self->row_line = 1;
    self->size = self->count = 0;
    self->seen_row = self->after_return = false;
    struct csv_parser parser;
    csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
    csv_set_delim(&parser, self->separator);
    csv_set_blk_size(&parser, 1 << 16);
    fseek(self->table->file, self->start, SEEK_SET);
    bool good = true;
    char buffer[1 << 16];
    for (size_t size = 1; good && size > 0 && (visitor != NULL || !self->seen_row);) {
        size = table_read(self->table, buffer, sizeof buffer);
        good = size > 0 ? csv_parse(&parser, buffer, size, take_cell, take_row, self) == size
                        : csv_fini(&parser, take_cell, take_row, self) == 0;
    }
    if (!good)
        table_fail(self->table, self->line, SIZE_MAX, "%s",
                   csv_error(&parser) == CSV_EPARSE
                       ? "a quote is out of place; put the cell in quotes, and double those inside it"
                       : csv_strerror(csv_error(&parser)));
    csv_free(&parser);
}

static void visit(table *table, row_visitor *visitor, void *context) {
    ((csv_reader *)table->reader)->table = table;
    parse(table->reader, visitor, context);
}

/* Whichever of tab, semicolon and comma the first line has outside quotes, in that order, since names and numbers hold
 * commas far more often than the other two. */
static unsigned char find_separator(const char *text, size_t size) {
    bool quoted = false, begun = false, semicolon = false;
    for (size_t i = 0; i < size && (quoted || !begun || (text[i] != '\n' && text[i] != '\r')); i++) {
        quoted ^= text[i] == '"';
        begun |= text[i] > ' ';
        if (!quoted && text[i] == '\t') return '\t';
        semicolon |= !quoted && text[i] == ';';
    }
    return semicolon ? ';' : ',';
}

void csv_open(table *table) {
    csv_reader *self = table->reader = allocate(1, sizeof *self);
    char start[1 << 14];
    rewind(table->file);
    size_t size = table_read(table, start, sizeof start);
    if (memchr(start, '\0', size) != NULL)
        fail("%s is neither UTF-8 text nor a .npy file; save it as a UTF-8 CSV", table->path);
    self->table = table;
    self->start = size >= 3 && memcmp(start, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    self->separator = find_separator(start + self->start, size - self->start);
    table->place_name = "line";
    table->decimal_commas = self->separator == ';';
    table->visit = visit;
    parse(self, NULL, NULL);
    if (!self->seen_row) fail("%s has no rows", table->path);
}
