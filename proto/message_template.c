#include "message_template.h"

#include <assert.h>

#include "varint.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(void *) == 8, "lists lie in memory as on the wire");

enum { ID_WORD = 1 << sizeof(ProtobufCMessage) / 8 };

static void *pointer_at(const void *memory, size_t offset) {
    void *pointer;
    memcpy(&pointer, (const char *)memory + offset, sizeof pointer);
    return pointer;
}

/* ---- Building ---- */

bool message_template_count_miss(message_template *self, size_t size_after_id) {
    size_t misses = ++self->misses;
    return size_after_id <= TEMPLATE_MAX_BYTES && (misses == 2 || misses == 8 || misses % 64 == 0);
}

/* Where a pointer lies: in which part, and at which offset in it. */
typedef struct pointer_slot {
    size_t part, offset;
} pointer_slot;

/* A range of offsets in body_after_id. */
typedef struct wire_span {
    size_t at, end;
} wire_span;

static bool append_part(message_template *self, pointer_slot from, const void *memory, size_t size,
                        size_t variable_span) {
    size_t padded = size / 8 * 8 + 8; /* Strings have a NUL after them. */
    if (self->part_count == TEMPLATE_MAX_PARTS || padded > sizeof self->image - self->image_size) return false;
    char *copy = memset((char *)self->image + self->image_size, 0, padded);
    if (variable_span == 0) memcpy(copy, memory, size);
    self->parts[self->part_count++] = (template_part){0,
                                                      (uint16_t)from.part,
                                                      (uint16_t)from.offset,
                                                      (uint16_t)self->image_size,
                                                      (uint16_t)size,
                                                      (uint16_t)variable_span};
    self->image_size += padded;
    return true;
}

static void *target_of(const message_template *self, pointer_slot from) {
    return pointer_at(self->image, self->parts[from.part].image_offset + from.offset);
}

static bool add_part(message_template *self, pointer_slot from, size_t size, size_t variable_span) {
    if (size == 0) return true;
    if (from.offset / 8 >= 64) return false;
    self->parts[from.part].pointers |= UINT64_C(1) << from.offset / 8;
    return append_part(self, from, target_of(self, from), size, variable_span);
}

