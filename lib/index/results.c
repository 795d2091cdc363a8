#include "index/results.h"

void znear_results_release(znear_results *results) {
    if (results == NULL) return;
    results_memory *memory = results->memory;
    if (memory != NULL) {
        buffer *buffers[] = {&memory->distances, &memory->ids,   &memory->refs, &memory->counts,
                             &memory->details,   &memory->token, &memory->trail};
        for (size_t i = 0; i < COUNT_OF(buffers); i++) free(buffers[i]->data);
    }
    free(memory);
    *results = (znear_results){0};
}

znear_status selection_add_fields(selection *selection, const schema *schema, const znear_select *select) {
    if (select->field_count > ZNEAR_MAX_FIELDS)
        return FAIL(ZNEAR_ELIMIT, "at most %d fields can be selected", ZNEAR_MAX_FIELDS);
    selection->field_count = select->all_fields ? schema->field_count : (int)select->field_count;
    for (int i = 0; i < selection->field_count; i++) {
        int column = i;
        if (!select->all_fields) TRY(schema_require(schema, select->fields[i], &column));
        selection->fields[i] = (uint8_t)column;
    }
    return ZNEAR_OK;
}

/* Hands out pieces of the details buffer, whose size was worked out beforehand. */
typedef struct carver {
    char *aligned; /* from the front, in multiples of 8 */
    char *bytes;   /* from the back */
} carver;

static void *carve(carver *carver, size_t size) {
    return (carver->aligned += size) - size;
}

static void *carve_bytes(carver *carver, size_t size) {
    return carver->bytes -= size;
}

static znear_text carve_text(carver *carver, znear_text text) {
    return (znear_text){memcpy(carve_bytes(carver, text.size), text.bytes, text.size), text.size};
}

static znear_status carver_open(carver *carver, results_memory *memory, size_t size) {
    TRY(buffer_reserve(&memory->details, size + 1, 1));
    *carver = (struct carver){memory->details.data, (char *)memory->details.data + size};
    return ZNEAR_OK;
}

static size_t column_bytes(size_t rows) {
    return sizeof(znear_column) + ZNEAR_MAX_NAME_BYTES + rows * (sizeof(znear_text) + 1);
}

static void carve_column(carver *carver, const znear_field *field, size_t rows, znear_column *column) {
    *column = (znear_column){.name = carve_text(carver, field->name), .type = field->type};
    column->absent = carve_bytes(carver, rows);
    if (field->type == ZNEAR_INT) column->ints = carve(carver, rows * sizeof(int64_t));
    if (field->type == ZNEAR_DOUBLE) column->doubles = carve(carver, rows * sizeof(double));
    if (field->type == ZNEAR_TEXT) column->texts = carve(carver, rows * sizeof(znear_text));
}

znear_status results_add_totals(znear_results *results, const znear_field *field, size_t rows, znear_column **column) {
    carver carver;
    TRY(carver_open(&carver, results->memory, column_bytes(rows)));
    results->columns = *column = carve(&carver, sizeof **column);
    results->column_count = 1;
    carve_column(&carver, field, rows, *column);
    return ZNEAR_OK;
}

static size_t text_bytes(const results_memory *memory, const schema *schema, const selection *selection, size_t rows) {
    const cell *ids = memory->ids.data;
    const point_ref *refs = memory->refs.data;
    size_t bytes = 0;
    for (size_t row = 0; schema->text_ids && row < rows; row++) bytes += cell_text(&ids[row]).size;
    for (int i = 0; i < selection->field_count; i++) {
        if (schema_type(schema, selection->fields[i]) != ZNEAR_TEXT) continue;
        for (size_t row = 0; row < rows; row++) {
            const cell *value = ref_cell(schema, refs[row], selection->fields[i]);
            bytes += value != NULL ? cell_text(value).size : 0;
        }
    }
    return bytes;
}

static void copy_field(carver *carver, const schema *schema, int field, const point_ref *refs, size_t rows,
                       znear_column *column) {
    carve_column(carver, &schema->fields[field], rows, column);
    bool any_absent = false;
    for (size_t row = 0; row < rows; row++) {
        const cell *value = ref_cell(schema, refs[row], field);
        any_absent |= ((uint8_t *)column->absent)[row] = value == NULL;
        if (column->type == ZNEAR_INT)
            ((int64_t *)column->ints)[row] = value != NULL ? *value : 0;
        else if (column->type == ZNEAR_DOUBLE)
            ((double *)column->doubles)[row] = value != NULL ? cell_double(*value) : 0;
        else if (column->type == ZNEAR_TEXT)
            ((znear_text *)column->texts)[row] =
                value != NULL ? carve_text(carver, cell_text(value)) : znear_text_of("");
    }
    if (!any_absent) column->absent = NULL;
}

static const double *copy_points(carver *carver, const schema *schema, const point_ref *refs, size_t rows) {
    double *points = carve(carver, rows * schema->dimension * sizeof *points);
    for (size_t row = 0; row < rows; row++)
        point_unpack(schema, ref_point(refs[row], schema->width), points + row * schema->dimension);
    return points;
}

static const int64_t *copy_expiry(carver *carver, const schema *schema, const point_ref *refs, size_t rows) {
    int64_t *times = carve(carver, rows * sizeof *times);
    for (size_t row = 0; row < rows; row++) {
        const cell *expiry = schema->expiring ? ref_cell(schema, refs[row], schema_expiry_column(schema)) : NULL;
        times[row] = expiry != NULL ? *expiry : 0;
    }
    return times;
}

static const znear_text *copy_text_ids(carver *carver, const cell *ids, size_t rows) {
    znear_text *texts = carve(carver, rows * sizeof *texts);
    for (size_t row = 0; row < rows; row++) texts[row] = carve_text(carver, cell_text(&ids[row]));
    return texts;
}

znear_status results_copy_details(znear_results *results, const schema *schema, const selection *selection,
                                  size_t rows) {
    results_memory *memory = results->memory;
    const point_ref *refs = memory->refs.data;
    size_t text = text_bytes(memory, schema, selection, rows);
    if (rows > 1 && text + rows * selection_row_bytes(selection, schema) > selection->max_bytes)
        return FAIL_TOO_LARGE(selection);

    carver carver;
    size_t row_bytes = (schema->text_ids ? sizeof(znear_text) : 0) +
                       sizeof(double) * ((selection->points ? schema->dimension : 0) + selection->expiry);
    TRY(carver_open(&carver, memory, text + rows * row_bytes + selection->field_count * column_bytes(rows)));
    if (schema->text_ids) results->text_ids = copy_text_ids(&carver, memory->ids.data, rows);
    if (selection->points) results->points = copy_points(&carver, schema, refs, rows);
    if (selection->expiry) results->expires_at = copy_expiry(&carver, schema, refs, rows);
    if (selection->field_count == 0) return ZNEAR_OK;
    znear_column *columns = carve(&carver, selection->field_count * sizeof *columns);
    for (int i = 0; i < selection->field_count; i++)
        copy_field(&carver, schema, selection->fields[i], refs, rows, &columns[i]);
    results->columns = columns;
    results->column_count = (size_t)selection->field_count;
    return ZNEAR_OK;
}
