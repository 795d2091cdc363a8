#include "stencil.h"

#include "varint.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(void *) == 8, "lists lie in memory as on the wire");

enum { ID_WORD = 1 << sizeof(ProtobufCMessage) / 8 };

static void *pointer_at(const void *memory, size_t offset) {
    void *pointer;
    memcpy(&pointer, (const char *)memory + offset, sizeof pointer);
    return pointer;
}

/* ---- Cutting ---- */

bool stencil_is_due(stencil *stencil, size_t rest_size) {
    size_t misses = ++stencil->misses;
    return rest_size <= STENCIL_BYTES && (misses == 2 || misses == 8 || misses % 64 == 0);
}

/* Where a pointer lies. */
typedef struct slot {
    size_t piece, offset;
} slot;

/* Part of the rest. */
typedef struct span {
    size_t at, end;
} span;

static bool append_piece(stencil *self, slot from, const void *memory, size_t size, size_t hole) {
    size_t padded = size / 8 * 8 + 8; /* Strings have a NUL after them. */
    if (self->piece_count == STENCIL_PIECES || padded > sizeof self->image - self->image_size) return false;
    char *copy = memset((char *)self->image + self->image_size, 0, padded);
    if (hole == 0) memcpy(copy, memory, size);
    self->pieces[self->piece_count++] = (piece){
        0, (uint16_t)from.piece, (uint16_t)from.offset, (uint16_t)self->image_size, (uint16_t)size, (uint16_t)hole};
    self->image_size += padded;
    return true;
}

static void *target_of(const stencil *self, slot from) {
    return pointer_at(self->image, self->pieces[from.piece].place + from.offset);
}

static bool add_piece(stencil *self, slot from, size_t size, size_t hole) {
    if (size == 0) return true;
    if (from.offset / 8 >= 64) return false;
    self->pieces[from.piece].pointers |= UINT64_C(1) << from.offset / 8;
    return append_piece(self, from, target_of(self, from), size, hole);
}

/* Reads a field's tag and moves past its value, which it gives if that has a length. */
static bool read_field(const stencil *self, span *left, uint64_t *tag, span *value) {
    uint64_t length = 0;
    size_t used = varint_read(self->rest + left->at, left->end - left->at, tag);
    left->at += used;
    if (*tag % 8 == PROTOBUF_C_WIRE_TYPE_64BIT)
        length = 8;
    else if (*tag % 8 == PROTOBUF_C_WIRE_TYPE_VARINT || *tag % 8 == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
        left->at += varint_read(self->rest + left->at, left->end - left->at, &length);
    else
        return false;
    if (*tag % 8 == PROTOBUF_C_WIRE_TYPE_VARINT) length = 0;
    *value = (span){left->at, left->at + length};
    return used > 0 && length <= left->end - left->at && (left->at += length, true);
}

static bool cut_fields(stencil *self, const ProtobufCMessageDescriptor *type, span left, uint64_t last_number);

/* A string or a message, at `member`. */
static bool cut_item(stencil *self, const ProtobufCFieldDescriptor *field, slot member, span value) {
    const ProtobufCMessageDescriptor *type = field->descriptor;
    if (field->type == PROTOBUF_C_TYPE_MESSAGE)
        return add_piece(self, member, type->sizeof_message, 0) && cut_fields(self, type, value, 0);
    member.offset += offsetof(ProtobufCBinaryData, data);
    return add_piece(self, member, value.end - value.at, value.at);
}

/* `value` is the list's first, and `left` has the others. */
static bool cut_list(stencil *self, const ProtobufCFieldDescriptor *field, slot member, size_t count, span value,
                     span *left) {
    ProtobufCType type = field->type;
    if (type == PROTOBUF_C_TYPE_DOUBLE || type == PROTOBUF_C_TYPE_FIXED64 || type == PROTOBUF_C_TYPE_SFIXED64)
        return value.end - value.at == 8 * count && add_piece(self, member, 8 * count, value.at);
    if (type == PROTOBUF_C_TYPE_UINT32) return add_piece(self, member, 4 * count, 0);
    if (type != PROTOBUF_C_TYPE_MESSAGE && type != PROTOBUF_C_TYPE_BYTES) return false;
    size_t list = self->piece_count, item_size = type == PROTOBUF_C_TYPE_BYTES ? sizeof(ProtobufCBinaryData) : 8;
    bool cut = add_piece(self, member, count * item_size, 0) && cut_item(self, field, (slot){list, 0}, value);
    for (uint64_t item = 1, tag; cut && item < count; item++)
        cut = read_field(self, left, &tag, &value) && tag / 8 == field->id &&
              cut_item(self, field, (slot){list, item * item_size}, value);
    return cut;
}

/* Of the message that is the latest piece. Whatever protobuf would merge or overwrite is refused. */
static bool cut_fields(stencil *self, const ProtobufCMessageDescriptor *type, span left, uint64_t last_number) {
    size_t owner = self->piece_count - 1;
    const char *message = (char *)self->image + self->pieces[owner].place;
    span checked = left, value;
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
            if (!has_length || !cut_list(self, field, (slot){owner, field->offset}, count, value, &left)) return false;
        } else if (field->type == PROTOBUF_C_TYPE_MESSAGE || field->type == PROTOBUF_C_TYPE_BYTES) {
            if (!cut_item(self, field, (slot){owner, field->offset}, value)) return false;
        }
    }
    return true;
}

