#include "frame.h"

enum { MAX_LENGTH_BYTES = 5, MAX_VARINT_BYTES = 10, ID_TAG = 1 << 3 };

/* Returns the bytes used, or 0 if the varint does not end within `size`. */
static size_t read_varint(const uint8_t *data, size_t size, uint64_t *value) {
    *value = 0;
    for (size_t at = 0; at < size && at < MAX_VARINT_BYTES; at++) {
        *value |= (uint64_t)(data[at] & 0x7f) << (7 * at);
        if (data[at] < 0x80) return at + 1;
    }
    return 0;
}

frame_state frame_find(const uint8_t *data, size_t size, size_t limit, frame *found) {
    uint64_t length;
    size_t header = read_varint(data, size < MAX_LENGTH_BYTES ? size : MAX_LENGTH_BYTES, &length);
    found->size = 0;
    if (length > limit || (header == 0 && size >= MAX_LENGTH_BYTES)) return FRAME_TOO_LARGE;
    if (header == 0) return FRAME_PARTIAL;
    *found = (frame){.body = data + header, .body_size = length, .size = header + length};
    return found->size <= size ? FRAME_WHOLE : FRAME_PARTIAL;
}

bool frame_append(bytes *out, const ProtobufCMessage *message) {
    size_t size = protobuf_c_message_get_packed_size(message);
    if (size > MAX_FRAME_BYTES) return false;
    uint8_t *at = bytes_room(out, MAX_LENGTH_BYTES + size);
    if (at == NULL) return true;
    size_t rest = size;
    for (; rest >= 0x80; rest >>= 7) *at++ = (uint8_t)(rest | 0x80);
    *at++ = (uint8_t)rest;
    out->size = (size_t)(at - out->data) + protobuf_c_message_pack(message, at);
    return true;
}

static void *allocate(void *arena, size_t size) {
    char *memory = arena_allocate(arena, size + 1);
    if (memory != NULL) memory[size] = '\0';
    return memory;
}

static void forget(void *arena, void *pointer) {
    (void)arena, (void)pointer;
}

void *frame_unpack_beside(const frame *frame, const ProtobufCMessageDescriptor *type, arena *arena) {
    ProtobufCAllocator allocator = {.alloc = allocate, .free = forget, .allocator_data = arena};
    return protobuf_c_message_unpack(type, &allocator, frame->body_size, frame->body);
}

size_t frame_unpack_budget(const frame *frame) {
    /* The costliest honest frames are columns of empty texts, at about 40 times their size. */
    const size_t least = 1 << 20, most = (size_t)1 << 30, budget = least + 64 * frame->body_size;
    return budget < most ? budget : most;
}

void *frame_unpack(const frame *frame, const ProtobufCMessageDescriptor *type, arena *arena) {
    arena_reset(arena, frame_unpack_budget(frame));
    return frame_unpack_beside(frame, type, arena);
}

uint64_t frame_id(const frame *frame) {
    uint64_t id = 0;
    if (frame->body_size > 0 && frame->body[0] == ID_TAG) read_varint(frame->body + 1, frame->body_size - 1, &id);
    return id;
}

const ProtobufCMessageDescriptor *message_with_unknown_part(const ProtobufCMessage *message) {
    const ProtobufCMessageDescriptor *type = message->descriptor, *found = NULL;
    if (message->n_unknown_fields > 0) return type;
    for (unsigned which = 0; which < type->n_fields; which++) {
        const ProtobufCFieldDescriptor *field = &type->fields[which];
        const void *member = (const char *)message + field->offset;
        const void *quantifier = (const char *)message + field->quantifier_offset;
        if (field->type == PROTOBUF_C_TYPE_ENUM) {
            int value = *(const int *)member;
            if (value != 0 && protobuf_c_enum_descriptor_get_value(field->descriptor, value) == NULL) return type;
        }
        if (field->type != PROTOBUF_C_TYPE_MESSAGE) continue;
        if ((field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) && *(const uint32_t *)quantifier != field->id) continue;
        bool repeated = field->label == PROTOBUF_C_LABEL_REPEATED;
        ProtobufCMessage *const *parts = repeated ? *(ProtobufCMessage * *const *)member : member;
        size_t count = repeated ? *(const size_t *)quantifier : *parts != NULL;
        for (size_t i = 0; i < count; i++)
            if ((found = message_with_unknown_part(parts[i])) != NULL) return found;
    }
    return NULL;
}

Znear__Points *points_pack(arena *arena, const double *values, size_t count, size_t dimension, bool geo) {
    Znear__Points *points = ARENA_ARRAY(arena, Znear__Points, 1);
    double *columns = geo ? ARENA_ARRAY(arena, double, 2 * count) : (double *)values;
    if (points == NULL || (geo && columns == NULL)) return NULL;
    *points = (Znear__Points)ZNEAR__POINTS__INIT;
    if (geo) {
        for (size_t i = 0; i < count; i++) columns[i] = values[2 * i], columns[count + i] = values[2 * i + 1];
        points->n_lat = points->n_lon = count;
        points->lat = columns, points->lon = columns + count;
    } else {
        points->dimension = (uint32_t)dimension;
        points->n_coordinates = count * dimension;
        points->coordinates = columns;
    }
    return points;
}

bool points_unpack(arena *arena, const Znear__Points *points, point_list *list) {
    *list = (point_list){0};
    if (points == NULL) return true;
    if (points->n_lat == 0 && points->n_lon == 0) {
        if (points->n_coordinates == 0) return true;
        list->dimension = points->dimension != 0 ? points->dimension : points->n_coordinates;
        list->count = points->n_coordinates / list->dimension;
        list->values = points->coordinates;
        return points->n_coordinates % list->dimension == 0;
    }
    if (points->n_lat != points->n_lon || points->n_coordinates > 0) return false;
    double *values = ARENA_ARRAY(arena, double, 2 * points->n_lat);
    if (values == NULL) return false;
    for (size_t i = 0; i < points->n_lat; i++) values[2 * i] = points->lat[i], values[2 * i + 1] = points->lon[i];
    *list = (point_list){.values = values, .count = points->n_lat, .dimension = 2, .geo = true};
    return true;
}
