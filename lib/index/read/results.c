#include "index/read/results.h"

#include "index/zones/read.h"

void znear_results_release(znear_results *results) {
    if (results == NULL) return;
    results_memory *memory = results->memory;
    if (memory != NULL) {
        results_release_fences(memory);
        buffer *buffers[] = {&memory->distances,  &memory->ids,          &memory->refs,    &memory->counts,
                             &memory->details,    &memory->token,        &memory->trace,   &memory->cells,
                             &memory->source_ids, &memory->source_texts, &memory->claimed, &memory->regions,
                             &memory->fences,     &memory->candidates,   &memory->holding};
        for (size_t i = 0; i < COUNT_OF(buffers); i++) znear_free(buffers[i]->data);
    }
    znear_free(memory);
    *results = (znear_results){0};
}

znear_status selection_add_fields(selection *selection, const field_list *fields, const znear_select *select) {
    if (select->field_count > ZNEAR_MAX_FIELDS)
        return FAIL(ZNEAR_ELIMIT, "at most %d fields can be selected", ZNEAR_MAX_FIELDS);
    int hidden = field_list_hidden(fields);
    selection->field_count = select->all_fields ? fields->count - hidden : (int)select->field_count;
    for (int i = 0; i < selection->field_count; i++) {
        int column = hidden + i;
        if (!select->all_fields) TRY(field_require(fields, select->fields[i], &column));
        selection->fields[i] = (uint8_t)column;
    }
    return ZNEAR_OK;
}

/* Hands out pieces of a buffer whose size was worked out beforehand. */
typedef struct bump_allocator {
    char *aligned; /* from the front, in multiples of 8 */
    char *bytes;   /* from the back */
} bump_allocator;

static void *bump_take(bump_allocator *bump, size_t size) {
    return (bump->aligned += size) - size;
}

static void *bump_bytes(bump_allocator *bump, size_t size) {
    return bump->bytes -= size;
}

static znear_text bump_text(bump_allocator *bump, znear_text text) {
    return (znear_text){memcpy(bump_bytes(bump, text.size), text.bytes, text.size), text.size};
}

static znear_status bump_open(bump_allocator *bump, buffer *memory, size_t size) {
    TRY(buffer_reserve(memory, size + 1, 1));
    *bump = (struct bump_allocator){memory->data, (char *)memory->data + size};
    return ZNEAR_OK;
}

static size_t column_bytes(size_t rows) {
    return sizeof(znear_column) + ZNEAR_MAX_NAME_BYTES + rows * (sizeof(znear_text) + 1);
}

static void bump_column(bump_allocator *bump, const znear_field *field, size_t rows, znear_column *column) {
    *column = (znear_column){.name = bump_text(bump, field->name), .type = field->type};
    column->absent = bump_bytes(bump, rows);
    if (field->type == ZNEAR_INT) column->ints = bump_take(bump, rows * sizeof(int64_t));
    if (field->type == ZNEAR_DOUBLE) column->doubles = bump_take(bump, rows * sizeof(double));
    if (field->type == ZNEAR_TEXT) column->texts = bump_take(bump, rows * sizeof(znear_text));
}

znear_status results_add_totals(znear_results *results, const znear_field *field, size_t rows, znear_column **column) {
    bump_allocator bump;
    TRY(bump_open(&bump, &results->memory->details, column_bytes(rows)));
    results->columns = *column = bump_take(&bump, sizeof **column);
    results->column_count = 1;
    bump_column(&bump, field, rows, *column);
    return ZNEAR_OK;
}

/* The selected values of all rows, field after field, as the pages have them. */
typedef struct gathered {
    cell *cells;
    uint8_t *absent;
    size_t text_bytes;
} gathered;

/* Long texts lie apart from their pages, so each is asked for here, well before it is read. */
static void gather_field(const znear_view *view, int field, const point_ref *refs, size_t rows, cell *cells,
                         uint8_t *absent) {
    znear_type type = field_type(view->fields, field);
    for (size_t row = 0; row < rows; row++) {
        value found = ref_value(view_values(view, refs[row]), field);
        absent[row] = found.type == ZNEAR_NULL;
        cells[row] = absent[row] ? (type == ZNEAR_TEXT) : cell_as(type, found.type, found.cell); /* 1 is empty text. */
        if (type == ZNEAR_TEXT && cell_is_long(found.cell)) prefetch(cell_long_text(found.cell));
    }
}

static znear_status gather(results_memory *memory, const znear_view *view, const selection *selection, size_t rows,
                           gathered *all) {
    const cell *ids = memory->ids.data;
    bool text_ids = view_schema(view)->text_ids;
    size_t count = rows * selection->field_count;
    TRY(buffer_reserve(&memory->cells, count + 1, sizeof(cell) + 1));
    *all = (gathered){memory->cells.data, (uint8_t *)((cell *)memory->cells.data + count)};
    for (int i = 0; i < selection->field_count; i++)
        gather_field(view, selection->fields[i], memory->refs.data, rows, all->cells + i * rows,
                     all->absent + i * rows);
    for (size_t row = 0; text_ids && row < rows; row++) all->text_bytes += cell_text(&ids[row]).size;
    for (int i = 0; i < selection->field_count; i++)
        for (size_t row = 0; field_type(view->fields, selection->fields[i]) == ZNEAR_TEXT && row < rows; row++)
            all->text_bytes += view_text(view, selection->fields[i], &all->cells[i * rows + row]).size;
    return ZNEAR_OK;
}

