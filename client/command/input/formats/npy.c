/* NumPy's .npy: a matrix with a row for each point, or a list of records with named columns. */
#include <wchar.h>

#include "base/column_names.h"
#include "base/spool.h"
#include "base/values.h"
#include "input/formats/readers.h"
#include "input/formats/scalar.h"

/* ---- The header ----
 *
 * The header of a .npy file: a Python dict with the type, order and shape of an array. */

/* One column of a row. */
typedef struct npy_item {
    scalar_type type; /* with the kind U or S for text, and then the size of a character */
    size_t offset, size;
    size_t column; /* in the table */
    bool is_mask;  /* it marks where that column is absent */
} npy_item;

typedef struct npy_header {
    npy_item *items;
    size_t item_count, item_capacity;
    size_t rows, row_size;
    bool by_columns;
} npy_header;

enum { MAGIC_BYTES = 6, MAX_HEADER_BYTES = 1 << 20, MAX_AXES = 2, STRING_ROOM = 256 };

typedef struct npy_shape {
    size_t axes;
    uint64_t sizes[MAX_AXES];
} npy_shape;

typedef struct header_parser {
    input_table *table;
    npy_header *header;
    const char *at;
    bool latin1; /* as headers before version 3 are */
    bool has_type, structured;
    npy_item plain; /* the type, unless it is structured */
    npy_shape shape;
} header_parser;

static bool accept(header_parser *self, const char *token) {
    self->at += strspn(self->at, " ");
    if (!starts_with(self->at, token)) return false;
    self->at += strlen(token);
    return true;
}

static bool read_string(header_parser *self, char string[STRING_ROOM]) {
    if (!accept(self, "'") && !accept(self, "\"")) return false;
    char quote = self->at[-1], *out = string;
    for (; *self->at != quote; self->at++) {
        if (*self->at == '\\' && strchr("\\'\"", self->at[1]) != NULL) self->at++;
        uint8_t byte = (uint8_t)*self->at;
        if (byte == '\0' || out - string > STRING_ROOM - 3) return false;
        if (byte >= 0x80 && self->latin1) {
            *out++ = (char)(0xc0 | byte >> 6);
            byte &= 0xbf;
        }
        *out++ = (char)byte;
    }
    self->at++;
    *out = '\0';
    return is_utf8(znear_client_text_of(string));
}

static bool read_shape(header_parser *self, npy_shape *shape) {
    *shape = (struct npy_shape){0};
    if (!accept(self, "(")) return false;
    for (; !accept(self, ")"); shape->axes++) {
        text digits = {self->at, strspn(self->at, "0123456789")};
        if (!read_id(digits, &shape->sizes[MIN(shape->axes, MAX_AXES - 1)])) return false;
        self->at += digits.size;
        accept(self, "L");
        accept(self, ",");
    }
    return true;
}

/* Such as '<f8' or '|S12'. */
static bool read_type(header_parser *self, npy_item *item) {
    char name[STRING_ROOM];
    uint64_t size = 0;
    if (!read_string(self, name)) return false;
    bool sized = strlen(name) > 2 && strchr("<>|=", name[0]) != NULL && read_id(znear_client_text_of(name + 2), &size);
    char kind = sized ? name[1] : '?';
    bool is_text = strchr("USV", kind) != NULL && size < MAX_ROW_BYTES;
    bool is_number =
        strchr("fiub", kind) != NULL && (size == 8 || size == 4 || size == 2 || (size == 1 && kind != 'f'));
    if (!is_text && !is_number)
        return file_error(self->table,
                          "it holds '%.20s', which is no float, integer, bool or string; convert it with astype()",
                          name);
    uint8_t unit = is_number ? (uint8_t)size : kind == 'U' ? 4 : 1;
    *item = (npy_item){{kind == 'b' ? 'u' : kind, unit, name[0] == '>'}, .size = is_number ? size : size * unit};
    return true;
}

