/* NumPy's .npy: a header that is a Python dict, then a matrix of numbers with a row for each point. */
#include <math.h>

#include "input/table.h"

enum { MAX_HEADER_BYTES = 1 << 16, BLOCK_ROWS = 4096, MAX_COLUMNS = 4096 };

typedef struct npy_reader {
    long start; /* of the numbers */
    size_t rows, item_size;
    char kind; /* f, i or u */
    bool big_endian, by_columns;
} npy_reader;

static double read_item(const npy_reader *self, const uint8_t *item) {
    uint64_t bits = 0;
    for (size_t i = 0; i < self->item_size; i++)
        bits = bits << 8 | item[self->big_endian ? i : self->item_size - 1 - i];
    int unused = (64 - 8 * (int)self->item_size) % 64;
    if (self->kind != 'f') return self->kind == 'u' ? (double)bits : (double)((int64_t)(bits << unused) >> unused);

    union {
        uint64_t bits;
        double wide;
        float narrow;
    } value = {bits};

    return self->item_size == 8 ? value.wide : value.narrow;
}

/* Reads `count` items, from the `first` on. */
static void read_items(table *table, size_t first, size_t count, uint8_t *items) {
    const npy_reader *self = table->reader;
    fseek(table->file, self->start + (long)(first * self->item_size), SEEK_SET);
    if (table_read(table, items, count * self->item_size) != count * self->item_size)
        fail("%s is cut short", table->path);
}

static void visit(table *table, row_visitor *visitor, void *context) {
    const npy_reader *self = table->reader;
    size_t columns = table->column_count;
    uint8_t *block = allocate(BLOCK_ROWS * columns, self->item_size);
    double *numbers = allocate(columns, sizeof *numbers);
    for (size_t first = 0; first < self->rows; first += BLOCK_ROWS) {
        size_t rows = MIN(BLOCK_ROWS, self->rows - first);
        for (size_t column = 0; self->by_columns && column < columns; column++)
            read_items(table, column * self->rows + first, rows, block + column * rows * self->item_size);
        if (!self->by_columns) read_items(table, first * columns, rows * columns, block);
        for (size_t at = 0; at < rows; at++) {
            for (size_t column = 0; column < columns; column++)
                numbers[column] = read_item(
                    self, block + (self->by_columns ? column * rows + at : at * columns + column) * self->item_size);
            visitor(context, &(row){first + at, NULL, numbers});
        }
    }
    free(block);
    free(numbers);
}

static const char *header_value(const table *table, const char *header, const char *key) {
    const char *found = strstr(header, key);
    if (found == NULL) fail("%s has a .npy header without %s", table->path, key);
    return found + strlen(key) + strspn(found + strlen(key), ": ");
}

static void read_type(const table *table, const char *type, npy_reader *self) {
    bool known = strnlen(type, 5) == 5 && type[0] == '\'' && type[4] == '\'' && strchr("<>|", type[1]) != NULL &&
                 strchr("fiu", type[2]) != NULL && strchr(type[2] == 'f' ? "48" : "1248", type[3]) != NULL;
    if (!known) fail("%s holds neither float32, float64 nor integers, but %.8s", table->path, type);
    self->big_endian = type[1] == '>', self->kind = type[2], self->item_size = (size_t)(type[3] - '0');
}

static void read_shape(table *table, const char *shape, npy_reader *self) {
    char *at = (char *)shape;
    self->rows = *at == '(' ? strtoull(at + 1, &at, 10) : 0;
    table->column_count = *at == ',' ? strtoull(at + 1, &at, 10) : 0;
    if (table->column_count == 0 || at[strspn(at, ", ")] != ')' || table->column_count > MAX_COLUMNS ||
        self->rows > UINT64_C(1) << 40)
        fail("%s must be a matrix with a row for each point, but its shape is %.*s", table->path,
             (int)MIN(strcspn(shape, ")") + 1, 40), shape);
}

void npy_open(table *table) {
    npy_reader *self = table->reader = allocate(1, sizeof *self);
    uint8_t version[2] = {0}, length[4] = {0};
    table_read(table, version, sizeof version);
    table_read(table, length, version[0] == 1 ? 2 : 4);
    size_t size = length[0] | (size_t)length[1] << 8 | (size_t)length[2] << 16 | (size_t)length[3] << 24;
    char *header = allocate(MAX_HEADER_BYTES, 1);
    if (size > MAX_HEADER_BYTES || table_read(table, header, size) != size)
        fail("%s has a damaged .npy header", table->path);
    self->start = ftell(table->file);
    self->by_columns = *header_value(table, header, "'fortran_order'") == 'T';
    read_type(table, header_value(table, header, "'descr'"), self);
    read_shape(table, header_value(table, header, "'shape'"), self);
    free(header);
    table->place_name = "row";
    table->visit = visit;
}
