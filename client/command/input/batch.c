#include "input/batch.h"

#include <assert.h>

#include "floats.h"
#include "input/staged_rows.h"

enum { CELL_BYTES = 10 /* the most that a number takes on the wire */ };

static znear_client_column column_new(const znear_client_field *field, size_t rows) {
    znear_client_column column = {field->name, .absent = allocate(rows, 1)};
    if (field->type == ZNEAR_CLIENT_INT) column.ints = allocate(rows, sizeof(int64_t));
    if (field->type == ZNEAR_CLIENT_DOUBLE) column.doubles = allocate(rows, sizeof(double));
    if (field->type == ZNEAR_CLIENT_TEXT) column.texts = allocate(rows, sizeof(text));
    return column;
}

static size_t row_bytes(const file_scan *scan) {
    return scan->points.dimension * sizeof(double) + scan->field_count * CELL_BYTES;
}

row_batch batch_new(const file_scan *scan, size_t most_rows, size_t most_bytes) {
    size_t rows = MAX(MIN(MIN(scan->rows, most_rows), most_bytes / row_bytes(scan)), 1);
    znear_client_column *columns = allocate(scan->field_count, sizeof *columns);
    row_batch made = {.rows = {.points = {allocate(rows * scan->points.dimension, sizeof(double)), 0,
                                          scan->points.dimension, scan->points.geo},
                               .columns = columns},
                      .numbers = allocate(rows, sizeof(uint32_t)),
                      .scan = scan,
                      .capacity = rows,
                      .most_bytes = most_bytes,
                      .digits = allocate(scan->field_count + 1, sizeof(char *))};
    if (scan->id_column != NO_COLUMN && scan->text_ids) made.rows.ids.texts = allocate(rows, sizeof(text));
    if (scan->id_column != NO_COLUMN && !scan->text_ids) made.rows.ids.numbers = allocate(rows, sizeof(uint64_t));
    if (scan->expiry_column != NO_COLUMN) made.rows.expires_at = allocate(rows, sizeof(int64_t));
    for (size_t i = 0; i < scan->field_count; i++)
        if (!scan->fields[i].is_padding) columns[made.rows.column_count++] = column_new(&scan->fields[i].field, rows);
    return made;
}

void batch_release(row_batch *batch) {
    const znear_client_change *rows = &batch->rows;
    for (const znear_client_column *column = rows->columns; column != rows->columns + rows->column_count; column++) {
        free((void *)column->absent);
        free((void *)column->ints);
        free((void *)column->doubles);
        free((void *)column->texts);
    }
    for (size_t i = 0; i <= batch->scan->field_count; i++) free(batch->digits[i]);
    free((void *)rows->columns);
    free((void *)rows->points.values);
    free((void *)rows->expires_at);
    free((void *)rows->ids.texts);
    free((void *)rows->ids.numbers);
    free(batch->floats);
    free(batch->numbers);
    free(batch->digits);
}

static znear_client_value read_cell(row_batch *batch, size_t which, size_t row, const cell *cell,
                                    znear_client_type type) {
    char scratch[DIGITS_ROOM], *room = scratch;
    if (type == ZNEAR_CLIENT_TEXT && cell->kind >= CELL_INT) {
        if (batch->digits[which] == NULL) batch->digits[which] = allocate(batch->capacity, DIGITS_ROOM);
        room = batch->digits[which] + row * DIGITS_ROOM;
    }
    znear_client_value value;
    value_of_cell(cell, type, batch->scan->table.options.decimal, room, &value);
    return value;
}

/* Copies the staged cells at *at into row `row` of the batch, and returns the bytes of text among them. */
static size_t take_fields(row_batch *batch, size_t row, size_t staged_count, const char **at) {
    const file_scan *scan = batch->scan;
    const znear_client_column *column = batch->rows.columns;
    size_t bytes = 0;
    for (size_t i = 0; i < scan->field_count; i++) {
        cell cell = i < staged_count ? unstage_cell(at) : (struct cell){CELL_ABSENT};
        if (scan->fields[i].is_padding) continue;
        if (cell.kind == CELL_QUOTED && cell.text.size == 0 && !scan->quotes_mean_text) cell.kind = CELL_ABSENT;
        znear_client_value value = read_cell(batch, i, row, &cell, scan->fields[i].field.type);
        ((uint8_t *)column->absent)[row] = value.type == ZNEAR_CLIENT_NULL;
        if (column->ints != NULL) ((int64_t *)column->ints)[row] = value.integer;
        if (column->doubles != NULL) ((double *)column->doubles)[row] = value.real;
        if (column->texts != NULL) {
            ((text *)column->texts)[row] = value.text;
            bytes += value.text.size;
        }
        column++;
    }
    return bytes;
}

/* Copies the staged cells at *at into row `row` of the batch, and returns the bytes of text among them. */
static size_t take_id(row_batch *batch, size_t row, const char **at) {
    cell id = unstage_cell(at);
    if (batch->rows.ids.numbers != NULL) {
        uint64_t *number = (uint64_t *)&batch->rows.ids.numbers[row];
        if (id.kind == CELL_UINT)
            *number = id.unsigned_integer;
        else
            read_id_with_point(id.text, number);
        return 0;
    }
    text *kept = (text *)&batch->rows.ids.texts[row];
    *kept = read_cell(batch, batch->scan->field_count, row, &id, ZNEAR_CLIENT_TEXT).text;
    return kept->size;
}

static void offer_floats(row_batch *batch) {
    znear_client_points *points = &batch->rows.points;
    size_t count = points->count * points->dimension;
    points->floats = NULL;
    if (points->geo || !are_floats(points->values, count)) return;
    if (batch->floats == NULL) batch->floats = allocate(batch->capacity * points->dimension, sizeof(float));
    floats_from_doubles(batch->floats, points->values, count);
    points->floats = batch->floats;
}

bool batch_fill(row_batch *batch, size_t *offset) {
    const spool *staged = &batch->scan->staged;
    znear_client_change *rows = &batch->rows;
    size_t dimension = rows->points.dimension, row = 0;
    spool_drop_pages(staged);
    for (size_t bytes = 0; *offset < staged->size && row < batch->capacity && bytes <= batch->most_bytes; row++) {
        const char *at = staged->bytes + *offset;
        staged_head head = unstage_point(&at, (double *)rows->points.values + row * dimension, dimension);
        batch->numbers[row] = head.number;
        batch->last_place = head.place;
        if (head.has_id) bytes += take_id(batch, row, &at);
        if (rows->expires_at != NULL)
            ((int64_t *)rows->expires_at)[row] = head.has_expiry ? unstage_cell(&at).integer : 0;
        bytes += take_fields(batch, row, head.field_count, &at) + row_bytes(batch->scan);
        *offset = (size_t)(at - staged->bytes);
    }
    assert(*offset <= staged->size);
    rows->points.count = row;
    rows->ids.count = batch->scan->id_column != NO_COLUMN ? row : 0;
    if (row > 0) offer_floats(batch);
    return row > 0;
}
