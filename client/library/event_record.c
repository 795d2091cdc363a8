#include "event_record.h"

enum { WORD = sizeof(uint64_t), TYPE_BITS = 8 };

/* With its NUL. */
static size_t padded_size(size_t text_size) {
    return (text_size / WORD + 1) * WORD;
}

/* ---- Packing. A value is a word with its type and the size of its text, and then its number or its text. ---- */

static void put_word(bytes *out, uint64_t word) {
    bytes_append(out, &word, WORD);
}

static void put_number(bytes *out, znear_client_type type, const void *number) {
    put_word(out, type);
    bytes_append(out, number, WORD);
}

static void put_text(bytes *out, znear_client_text text) {
    put_word(out, text.size << TYPE_BITS | ZNEAR_CLIENT_TEXT);
    bytes_append(out, text.bytes, text.size);
    bytes_append(out, &(uint64_t){0}, padded_size(text.size) - text.size);
}

static void put_key(bytes *out, const decoded_reply *reply, size_t row) {
    const Znear__Events *events = reply->events;
    if (reply->reply.text_ids != NULL)
        put_text(out, reply->reply.text_ids[row]);
    else
        put_number(out, ZNEAR_CLIENT_UINT, &reply->reply.ids[row]);
    if (events->n_text_zones > 0)
        put_text(out, (znear_client_text){(const char *)events->text_zones[row].data, events->text_zones[row].len});
    else if (events->n_zones > 0)
        put_number(out, ZNEAR_CLIENT_UINT, &events->zones[row]);
    else
        put_number(out, ZNEAR_CLIENT_NULL, &(uint64_t){0});
}

/* False if the row has no value there. */
static bool put_field(bytes *out, const znear_client_column *column, size_t row) {
    if (column->absent != NULL && column->absent[row]) return false;
    put_text(out, znear_client_text_of(column->name));
    if (column->ints != NULL)
        put_number(out, ZNEAR_CLIENT_INT, &column->ints[row]);
    else if (column->doubles != NULL)
        put_number(out, ZNEAR_CLIENT_DOUBLE, &column->doubles[row]);
    else
        put_text(out, column->texts[row]);
    return true;
}

/* Returns the number of fields. */
static uint32_t put_row(bytes *out, const znear_client_reply *rows, size_t row) {
    size_t dimension = rows->points.count > 0 ? rows->points.dimension : 0;
    bytes_append(out, rows->distances != NULL ? &rows->distances[row] : &(double){0}, WORD);
    put_word(out, rows->expires_at != NULL ? (uint64_t)rows->expires_at[row] : 0);
    put_word(out, dimension);
    if (dimension > 0) bytes_append(out, rows->points.values + row * dimension, dimension * WORD);
    uint32_t field_count = 0;
    for (size_t i = 0; i < rows->column_count; i++) field_count += put_field(out, &rows->columns[i], row);
    return field_count;
}

void records_append(bytes *out, const decoded_reply *reply) {
    const Znear__Events *events = reply->events;
    for (size_t row = 0; row < reply->reply.count; row++) {
        event_record header = {.kind = events->kinds[row], .cause = events->n_causes > 0 ? events->causes[row] : 0};
        size_t start = out->size;
        bytes_append(out, &header, sizeof header);
        put_key(out, reply, row);
        size_t key_end = out->size;
        header.field_count = put_row(out, &reply->reply, row);
        if (out->failed) return;
        header.key_size = (uint32_t)(key_end - start - sizeof header);
        header.row_size = (uint32_t)(out->size - key_end);
        memcpy(out->data + start, &header, sizeof header);
    }
}

/* ---- Comparing ---- */

int record_compare(const void *left, const void *right) {
    const event_record *one = left, *other = right;
    if (one->key_size != other->key_size) return one->key_size < other->key_size ? -1 : 1;
    return memcmp(one->body, other->body, one->key_size);
}

bool record_has_same_row(const event_record *left, const event_record *right) {
    return left->row_size == right->row_size &&
           memcmp(left->body + left->key_size, right->body + right->key_size, left->row_size) == 0;
}

/* ---- Unpacking ---- */

static void take_word(const uint8_t **at, void *word) {
    memcpy(word, *at, WORD);
    *at += WORD;
}

static znear_client_value take_value(const uint8_t **at) {
    uint64_t tag;
    take_word(at, &tag);
    znear_client_value value = {.type = tag & ((1 << TYPE_BITS) - 1)};
    switch (value.type) {
    case ZNEAR_CLIENT_TEXT:
        value.text = (znear_client_text){(const char *)*at, tag >> TYPE_BITS};
        *at += padded_size(value.text.size);
        break;
    case ZNEAR_CLIENT_INT: take_word(at, &value.integer); break;
    case ZNEAR_CLIENT_DOUBLE: take_word(at, &value.real); break;
    default: take_word(at, &value.unsigned_integer);
    }
    return value;
}

static znear_client_event unpack(const event_record *record, arena *arena) {
    const uint8_t *at = record->body;
    uint64_t dimension;
    znear_client_event event = {record->kind, record->cause, .field_count = record->field_count};
    event.id = take_value(&at);
    event.zone = take_value(&at);
    take_word(&at, &event.distance);
    take_word(&at, &event.expires_at);
    take_word(&at, &dimension);
    event.dimension = dimension;
    event.point = dimension > 0 ? (const double *)at : NULL;
    at += dimension * WORD;
    znear_client_named_value *fields =
        event.field_count > 0 ? ARENA_ARRAY(arena, znear_client_named_value, event.field_count) : NULL;
    for (size_t i = 0; fields != NULL && i < event.field_count; i++) {
        fields[i].name = take_value(&at).text.bytes;
        fields[i].value = take_value(&at);
    }
    event.fields = fields;
    return event;
}

void records_unpack(const bytes *records, arena *arena, znear_client_part *part) {
    size_t count = 0;
    for (const event_record *each = NULL; (each = record_after(records, each)) != NULL;) count++;
    znear_client_event *events = count > 0 ? ARENA_ARRAY(arena, znear_client_event, count) : NULL;
    part->events = events;
    part->count = count;
    for (const event_record *each = NULL; events != NULL && (each = record_after(records, each)) != NULL;)
        *events++ = unpack(each, arena);
}
