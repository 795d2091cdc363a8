#include "index/watch/event.h"

static int field_count(const event_format *format, const field_list *fields) {
    return format->all_fields ? fields->count - format->first_field : format->selection.field_count;
}

static int column_at(const event_format *format, int place) {
    return format->all_fields ? format->first_field + place : format->selection.fields[place];
}

/* ---- Encoding ---- */

static char *put(char *at, const void *bytes, size_t size) {
    return (char *)memcpy(at, bytes, size) + size;
}

static char *put_text(char *at, znear_text text) {
    uint16_t size = (uint16_t)text.size;
    return put(put(at, &size, sizeof size), text.bytes, text.size);
}

static char *put_id(char *at, const cell *id, bool is_text) {
    return is_text ? put_text(at, cell_text(id)) : put(at, id, sizeof *id);
}

static char *put_value(char *at, const znear_view *view, value stored) {
    znear_type type = stored.type != ZNEAR_NULL ? field_type(view->fields, stored.column) : ZNEAR_NULL;
    *at++ = (char)type;
    if (type == ZNEAR_NULL) return at;
    if (type == ZNEAR_TEXT) return put_text(at, view_text(view, stored.column, &stored.cell));
    cell number = cell_as(type, stored.type, stored.cell);
    return put(at, &number, sizeof number);
}

static char *put_point(char *at, const schema *schema, point_ref point) {
    for (int axis = 0; axis < schema->dimension; axis++) {
        double coordinate = stored_coordinate(schema->single, ref_point(point, schema->width), axis);
        at = put(at, &coordinate, sizeof coordinate);
    }
    return at;
}

/* Generous. */
static size_t event_bytes(const event_format *format, const znear_view *view, event added, const value *values,
                          int count) {
    enum { FIXED_BYTES = 48, VALUE_BYTES = 1 + sizeof(cell) };

    size_t size = FIXED_BYTES + (size_t)count * VALUE_BYTES;
    if (format->selection.points) size += (size_t)format->dimension * sizeof(double);
    if (format->text_ids) size += cell_text(ref_id(added.point, view_schema(view)->width)).size;
    if (format->text_zones) size += cell_text(added.zone).size;
    for (const value *each = values; each < values + count; each++)
        if (each->type == ZNEAR_TEXT) size += view_text(view, each->column, &each->cell).size;
    return size;
}

znear_status event_append(event_list *list, const event_format *format, const znear_view *view, event added) {
    const schema *schema = view_schema(view);
    point_ref source = view_values(view, added.point);
    int count = field_count(format, view->fields);
    value values[ZNEAR_MAX_FIELDS];
    for (int i = 0; i < count; i++) values[i] = ref_value(source, column_at(format, i));
    TRY(buffer_reserve(&list->bytes, list->size + event_bytes(format, view, added, values, count), 1));

    char *at = (char *)list->bytes.data + list->size;
    *at++ = (char)added.kind;
    *at++ = (char)added.cause;
    at = put_id(at, ref_id(added.point, schema->width), format->text_ids);
    if (format->has_zones) at = put_id(at, added.zone, format->text_zones);
    if (format->has_distances) at = put(at, &added.distance, sizeof added.distance);
    if (format->selection.points) at = put_point(at, schema, added.point);
    if (format->selection.expiry) at = put(at, &(cell){ref_value(source, EXPIRY_COLUMN).cell}, sizeof(cell));
    *at++ = (char)count;
    for (int i = 0; i < count; i++) at = put_value(at, view, values[i]);
    list->size = (size_t)(at - (char *)list->bytes.data);
    list->count++;
    return ZNEAR_OK;
}

znear_status event_append_encoded(event_list *list, const void *bytes, size_t size, size_t count) {
    TRY(buffer_reserve(&list->bytes, list->size + size, 1));
    memcpy((char *)list->bytes.data + list->size, bytes, size);
    list->size += size;
    list->count += count;
    return ZNEAR_OK;
}

/* ---- Decoding ---- */

/* The arrays that events are decoded into. One of ids or of values has room for texts, whatever it holds. */
typedef struct event_columns {
    uint8_t *kinds, *causes;
    void *ids, *zones;
    double *distances, *points;
    int64_t *expires_at;
    znear_column *fields;
    int field_count;
} event_columns;

static size_t decoded_row_bytes(const event_format *format, int fields) {
    size_t numbers = 2 + (format->selection.points ? (size_t)format->dimension : 0);
    return 2 + 2 * sizeof(znear_text) + numbers * sizeof(double) + (size_t)fields * (sizeof(znear_text) + 1);
}

static void *carve(char **memory, size_t size) {
    *memory += size;
    return *memory - size;
}