void stencil_cut(stencil *stencil, const ProtobufCMessage *message, const uint8_t *rest, size_t size) {
    const ProtobufCMessageDescriptor *type = message->descriptor;
    stencil->piece_count = stencil->image_size = 0;
    stencil->rest_size = size;
    memcpy(stencil->rest, rest, size);
    bool cut = append_piece(stencil, (slot){0}, message, type->sizeof_message, 0) &&
               cut_fields(stencil, type, (span){0, size}, 1);
    stencil->type = cut ? type : NULL;
}

/* ---- Using ---- */

bool stencil_fits_rest(const stencil *stencil, const ProtobufCMessageDescriptor *type, const uint8_t *rest,
                       size_t size) {
    if (stencil->type != type || size != stencil->rest_size) return false;
    uint8_t differing = 0;
    size_t at = 0;
    for (const piece *next = stencil->pieces; next < stencil->pieces + stencil->piece_count; next++) {
        if (next->hole == 0) continue;
        for (; at < next->hole; at++) differing |= rest[at] ^ stencil->rest[at];
        at += next->size;
    }
    for (; at < size; at++) differing |= rest[at] ^ stencil->rest[at];
    return differing == 0;
}

void *stencil_unpack(stencil *stencil, uint64_t id, const uint8_t *rest, arena *arena) {
    char *image = arena_copy(arena, stencil->image, stencil->image_size);
    if (image == NULL) return NULL;
    for (const piece *next = stencil->pieces + 1; next < stencil->pieces + stencil->piece_count; next++) {
        char *memory = image + next->place;
        memcpy(image + stencil->pieces[next->parent].place + next->slot, &memory, sizeof memory);
        if (next->hole != 0) memcpy(memory, rest + next->hole, next->size);
    }
    *message_id((ProtobufCMessage *)image) = id;
    stencil->misses = 0;
    return image;
}

/* `words` has a bit for each word to pass over. */
static bool equal_but_for(uint64_t words, const char *a, const char *b, size_t size) {
    uintptr_t differing = 0;
    size_t at = 0;
    for (; at + 8 <= size; at += 8, words >>= 1)
        differing |= ((uintptr_t)pointer_at(a, at) ^ (uintptr_t)pointer_at(b, at)) & ((words & 1) - 1);
    return differing == 0 && (at == size || memcmp(a + at, b + at, 4) == 0);
}

/* A piece is compared before any that it leads to, since it says how large those are. */
bool stencil_pack(stencil *stencil, const ProtobufCMessage *message, uint8_t *rest) {
    if (stencil->type != message->descriptor) return false;
    const void *memories[STENCIL_PIECES];
    for (size_t i = 0; i < stencil->piece_count; i++) {
        const piece *next = &stencil->pieces[i];
        const void *memory = memories[i] = i == 0 ? message : pointer_at(memories[next->parent], next->slot);
        if (memory == NULL) return false;
        if (next->hole != 0) continue;
        if (!equal_but_for(i == 0 ? next->pointers | ID_WORD : next->pointers, (char *)stencil->image + next->place,
                           memory, next->size))
            return false;
    }
    memcpy(rest, stencil->rest, stencil->rest_size);
    for (size_t i = 1; i < stencil->piece_count; i++)
        if (stencil->pieces[i].hole != 0) memcpy(rest + stencil->pieces[i].hole, memories[i], stencil->pieces[i].size);
    stencil->misses = 0;
    return true;
}
