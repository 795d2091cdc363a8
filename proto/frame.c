#include "frame.h"

#include "floats.h"

#include "message_template.h"
#include "varint.h"

enum { MAX_LENGTH_BYTES = 5, ID_TAG = 1 << 3 };

static _Thread_local message_template incoming, outgoing;

frame_state frame_find(const uint8_t *data, size_t size, size_t limit, frame *found) {
    uint64_t length;
    size_t header = varint_read(data, size < MAX_LENGTH_BYTES ? size : MAX_LENGTH_BYTES, &length);
    found->size = 0;
    if (length > limit || (header == 0 && size >= MAX_LENGTH_BYTES)) return FRAME_TOO_LARGE;
    if (header == 0) return FRAME_PARTIAL;
    *found = (frame){.body = data + header, .body_size = length, .size = header + length};
    return found->size <= size ? FRAME_WHOLE : FRAME_PARTIAL;
}

/* Returns the size of the id field, including its tag; 0 if the body does not start with it. */
static size_t read_id(const uint8_t *body, size_t size, uint64_t *id) {
    *id = 0;
    size_t used = size > 0 && body[0] == ID_TAG ? varint_read(body + 1, size - 1, id) : 0;
    return used > 0 ? 1 + used : 0;
}

uint64_t frame_id(const frame *frame) {
    uint64_t id;
    read_id(frame->body, frame->body_size, &id);
    return id;
}

static bool append_by_template(bytes *out, const ProtobufCMessage *message) {
    uint64_t id = *message_id(message);
    size_t body_size = 1 + varint_size(id) + outgoing.size_after_id, size = varint_size(body_size) + body_size;
    if (id == 0 || out->failed || size > out->capacity - out->size) return false;
    uint8_t *at = varint_write(out->data + out->size, body_size);
    *at++ = ID_TAG;
    if (!message_template_pack(&outgoing, message, varint_write(at, id))) return false;
    out->size += size;
    return true;
}

bool frame_append(bytes *out, const ProtobufCMessage *message) {
    if (append_by_template(out, message)) return true;
    size_t size = protobuf_c_message_get_packed_size(message);
    if (size > MAX_FRAME_BYTES) return false;
    uint8_t *body = bytes_room(out, MAX_LENGTH_BYTES + size);
    if (body == NULL) return true;
    body = varint_write(body, size);
    out->size = (size_t)(body - out->data) + protobuf_c_message_pack(message, body);
    size_t id_size = read_id(body, size, &(uint64_t){0});
    if (id_size > 0 && message_template_count_miss(&outgoing, size - id_size))
        message_template_build(&outgoing, message, body + id_size, size - id_size);
    return true;
}

static void *allocate(void *arena, size_t size) {
    char *memory = arena_allocate(arena, size + 1);
    if (memory != NULL) memory[size] = '\0';
    return memory;
}

static void free_nothing(void *arena, void *pointer) {
    (void)arena;
    (void)pointer;
}

static const ProtobufCMessageDescriptor *message_with_unknown_part(const ProtobufCMessage *message) {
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

void *frame_unpack_beside(const frame *frame, const ProtobufCMessageDescriptor *type, arena *arena,
                          const ProtobufCMessageDescriptor **unknown) {
    uint64_t id;
    size_t id_size = read_id(frame->body, frame->body_size, &id), size_after_id = frame->body_size - id_size;
    const uint8_t *body_after_id = frame->body + id_size;
    if (unknown != NULL) *unknown = NULL;
    if (id_size > 0 && message_template_matches(&incoming, type, body_after_id, size_after_id))
        return message_template_unpack(&incoming, id, body_after_id, arena);

    ProtobufCAllocator allocator = {.alloc = allocate, .free = free_nothing, .allocator_data = arena};
    ProtobufCMessage *message = protobuf_c_message_unpack(type, &allocator, frame->body_size, frame->body);
    if (message == NULL) return NULL;
    if (unknown != NULL) *unknown = message_with_unknown_part(message);
    if (id_size > 0 && message_template_count_miss(&incoming, size_after_id) &&
        message_with_unknown_part(message) == NULL)
        message_template_build(&incoming, message, body_after_id, size_after_id);
    return message;
}

size_t frame_unpack_budget(const frame *frame) {
    /* The costliest valid frames are columns of empty texts, which unpack to about 40 times their size. */
    const size_t least = 1 << 20, most = (size_t)1 << 30, budget = least + 64 * frame->body_size;
    return budget < most ? budget : most;
}

void *frame_unpack(const frame *frame, const ProtobufCMessageDescriptor *type, arena *arena) {
    arena_reset(arena, frame_unpack_budget(frame));
    return frame_unpack_beside(frame, type, arena, NULL);
}

Znear__Points *points_pack(arena *arena, const double *values, size_t count, size_t dimension, bool geo) {
    Znear__Points *points = ARENA_ARRAY(arena, Znear__Points, 1);
    double *columns = geo ? ARENA_ARRAY(arena, double, 2 * count) : (double *)values;
    if (points == NULL || (geo && columns == NULL)) return NULL;
    *points = (Znear__Points)ZNEAR__POINTS__INIT;
    if (geo) {
        for (size_t i = 0; i < count; i++) {
            columns[i] = values[2 * i];
            columns[count + i] = values[2 * i + 1];
        }
        points->n_lat = points->n_lon = count;
        points->lat = columns;
        points->lon = columns + count;
    } else {
        points->dimension = (uint32_t)dimension;
        points->n_coordinates = count * dimension;
        points->coordinates = columns;
    }
    return points;
}

const double *floats_widen(arena *arena, const float *floats, size_t count) {
    double *values = ARENA_ARRAY(arena, double, count);
    if (values != NULL) doubles_from_floats(values, floats, count);
    return values;
}

bool points_unpack(arena *arena, const Znear__Points *points, point_list *list) {
    *list = (point_list){0};
    if (points == NULL) return true;
    size_t size = coordinate_count(points);
    if (points->n_lat == 0 && points->n_lon == 0) {
        if (size == 0) return true;
        if (points->n_coordinates > 0 && points->n_floats > 0) return false;
        list->dimension = points->dimension != 0 ? points->dimension : size;
        list->count = size / list->dimension;
        list->values = points->n_floats > 0 ? floats_widen(arena, points->floats, size) : points->coordinates;
        return list->values != NULL && size % list->dimension == 0;
    }
    if (points->n_lat != points->n_lon || size > 0) return false;
    double *values = ARENA_ARRAY(arena, double, 2 * points->n_lat);
    if (values == NULL) return false;
    for (size_t i = 0; i < points->n_lat; i++) {
        values[2 * i] = points->lat[i];
        values[2 * i + 1] = points->lon[i];
    }
    *list = (point_list){.values = values, .count = points->n_lat, .dimension = 2, .geo = true};
    return true;
}
