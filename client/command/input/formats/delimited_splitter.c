/* A line without quotes is cut where it lies. libcsv takes the others, and is fed a cell at a time, since it does not
 * tell which cells were quoted. */
#include "input/formats/delimited_splitter.h"

#include "base/values.h"

enum { LOOK_AHEAD_BYTES = 1 << 16 };

#define STRAY_QUOTE "a quote is out of place; put the cell in quotes, and double those inside it"

void splitter_start(splitter *self, input_table *table, char separator) {
    *self = (splitter){&table->source, separator, .knows_comments = true,
                       .ignores_quotes = table->options.ignores_quotes, .cells = table->cells};
}

void splitter_release(splitter *self) {
    csv_free(&self->parser);
    free(self->bytes);
}

static inline void add_cell(splitter *self, cell_kind kind, text value) {
    if (kind == CELL_UNQUOTED && value.size == 0) kind = CELL_ABSENT;
    if (kind == CELL_ABSENT && self->separator == ' ') return;
    if (self->count == MAX_COLUMNS) {
        if (value.size > 0) self->problem = "this row has over 4352 cells";
        return;
    }
    self->cells[self->count++] = (cell){kind, .text = value};
    if (value.size > 0) self->used = self->count;
}

static const char *find_separator(char separator, const char *at, const char *end) {
    if (separator != ' ') {
        const char *found = memchr(at, separator, (size_t)(end - at));
        return found != NULL ? found : end;
    }
    while (at < end && *at != ' ' && *at != '\t') at++;
    return at;
}

static void split_plain(splitter *self, text line) {
    const char *end = line.bytes + line.size;
    for (const char *at = line.bytes, *stop; at <= end; at = stop + 1) {
        stop = find_separator(self->separator, at, end);
        add_cell(self, CELL_UNQUOTED, trimmed((text){at, (size_t)(stop - at)}));
    }
}

/* The bytes may yet move, so the cell gets its address when the row is whole. */
static void take_cell(void *bytes, size_t size, void *context) {
    splitter *self = context;
    self->bytes = grow_array(self->bytes, &self->capacity, self->size + size, 1);
    if (size > 0) memcpy(self->bytes + self->size, bytes, size);
    self->size += size;
    add_cell(self, self->in_quotes ? CELL_QUOTED : CELL_UNQUOTED, (text){NULL, size});
    self->in_cell = self->in_quotes = false;
}

static void end_row(int terminator, void *context) {
    (void)terminator;
    ((splitter *)context)->row_ended = true;
}

static int is_padding(unsigned char c) {
    return c == ' ' || c == '\t';
}

static bool feed(splitter *self, const char *bytes, size_t size) {
    return csv_parse(&self->parser, bytes, size, take_cell, end_row, self) == size;
}

/* A quote inside a cell that did not start with one is an inch mark, and is let through. */
static bool feed_line(splitter *self, text line) {
    const char *end = line.bytes + line.size;
    for (const char *at = line.bytes, *stop; at <= end; at = stop + 1) {
        stop = find_separator(self->separator, at, end);
        text piece = {at, (size_t)(stop - at)}, content = trimmed(piece);
        if (!self->in_cell) {
            self->in_cell = true;
            self->in_quotes = content.size > 0 && content.bytes[0] == '"';
            csv_set_opts(&self->parser, CSV_REPALL_NL | (self->in_quotes ? CSV_STRICT : 0));
        }
        if (!feed(self, piece.bytes, piece.size) || (stop < end && !feed(self, &self->separator, 1))) return false;
    }
    size_t ending = (size_t)(self->source->buffer + self->source->at - end);
    if (!feed(self, ending > 0 ? end : "\n", 1)) return false;
    return self->row_ended || ending < 2 || feed(self, end + 1, 1);
}

static size_t count_pieces(char separator, text line) {
    const char *end = line.bytes + line.size;
    size_t count = 0;
    for (const char *at = line.bytes, *stop; at <= end; at = stop + 1) {
        stop = find_separator(separator, at, end);
        count += separator != ' ' || stop > at;
    }
    return count;
}

/* Whether the line has the cells of a whole row if its quotes count for nothing. */
static bool is_whole_row(const splitter *self, text line, size_t width) {
    return width > 1 && count_pieces(self->separator, line) >= width;
}

