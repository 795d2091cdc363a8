/* .fvecs, .bvecs and .ivecs: each row is a little-endian int32 length, and then that many items. */
#include "input/formats/readers.h"
#include "input/formats/scalar.h"

enum { LENGTH_BYTES = 4 };

typedef struct vecs_reader {
    scalar_type item;
    size_t rows;
} vecs_reader;

static int64_t read_int32(const char *bytes) {
    return scalar_read((scalar_type){'i', LENGTH_BYTES}, bytes).integer;
}

/* Whether the first length comes again wherever it would with items of this size. */
static bool length_repeats(text start, size_t item_size) {
    size_t row_size = LENGTH_BYTES + (size_t)read_int32(start.bytes) * item_size;
    for (size_t at = 0; at + LENGTH_BYTES <= start.size; at += row_size)
        if (memcmp(start.bytes + at, start.bytes, LENGTH_BYTES) != 0) return false;
    return start.size == row_size || start.size >= row_size + LENGTH_BYTES;
}

char vecs_recognise(text start) {
    int64_t length = start.size > LENGTH_BYTES ? read_int32(start.bytes) : 0;
    if (length < 1 || length > MAX_COLUMNS) return 0;
    bool bytes = length_repeats(start, 1), words = length_repeats(start, 4);
    if (bytes == words) return 0;
    /* A small integer, read as a float, is far smaller than any that a vector has. */
    for (int64_t i = 1; words && i <= length; i++) {
        int64_t bits = read_int32(start.bytes + 4 * i);
        if (bits > 0 && bits < 1 << 23) return 0;
    }
    return bytes ? 'b' : 'f';
}

static read_result read_row(input_table *table) {
    vecs_reader *self = table->reader;
    if (source_peek(&table->source, 1).size == 0) return READ_END;
    table->place = self->rows++;
    const char *row = source_take(&table->source, LENGTH_BYTES + table->column_count * self->item.size);
    if (row == NULL) return table_cut_short(table);
    if (read_int32(row) != (int64_t)table->column_count) {
        row_error(table, NO_COLUMN, "its length is %d, but the first row's is %zu", (int)read_int32(row),
                  table->column_count);
        return READ_ERROR;
    }
    for (size_t i = 0; i < table->column_count; i++)
        table->cells[i] = scalar_read(self->item, row + LENGTH_BYTES + i * self->item.size);
    return READ_ROW;
}

bool vecs_open(input_table *table, char item) {
    vecs_reader *self = table->reader = allocate(1, sizeof *self);
    self->item = item == 'b' ? (scalar_type){'u', 1} : (scalar_type){item, 4};
    table->read = read_row;
    table->place_name = "row";
    table->headless = true;
    text start = source_peek(&table->source, LENGTH_BYTES);
    int64_t length = start.size >= LENGTH_BYTES ? read_int32(start.bytes) : 0;
    if (length < 1 || length > MAX_COLUMNS)
        return file_error(table, "a .%cvecs file starts with its dimension, but this starts with %d", item,
                          (int)length);
    for (int64_t i = 0; i < length; i++)
        table_add_column(table, znear_client_text_of(""), scalar_field_type(self->item));
    return true;
}