/* Reads a field's tag and moves `left` past the field. *value is its bytes, or empty for a varint. */
static bool read_field(const message_template *self, wire_span *left, uint64_t *tag, wire_span *value) {
    uint64_t length = 0;
    size_t used = varint_read(self->body_after_id + left->at, left->end - left->at, tag);
    left->at += used;
    if (*tag % 8 == PROTOBUF_C_WIRE_TYPE_64BIT)
        length = 8;
    else if (*tag % 8 == PROTOBUF_C_WIRE_TYPE_VARINT || *tag % 8 == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
        left->at += varint_read(self->body_after_id + left->at, left->end - left->at, &length);
    else
        return false;
    if (*tag % 8 == PROTOBUF_C_WIRE_TYPE_VARINT) length = 0;
    *value = (wire_span){left->at, left->at + length};
    if (used == 0 || length > left->end - left->at) return false;
    left->at += length;
    return true;
}

static bool build_fields(message_template *self, const ProtobufCMessageDescriptor *type, wire_span left,
                         uint64_t last_number);

/* Adds the parts for one string or message, which lies at `member`. */
static bool build_item(message_template *self, const ProtobufCFieldDescriptor *field, pointer_slot member,
                       wire_span value) {
    const ProtobufCMessageDescriptor *type = field->descriptor;
    if (field->type == PROTOBUF_C_TYPE_MESSAGE)
        return add_part(self, member, type->sizeof_message, 0) && build_fields(self, type, value, 0);
    member.offset += offsetof(ProtobufCBinaryData, data);
    return add_part(self, member, value.end - value.at, value.at);
}

/* Adds the parts for a repeated field. `value` is its first item on the wire, and `left` starts with the others. */
static bool build_list(message_template *self, const ProtobufCFieldDescriptor *field, pointer_slot member, size_t count,
                       wire_span value, wire_span *left) {
    ProtobufCType type = field->type;
    if (type == PROTOBUF_C_TYPE_DOUBLE || type == PROTOBUF_C_TYPE_FIXED64 || type == PROTOBUF_C_TYPE_SFIXED64)
        return value.end - value.at == 8 * count && add_part(self, member, 8 * count, value.at);
    if (type == PROTOBUF_C_TYPE_FLOAT)
        return value.end - value.at == 4 * count && add_part(self, member, 4 * count, value.at);
    if (type == PROTOBUF_C_TYPE_UINT32) return add_part(self, member, 4 * count, 0);
    if (type != PROTOBUF_C_TYPE_MESSAGE && type != PROTOBUF_C_TYPE_BYTES) return false;
    size_t list = self->part_count, item_size = type == PROTOBUF_C_TYPE_BYTES ? sizeof(ProtobufCBinaryData) : 8;
    bool built =
        add_part(self, member, count * item_size, 0) && build_item(self, field, (pointer_slot){list, 0}, value);
    for (uint64_t item = 1, tag; built && item < count; item++)
        built = read_field(self, left, &tag, &value) && tag / 8 == field->id &&
                build_item(self, field, (pointer_slot){list, item * item_size}, value);
    return built;
}

/* Adds the parts for the fields of the message that was added last. Refuses fields that protobuf would merge or
 * overwrite. */
static bool build_fields(message_template *self, const ProtobufCMessageDescriptor *type, wire_span left,
                         uint64_t last_number) {
    size_t owner = self->part_count - 1;
    const char *message = (char *)self->image + self->parts[owner].image_offset;
    wire_span checked = left, value;
    for (uint64_t tag, previous = last_number; checked.at < checked.end; previous = tag / 8) {
        if (!read_field(self, &checked, &tag, &value) || tag > UINT16_MAX || tag / 8 < previous) return false;
        const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field(type, (unsigned)(tag / 8));
        if (field == NULL || (tag / 8 == previous && field->label != PROTOBUF_C_LABEL_REPEATED)) return false;
    }
    for (uint64_t tag; left.at < left.end; last_number = tag / 8) {
        if (!read_field(self, &left, &tag, &value) || tag / 8 == last_number) return false;
        const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field(type, (unsigned)(tag / 8));
        const void *quantifier = message + field->quantifier_offset;
        bool has_length = tag % 8 == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
        if ((field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) && memcmp(quantifier, &field->id, 4) != 0) return false;
        if (field->label == PROTOBUF_C_LABEL_REPEATED) {
            size_t count = (size_t)pointer_at(quantifier, 0);
            if (!has_length || !build_list(self, field, (pointer_slot){owner, field->offset}, count, value, &left))
                return false;
        } else if (field->type == PROTOBUF_C_TYPE_MESSAGE || field->type == PROTOBUF_C_TYPE_BYTES) {
            if (!build_item(self, field, (pointer_slot){owner, field->offset}, value)) return false;
        }
    }
    return true;
}

void message_template_build(message_template *self, const ProtobufCMessage *message, const uint8_t *body_after_id,
                            size_t size) {
    assert(size <= TEMPLATE_MAX_BYTES);
    const ProtobufCMessageDescriptor *type = message->descriptor;
    self->part_count = self->image_size = 0;
    self->size_after_id = size;
    memcpy(self->body_after_id, body_after_id, size);
    bool built = append_part(self, (pointer_slot){0}, message, type->sizeof_message, 0) &&
                 build_fields(self, type, (wire_span){0, size}, 1);
    self->type = built ? type : NULL;
}

/* ---- Using ---- */

bool message_template_matches(const message_template *self, const ProtobufCMessageDescriptor *type,
                              const uint8_t *body_after_id, size_t size) {
    if (self->type != type || size != self->size_after_id) return false;
    uint8_t differing = 0;
    size_t at = 0;
    for (const template_part *next = self->parts; next < self->parts + self->part_count; next++) {
        if (next->variable_span == 0) continue;
        for (; at < next->variable_span; at++) differing |= body_after_id[at] ^ self->body_after_id[at];
        at += next->size;
    }
    for (; at < size; at++) differing |= body_after_id[at] ^ self->body_after_id[at];
    return differing == 0;
}

void *message_template_unpack(message_template *self, uint64_t id, const uint8_t *body_after_id, arena *arena) {
    assert(self->type != NULL);
    char *image = arena_copy(arena, self->image, self->image_size);
    if (image == NULL) return NULL;
    for (const template_part *next = self->parts + 1; next < self->parts + self->part_count; next++) {
        assert(next->parent < next - self->parts);
        char *memory = image + next->image_offset;
        memcpy(image + self->parts[next->parent].image_offset + next->slot, &memory, sizeof memory);
        if (next->variable_span != 0) memcpy(memory, body_after_id + next->variable_span, next->size);
    }
    *message_id((ProtobufCMessage *)image) = id;
    self->misses = 0;
    return image;
}

/* Compares memory, ignoring each 8-byte word whose bit is set in `words`. */
static bool equal_except_words(uint64_t words, const char *a, const char *b, size_t size) {
    uintptr_t differing = 0;
    size_t at = 0;
    for (; at + 8 <= size; at += 8, words >>= 1)
        differing |= ((uintptr_t)pointer_at(a, at) ^ (uintptr_t)pointer_at(b, at)) & ((words & 1) - 1);
    return differing == 0 && (at == size || memcmp(a + at, b + at, 4) == 0);
}

/* A part is compared before those that it points to, since it holds their sizes. */
bool message_template_pack(message_template *self, const ProtobufCMessage *message, uint8_t *body_after_id) {
    if (self->type != message->descriptor) return false;
    const void *addresses[TEMPLATE_MAX_PARTS];
    for (size_t i = 0; i < self->part_count; i++) {
        const template_part *next = &self->parts[i];
        const void *memory = addresses[i] = i == 0 ? message : pointer_at(addresses[next->parent], next->slot);
        if (memory == NULL) return false;
        if (next->variable_span != 0) continue;
        if (!equal_except_words(i == 0 ? next->pointers | ID_WORD : next->pointers,
                                (char *)self->image + next->image_offset, memory, next->size))
            return false;
    }
    memcpy(body_after_id, self->body_after_id, self->size_after_id);
    for (size_t i = 1; i < self->part_count; i++)
        if (self->parts[i].variable_span != 0)
            memcpy(body_after_id + self->parts[i].variable_span, addresses[i], self->parts[i].size);
    self->misses = 0;
    return true;
}