/* `rows` is a multiple of 8, which keeps the arrays aligned. */
static event_columns lay_out(char *memory, const event_format *format, const field_list *fields, size_t rows) {
    event_columns out = {.field_count = field_count(format, fields)};
    out.fields = carve(&memory, (size_t)out.field_count * sizeof(znear_column));
    out.kinds = carve(&memory, rows);
    out.causes = carve(&memory, rows);
    out.ids = carve(&memory, rows * sizeof(znear_text));
    if (format->has_zones) out.zones = carve(&memory, rows * sizeof(znear_text));
    if (format->has_distances) out.distances = carve(&memory, rows * sizeof(double));
    if (format->selection.points) out.points = carve(&memory, rows * (size_t)format->dimension * sizeof(double));
    if (format->selection.expiry) out.expires_at = carve(&memory, rows * sizeof(int64_t));
    for (int i = 0; i < out.field_count; i++) {
        const znear_field *field = &fields->fields[column_at(format, i)];
        const void *values = carve(&memory, rows * sizeof(znear_text));
        out.fields[i] = (znear_column){
            .name = field->name,
            .type = field->type,
            .ints = field->type == ZNEAR_INT ? values : NULL,
            .doubles = field->type == ZNEAR_DOUBLE ? values : NULL,
            .texts = field->type == ZNEAR_TEXT ? values : NULL,
            .absent = carve(&memory, rows),
        };
    }
    return out;
}

static const char *get(const char *at, void *bytes, size_t size) {
    memcpy(bytes, at, size);
    return at + size;
}

static const char *get_text(const char *at, znear_text *text) {
    uint16_t size;
    at = get(at, &size, sizeof size);
    *text = (znear_text){at, size};
    return at + size;
}

static const char *get_id(const char *at, void *ids, size_t row, bool is_text) {
    return is_text ? get_text(at, (znear_text *)ids + row) : get(at, (uint64_t *)ids + row, sizeof(uint64_t));
}

/* The field may have been added or widened since the event, which then has no value or an int. */
static const char *get_value(const char *at, bool is_encoded, const znear_column *column, size_t row) {
    znear_type type = is_encoded ? (znear_type)*at++ : ZNEAR_NULL;
    znear_text text = {"", 0};
    cell number = 0;
    if (type != ZNEAR_NULL) at = type == ZNEAR_TEXT ? get_text(at, &text) : get(at, &number, sizeof number);
    ((uint8_t *)column->absent)[row] = type == ZNEAR_NULL;
    if (column->type == ZNEAR_TEXT) ((znear_text *)column->texts)[row] = text;
    if (column->type == ZNEAR_INT) ((int64_t *)column->ints)[row] = number;
    if (column->type == ZNEAR_DOUBLE)
        ((double *)column->doubles)[row] = cell_double(cell_as(ZNEAR_DOUBLE, type, number));
    return at;
}

static const char *get_event(const char *at, const event_format *format, const event_columns *out, size_t row) {
    size_t dimension = (size_t)format->dimension;
    out->kinds[row] = (uint8_t)*at++;
    out->causes[row] = (uint8_t)*at++;
    at = get_id(at, out->ids, row, format->text_ids);
    if (out->zones != NULL) at = get_id(at, out->zones, row, format->text_zones);
    if (out->distances != NULL) at = get(at, out->distances + row, sizeof(double));
    if (out->points != NULL) at = get(at, out->points + row * dimension, dimension * sizeof(double));
    if (out->expires_at != NULL) at = get(at, out->expires_at + row, sizeof(int64_t));
    int count = (uint8_t)*at++;
    for (int i = 0; i < out->field_count; i++) at = get_value(at, i < count, &out->fields[i], row);
    return at;
}

static znear_ids ids_of(const void *ids, bool is_text) {
    return is_text ? (znear_ids){.texts = ids} : (znear_ids){.numbers = ids};
}

znear_status events_decode(const event_list *list, const event_format *format, const field_list *fields,
                           event_position *position, buffer *memory, znear_events *out) {
    size_t columns = (size_t)field_count(format, fields);
    size_t row_bytes = decoded_row_bytes(format, (int)columns);
    size_t most = MIN(list->count - position->count, MIN(DECODED_EVENTS, DECODED_BYTES / row_bytes));
    size_t room = round_up(most + 1, 8);
    TRY(buffer_reserve(memory, room * row_bytes + columns * sizeof(znear_column), 1));
    event_columns decoded = lay_out(memory->data, format, fields, room);

    size_t rows = 0;
    for (size_t end = position->offset + DECODED_BYTES; rows < most && position->offset < end; rows++) {
        const char *start = (const char *)list->bytes.data + position->offset;
        position->offset += (size_t)(get_event(start, format, &decoded, rows) - start);
    }
    position->count += rows;
    for (znear_column *each = decoded.fields; each != decoded.fields + columns; each++)
        if (memchr(each->absent, 1, rows) == NULL) each->absent = NULL;

    znear_ids ids = ids_of(decoded.ids, format->text_ids);
    out->rows = (znear_results){.count = rows,
                                .ids = ids.numbers,
                                .text_ids = ids.texts,
                                .distances = decoded.distances,
                                .points = decoded.points,
                                .expires_at = decoded.expires_at,
                                .columns = columns > 0 ? decoded.fields : NULL,
                                .column_count = columns};
    out->kinds = decoded.kinds;
    out->causes = decoded.causes;
    out->zones = ids_of(decoded.zones, format->text_zones);
    return ZNEAR_OK;
}
