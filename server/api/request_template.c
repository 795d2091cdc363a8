#include "api/request_template.h"

#include "varint.h"

/* ---- Making ---- */

/* A field whose value may differ between the requests of a batch. */
typedef struct variable_field {
    const ProtobufCMessageDescriptor *message;
    size_t offset; /* of its member */
    placeholder_role role;
} variable_field;

#define VARIABLE(name, Type, member, role)                                                                             \
    { &znear__##name##__descriptor, offsetof(Znear__##Type, member), role }

static const variable_field variable_fields[] = {
    VARIABLE(request, Request, id, PLACEHOLDER_REQUEST_ID),
    VARIABLE(points, Points, coordinates, PLACEHOLDER_COORDINATES),
    VARIABLE(points, Points, floats, PLACEHOLDER_FLOATS),
    VARIABLE(points, Points, lat, PLACEHOLDER_LAT),
    VARIABLE(points, Points, lon, PLACEHOLDER_LON),
    VARIABLE(change, Change, ids, PLACEHOLDER_ID),
    VARIABLE(change, Change, text_ids, PLACEHOLDER_TEXT_ID),
    VARIABLE(change, Change, ttl_ms, PLACEHOLDER_TTL),
    VARIABLE(change, Change, expires_at, PLACEHOLDER_EXPIRY),
    VARIABLE(column, Column, ints, PLACEHOLDER_COLUMN),
    VARIABLE(column, Column, doubles, PLACEHOLDER_COLUMN),
    VARIABLE(column, Column, texts, PLACEHOLDER_COLUMN),
    VARIABLE(value, Value, integer, PLACEHOLDER_PARAMETER), /* and the other scalars of its union */
};

typedef struct template_builder {
    request_template *made;
    size_t at;      /* in the body */
    size_t same_at; /* where the bytes begin that no step has yet */
    int columns, parameters;
} template_builder;

/* Ends the run of bytes that must be the same. The step itself covers those up to `end`. */
static bool add_step(template_builder *self, int kind, size_t end) {
    request_template *made = self->made;
    if (made->step_count == TEMPLATE_STEPS) return false;
    made->steps[made->step_count++] = (template_step){(uint16_t)self->same_at, (uint16_t)(self->at - self->same_at),
                                                      (uint16_t)(end - self->at), kind};
    self->at = self->same_at = end;
    return true;
}

int template_find(const request_template *pattern, placeholder_role role, int index) {
    for (int i = 0; i < pattern->placeholder_count; i++)
        if (pattern->placeholders[i].role == role && pattern->placeholders[i].index == index) return i;
    return -1;
}

static bool add_placeholder(template_builder *self, placeholder_role role, int kind, size_t end) {
    request_template *made = self->made;
    int index = role == PLACEHOLDER_COLUMN      ? self->columns - 1
                : role == PLACEHOLDER_PARAMETER ? self->parameters - 1
                                                : 0;
    if (made->placeholder_count == TEMPLATE_PLACEHOLDERS || template_find(made, role, index) >= 0) return false;
    made->placeholders[made->placeholder_count++] = (placeholder){role, index};
    return add_step(self, kind, end);
}

/* NULL if the field must be the same in all. */
static const variable_field *find_variable(const ProtobufCMessageDescriptor *message,
                                           const ProtobufCFieldDescriptor *field) {
    for (const variable_field *each = variable_fields; each != variable_fields + COUNT_OF(variable_fields); each++)
        if (each->message == message && each->offset == field->offset) return each;
    return NULL;
}

static bool add_message(template_builder *self, const ProtobufCMessageDescriptor *type, size_t end, int depth);

/* The field's tag has been passed. */
static bool add_field(template_builder *self, const ProtobufCMessageDescriptor *type,
                      const ProtobufCFieldDescriptor *field, unsigned wire_type, size_t end, int depth) {
    uint64_t length = 0;
    bool has_length = wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    bool has_varint = has_length || wire_type == PROTOBUF_C_WIRE_TYPE_VARINT;
    if (!has_varint && wire_type != PROTOBUF_C_WIRE_TYPE_64BIT) return false;
    size_t start = self->at + (has_varint ? varint_read(self->made->body + self->at, end - self->at, &length) : 0);
    size_t size = has_length ? length : has_varint ? 0 : sizeof(uint64_t);
    if ((has_varint && start == self->at) || size > end - start) return false;

    /* A region's points are not the query's, and must be the same in all. */
    if (field->type == PROTOBUF_C_TYPE_MESSAGE && field->descriptor != &znear__regions__descriptor) {
        self->columns += field->descriptor == &znear__column__descriptor;
        self->parameters += field->descriptor == &znear__value__descriptor;
        return add_step(self, STEP_OPEN, start) && add_message(self, field->descriptor, start + size, depth + 1);
    }
    const variable_field *variable = find_variable(type, field);
    if (variable == NULL) {
        self->at = start + size;
        return true;
    }
    if (field->type == PROTOBUF_C_TYPE_BYTES) return add_placeholder(self, variable->role, STEP_BYTES, start + size);
    if (wire_type == PROTOBUF_C_WIRE_TYPE_VARINT) return add_placeholder(self, variable->role, STEP_VARINT, start);
    self->at = start; /* A list of numbers keeps its length. */
    return add_placeholder(self, variable->role, STEP_FIXED, start + size);
}

/* Whatever protobuf would merge or overwrite is refused. */
static bool add_message(template_builder *self, const ProtobufCMessageDescriptor *type, size_t end, int depth) {
    uint64_t seen = 0;
    unsigned last_oneof = 0;
    while (self->at < end) {
        uint64_t tag;
        self->at += varint_read(self->made->body + self->at, end - self->at, &tag);
        const ProtobufCFieldDescriptor *field =
            tag / 8 < 64 ? protobuf_c_message_descriptor_get_field(type, (unsigned)(tag / 8)) : NULL;
        if (field == NULL || depth == TEMPLATE_DEPTH) return false;
        bool in_oneof = (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) != 0;
        if (in_oneof && field->quantifier_offset == last_oneof) return false;
        if (field->label != PROTOBUF_C_LABEL_REPEATED && (seen >> field->id & 1)) return false;
        last_oneof = in_oneof ? field->quantifier_offset : last_oneof;
        seen |= UINT64_C(1) << field->id;
        if (!add_field(self, type, field, tag % 8, end, depth)) return false;
    }
    return add_step(self, STEP_CLOSE, end);
}

bool template_make(request_template *made, const frame *frame) {
    made->body = frame->body;
    made->step_count = made->placeholder_count = 0;
    return frame->body_size <= TEMPLATE_BYTES &&
           add_message(&(template_builder){made}, &znear__request__descriptor, frame->body_size, 0);
}

/* ---- Matching ---- */

/* These runs are short, and a call would cost more than the comparing. */
static inline bool same_bytes(const uint8_t *a, const uint8_t *b, size_t size) {
    uint64_t differing = 0;
    size_t at = 0;
    for (; at + sizeof(uint64_t) <= size; at += sizeof(uint64_t)) {
        uint64_t x, y;
        memcpy(&x, a + at, sizeof x);
        memcpy(&y, b + at, sizeof y);
        differing |= x ^ y;
    }
    for (; at < size; at++) differing |= a[at] ^ b[at];
    return differing == 0;
}

/* protobuf-c takes a length of at most five bytes, and no honest one here has more than two. */
static inline const uint8_t *read_length(const uint8_t *at, const uint8_t *end, uint64_t *length) {
    size_t used = varint_read(at, MIN((size_t)(end - at), 2), length);
    return used > 0 && *length <= (size_t)(end - at) - used ? at + used : NULL;
}

bool template_match(const request_template *pattern, const frame *frame, binding *bindings) {
    const uint8_t *at = frame->body, *end = at + frame->body_size, *outer_ends[TEMPLATE_DEPTH + 2] = {end};
    int depth = 1;
    for (const template_step *step = pattern->steps; step != pattern->steps + pattern->step_count; step++) {
        if (step->same_size > end - at || !same_bytes(at, pattern->body + step->same_at, step->same_size)) return false;
        at += step->same_size;
        uint64_t size = step->size;
        switch (step->kind) {
        case STEP_OPEN:
            if ((at = read_length(at, end, &size)) == NULL) return false;
            outer_ends[depth++] = end;
            end = at + size;
            continue;
        case STEP_CLOSE:
            if (at != end) return false;
            end = outer_ends[--depth];
            continue;
        case STEP_VARINT:
            size = varint_read(at, (size_t)(end - at), &bindings++->size);
            if (size == 0) return false;
            at += size;
            continue;
        case STEP_BYTES:
            if ((at = read_length(at, end, &size)) == NULL) return false;
            break;
        case STEP_FIXED:
            if (size > (size_t)(end - at)) return false;
        }
        *bindings++ = (binding){at, size};
        at += size;
    }
    return true;
}