static bool add_item(header_parser *self, npy_item item, const char *name) {
    npy_header *header = self->header;
    input_table *table = self->table;
    item.offset = header->row_size;
    header->row_size += item.size;
    if (header->row_size > MAX_ROW_BYTES || header->item_count == 2 * (size_t)MAX_COLUMNS)
        return file_error(table, "its rows are too large");
    if (item.type.kind == 'V' && *name == '\0') return true; /* padding */
    if (item.type.kind == 'V') return file_error(table, "its column '%.64s' holds raw bytes", name);
    bool is_text = item.type.kind == 'U' || item.type.kind == 'S';
    item.is_mask = !is_text && table->column_count > 0 && starts_with(name, ABSENT_PREFIX) &&
                   strcmp(name + strlen(ABSENT_PREFIX), table->columns[table->column_count - 1].name) == 0;
    item.column = table->column_count - item.is_mask;
    header->items = grow_array(header->items, &header->item_capacity, header->item_count + 1, sizeof item);
    header->items[header->item_count++] = item;
    return item.is_mask || table_add_column(table, znear_client_text_of(name),
                                            is_text ? ZNEAR_CLIENT_TEXT : scalar_field_type(item.type));
}

/* ('x', '<f8') is one column, and ('x', '<f8', (3,)) is x0, x1 and x2. */
static bool read_member(header_parser *self) {
    char name[STRING_ROOM], numbered[STRING_ROOM + 24];
    npy_item item;
    npy_shape shape = {0};
    if (!accept(self, "(") || !read_string(self, name) || !accept(self, ",") || !read_type(self, &item) ||
        (accept(self, ",") && !read_shape(self, &shape)) || !accept(self, ")") || shape.axes > 1)
        return false;
    if (shape.axes == 0) return add_item(self, item, name);
    for (size_t i = 0; i < shape.sizes[0]; i++) {
        snprintf(numbered, sizeof numbered, "%s%zu", name, i);
        if (!add_item(self, item, numbered)) return false;
    }
    return true;
}

static bool read_description(header_parser *self) {
    if (self->has_type) return false;
    self->has_type = true;
    self->structured = accept(self, "[");
    if (!self->structured) return read_type(self, &self->plain);
    for (; !accept(self, "]"); accept(self, ","))
        if (!read_member(self)) return false;
    return true;
}

static bool read_dict(header_parser *self) {
    if (!accept(self, "{")) return false;
    for (char key[STRING_ROOM]; !accept(self, "}"); accept(self, ",")) {
        if (!read_string(self, key) || !accept(self, ":")) return false;
        bool read = strcmp(key, "descr") == 0 ? read_description(self)
                    : strcmp(key, "shape") == 0
                        ? read_shape(self, &self->shape)
                        : strcmp(key, "fortran_order") == 0 &&
                              ((self->header->by_columns = accept(self, "True")) || accept(self, "False"));
        if (!read) return false;
    }
    return self->has_type;
}

static bool apply_shape(header_parser *self) {
    npy_header *header = self->header;
    if (self->shape.axes != (self->structured ? 1 : 2))
        return file_error(self->table,
                          "it must be a matrix with a row for each point, or a list of records, but its shape has %zu "
                          "%s; see reshape()",
                          self->shape.axes, self->shape.axes == 1 ? "axis" : "axes");
    self->table->headless = !self->structured;
    header->rows = self->shape.sizes[0];
    header->by_columns &= !self->structured;
    if (!self->structured && strchr("fiu", self->plain.type.kind) == NULL)
        return file_error(self->table, "it holds text, not numbers");
    for (size_t i = 0; !self->structured && i < self->shape.sizes[1]; i++)
        if (!add_item(self, self->plain, "")) return false;
    return (header->row_size > 0 && header->item_count > 0) || file_error(self->table, "its rows are empty");
}

/* Adds the table's columns too. Free `items` even if this fails. */
static bool npy_read_header(input_table *table, npy_header *header) {
    const char *start = source_take(&table->source, MAGIC_BYTES + 2);
    int version = start != NULL ? start[MAGIC_BYTES] : 0;
    scalar_type length_type = {'u', version == 1 ? 2 : 4};
    const char *length = version >= 1 && version <= 3 ? source_take(&table->source, length_type.size) : NULL;
    text dict = {NULL, length != NULL ? scalar_read(length_type, length).unsigned_integer : SIZE_MAX};
    if (dict.size > MAX_HEADER_BYTES || (dict.bytes = source_take(&table->source, dict.size)) == NULL)
        return file_error(table, "its .npy header is damaged");
    char *terminated = copy_text(dict);
    header_parser self = {table, header, terminated, .latin1 = version < 3};
    bool read = read_dict(&self) && apply_shape(&self);
    if (!read && table->error[0] == '\0') file_error(table, "its .npy header is not understood at '%.30s'", self.at);
    free(terminated);
    return read;
}