/* The next line that is not empty, which stays unread. `line` is the latest that was read, and moves with the bytes. */
static text look_ahead(input_source *source, text *line) {
    size_t taken = (size_t)(source->buffer + source->at - line->bytes);
    source->at -= taken;
    line->bytes = source_peek(source, taken + LOOK_AHEAD_BYTES).bytes;
    source->at += taken;
    const char *next = line->bytes + taken + strspn(line->bytes + taken, "\r\n");
    return (text){next, strcspn(next, "\r\n")};
}

/* Writers of commas and semicolons quote, but many that write tabs, bars or spaces never do. There a quote that its
 * line does not close as CSV would is just text, provided that the lines are whole rows as they stand. */
static bool quotes_are_text(splitter *self, text *line, bool is_still_open) {
    if (self->separator == ',' || self->separator == ';') return false;
    if (!is_still_open) return is_whole_row(self, *line, self->width);
    size_t width = self->width > 0 ? self->width : count_pieces(self->separator, *line);
    if (!is_whole_row(self, *line, width)) return false;
    text next = look_ahead(self->source, line);
    return next.size == 0 || is_whole_row(self, next, width);
}

static void reset_parser(splitter *self) {
    csv_set_opts(&self->parser, 0);
    csv_fini(&self->parser, NULL, NULL, NULL);
}

static read_result split_quoted(splitter *self, text line) {
    if (self->parser.blk_size == 0) {
        csv_init(&self->parser, 0);
        csv_set_delim(&self->parser, (unsigned char)self->separator);
        csv_set_space_func(&self->parser, is_padding);
        csv_set_blk_size(&self->parser, 1 << 18);
    }
    self->size = 0;
    self->in_cell = self->row_ended = false;
    bool good = feed_line(self, line);
    if ((!good || !self->row_ended) && quotes_are_text(self, &line, good)) {
        reset_parser(self);
        self->count = self->used = 0;
        self->problem = NULL;
        split_plain(self, line);
        return READ_ROW;
    }
    bool starts_whole = !self->row_ended && is_whole_row(self, line, self->width);
    while (good && !self->row_ended)
        good = !self->is_comment && csv_get_buffer_size(&self->parser) + self->size <= 2 * (size_t)MAX_ROW_BYTES &&
               source_line(self->source, &line) && feed_line(self, line);
    if (!good) {
        reset_parser(self);
        self->problem = self->has_quoted_cell ? STRAY_QUOTE : STRAY_QUOTE "; or if no cell is quoted, add --quote none";
        self->problem_column = self->count;
        /* Once it has run into other lines, there is no telling how many rows it hides. */
        return self->source->lines == self->line ? READ_BAD_ROW : READ_ERROR;
    }
    if (starts_whole && self->suspect_line == 0 && is_whole_row(self, line, self->width))
        self->suspect_line = self->line;
    for (size_t i = 0, at = 0; i < self->count; at += self->cells[i++].text.size) {
        self->cells[i].text.bytes = self->bytes + at;
        self->has_quoted_cell |= self->cells[i].kind == CELL_QUOTED;
    }
    return READ_ROW;
}

static void check_encoding(splitter *self) {
    for (size_t i = 0; i < self->count && self->problem == NULL; i++)
        if (!is_utf8(self->cells[i].text)) {
            self->problem = NOT_UTF8;
            self->problem_column = i;
        }
}

static size_t comment_mark_size(text line) {
    if (line.size >= 1 && line.bytes[0] == '#') return 1;
    return line.size >= 2 && line.bytes[0] == '/' && line.bytes[1] == '/' ? 2 : 0;
}

read_result splitter_read(splitter *self) {
    for (text line; source_line(self->source, &line);) {
        self->count = self->used = 0;
        self->line = self->source->lines;
        self->problem = NULL;
        self->problem_column = NO_COLUMN;
        size_t mark = self->knows_comments ? comment_mark_size(line) : 0;
        self->is_comment = mark > 0;
        line = (text){line.bytes + mark, line.size - mark};
        self->has_tight_mark = mark > 0 && line.bytes[0] != ' ';
        if (self->ignores_quotes || memchr(line.bytes, '"', line.size) == NULL) {
            split_plain(self, line);
            if (!is_utf8(line)) check_encoding(self);
        } else {
            read_result result = split_quoted(self, line);
            if (result != READ_ROW) return result;
            check_encoding(self);
        }
        if (self->problem != NULL) return READ_BAD_ROW;
        if (self->used > 0) return READ_ROW;
    }
    return READ_END;
}