/* Rows with the same coded text share one copy. */
static void copy_texts(bump_allocator *bump, const znear_view *view, int field, const cell *cells, size_t rows,
                       znear_text *texts) {
    enum { RECENT = 8 };

    size_t recent[RECENT] = {0}; /* rows, by their cells */
    for (size_t row = 0; row < rows; row++) {
        size_t *earlier = &recent[(uint64_t)cells[row] / 2 % RECENT];
        if (*earlier < row && cells[*earlier] == cells[row]) {
            texts[row] = texts[*earlier];
        } else {
            texts[row] = bump_text(bump, view_text(view, field, &cells[row]));
            *earlier = row;
        }
    }
}

static void copy_field(bump_allocator *bump, const znear_view *view, int field, const cell *cells,
                       const uint8_t *absent, size_t rows, znear_column *column) {
    bump_column(bump, &view->fields->fields[field], rows, column);
    column->absent = memchr(absent, 1, rows) != NULL ? memcpy((uint8_t *)column->absent, absent, rows) : NULL;
    if (column->type == ZNEAR_INT) memcpy((int64_t *)column->ints, cells, rows * sizeof *cells);
    for (size_t row = 0; column->type == ZNEAR_DOUBLE && row < rows; row++)
        ((double *)column->doubles)[row] = cell_double(cells[row]);
    if (column->type == ZNEAR_TEXT) copy_texts(bump, view, field, cells, rows, (znear_text *)column->texts);
}

static const double *copy_points(bump_allocator *bump, const schema *schema, const point_ref *refs, size_t rows) {
    double *points = bump_take(bump, rows * schema->dimension * sizeof *points);
    for (size_t row = 0; row < rows; row++)
        point_unpack(schema, ref_point(refs[row], schema->width), points + row * schema->dimension);
    return points;
}

static const int64_t *copy_expiry(bump_allocator *bump, const znear_view *view, const point_ref *refs, size_t rows) {
    int64_t *times = bump_take(bump, rows * sizeof *times);
    for (size_t row = 0; row < rows; row++) times[row] = ref_value(view_values(view, refs[row]), EXPIRY_COLUMN).cell;
    return times;
}

static const znear_text *copy_text_ids(bump_allocator *bump, const cell *ids, size_t rows) {
    znear_text *texts = bump_take(bump, rows * sizeof *texts);
    for (size_t row = 0; row < rows; row++) texts[row] = bump_text(bump, cell_text(&ids[row]));
    return texts;
}

znear_status results_add_sources(znear_results *results, const schema *schema) {
    const cell *ids = results->memory->source_ids.data;
    if (!schema->text_ids) {
        results->sources.numbers = (const uint64_t *)ids;
        return ZNEAR_OK;
    }
    size_t bytes = results->query_count * sizeof(znear_text);
    for (size_t i = 0; i < results->query_count; i++) bytes += cell_text(&ids[i]).size;
    bump_allocator bump;
    TRY(bump_open(&bump, &results->memory->source_texts, bytes));
    results->sources.texts = copy_text_ids(&bump, ids, results->query_count);
    return ZNEAR_OK;
}

znear_status results_copy_details(znear_results *results, const znear_view *view, const selection *selection,
                                  size_t rows) {
    results_memory *memory = results->memory;
    const point_ref *refs = memory->refs.data;
    const schema *schema = view_schema(view);
    gathered values;
    TRY(gather(memory, view, selection, rows, &values));
    size_t text = values.text_bytes;
    if (rows > 1 && text + rows * selection_row_bytes(selection, schema) > selection->max_bytes)
        return FAIL_TOO_LARGE(selection);

    if (UNLIKELY(selection->regions)) TRY(results_add_regions(results, view, selection, rows));

    bump_allocator bump;
    size_t row_bytes = (schema->text_ids ? sizeof(znear_text) : 0) +
                       sizeof(double) * ((selection->points ? schema->dimension : 0) + selection->expiry);
    TRY(bump_open(&bump, &memory->details, text + rows * row_bytes + selection->field_count * column_bytes(rows)));
    if (schema->text_ids) results->text_ids = copy_text_ids(&bump, memory->ids.data, rows);
    if (selection->points) results->points = copy_points(&bump, schema, refs, rows);
    if (selection->expiry) results->expires_at = copy_expiry(&bump, view, refs, rows);
    if (selection->field_count == 0) return ZNEAR_OK;
    znear_column *columns = bump_take(&bump, selection->field_count * sizeof *columns);
    for (int i = 0; i < selection->field_count; i++)
        copy_field(&bump, view, selection->fields[i], values.cells + i * rows, values.absent + i * rows, rows,
                   &columns[i]);
    results->columns = columns;
    results->column_count = (size_t)selection->field_count;
    return ZNEAR_OK;
}