/* ---- The rows ---- */

enum { DROP_PAGES_BYTES = 16 << 20 };

typedef struct npy_reader {
    npy_header header;
    size_t rows;
    spool columns; /* all the data, if it is stored by columns */
    char *texts;   /* each at the offset of its item, since UTF-8 is never the longer */
} npy_reader;

/* NumPy pads text with NULs. */
static bool read_text(const npy_item *item, const char *bytes, char *room, cell *cell) {
    scalar_type character = {'u', item->type.size, item->type.big_endian};
    size_t size = 0, unpadded = 0;
    for (size_t at = 0; at < item->size; at += character.size) {
        uint64_t code = scalar_read(character, bytes + at).unsigned_integer;
        size_t length = 1;
        if (item->type.kind == 'S' || code < 0x80)
            room[size] = (char)code;
        else if (code > 0x10ffff || (length = wcrtomb(room + size, (wchar_t)code, &(mbstate_t){0})) > 4)
            return false;
        size += length;
        if (code != 0) unpadded = size;
    }
    *cell = (struct cell){CELL_TEXT, .text = {room, unpadded}};
    return is_utf8(cell->text);
}

static read_result read_record(input_table *table, npy_reader *self, const char *record) {
    const npy_header *header = &self->header;
    for (const npy_item *item = header->items; item != header->items + header->item_count; item++) {
        cell *cell = &table->cells[item->column];
        if (item->is_mask) {
            if (scalar_read(item->type, record + item->offset).unsigned_integer != 0) cell->kind = CELL_ABSENT;
        } else if (item->type.kind != 'U' && item->type.kind != 'S') {
            *cell = scalar_read(item->type, record + item->offset);
        } else {
            if (self->texts == NULL) self->texts = allocate(header->row_size + MB_LEN_MAX, 1);
            if (!read_text(item, record + item->offset, self->texts + item->offset, cell)) {
                row_error(table, item->column, "this is not Unicode text");
                return READ_BAD_ROW;
            }
        }
    }
    return READ_ROW;
}

static read_result read_across_columns(input_table *table, npy_reader *self) {
    const npy_header *header = &self->header;
    for (const npy_item *item = header->items; item != header->items + header->item_count; item++)
        table->cells[item->column] =
            scalar_read(item->type, self->columns.bytes + item->offset * header->rows + table->place * item->size);
    if (self->rows % (DROP_PAGES_BYTES / header->row_size + 1) == 0) spool_drop_pages(&self->columns);
    return READ_ROW;
}

static read_result read_row(input_table *table) {
    npy_reader *self = table->reader;
    if (self->rows == self->header.rows) {
        if (source_peek(&table->source, 1).size == 0) return READ_END;
        file_error(table, "more follows its array than its header says; save one array to a file");
        return READ_ERROR;
    }
    table->place = self->rows++;
    if (self->header.by_columns) return read_across_columns(table, self);
    const char *record = source_take(&table->source, self->header.row_size);
    return record != NULL ? read_record(table, self, record) : table_cut_short(table);
}

static bool spool_columns(input_table *table, npy_reader *self) {
    for (size_t i = 0; i < self->header.rows; i++) {
        const char *bytes = source_take(&table->source, self->header.row_size);
        if (bytes == NULL) return file_error(table, "the file is cut short");
        spool_write(&self->columns, bytes, self->header.row_size);
    }
    return spool_finish(&self->columns) || file_error(table, "%s", spool_error(&self->columns));
}

static void release(void *reader) {
    npy_reader *self = reader;
    free(self->header.items);
    free(self->texts);
    spool_release(&self->columns);
}

bool npy_open(input_table *table) {
    npy_reader *self = table->reader = allocate(1, sizeof *self);
    table->read = read_row;
    table->release = release;
    table->place_name = "row";
    table->declares_size = true;
    return npy_read_header(table, &self->header) && (!self->header.by_columns || spool_columns(table, self));
}
