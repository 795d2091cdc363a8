/* NumPy's .npy: a matrix with a row for each point, or a list of records with named columns. */
#include <wchar.h>

#include "input/npy_header.h"
#include "spool.h"
#include "values.h"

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
    if (self->rows == self->header.rows)
        return source_peek(&table->source, 1).size == 0
                   ? READ_END
                   : (file_error(table, "more follows its array; save one array to a file"), READ_ERROR);
    table->place = self->rows++;
    if (self->header.by_columns) return read_across_columns(table, self);
    const char *record = source_take(&table->source, self->header.row_size);
    return record != NULL ? read_record(table, self, record)
                          : (row_error(table, NO_COLUMN, "the file is cut short"), READ_ERROR);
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
    return npy_read_header(table, &self->header) && (!self->header.by_columns || spool_columns(table, self));
}
