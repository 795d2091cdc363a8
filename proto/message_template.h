/* A cached message, which makes packing and unpacking cheap in a run of like messages.
 *
 * Pipelined requests, and their replies, mostly differ only in their id and in the contents of their strings and their
 * lists of 64-bit numbers. Those contents, the variable spans, are the same bytes on the wire as in memory. So a
 * template keeps one message in both forms, as protobuf-c made them, and converts the next by copying a form and
 * filling in the spans. The result is always what protobuf-c would give. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "arena.h"

enum { TEMPLATE_MAX_PARTS = 48, TEMPLATE_MAX_BYTES = 512 };

/* One allocation of a message in memory: a struct, a list or a string. */
typedef struct template_part {
    uint64_t pointers;           /* a bit for each of its words that points to another part */
    uint16_t parent, slot;       /* the part that points to this one, and that pointer's offset in it */
    uint16_t image_offset, size; /* where the part lies in the template's image */
    uint16_t variable_span;      /* its offset in body_after_id if its bytes may vary; otherwise 0 */
} template_part;

/* Starts as {0}. */
typedef struct message_template {
    const ProtobufCMessageDescriptor *type; /* NULL while no message is cached */
    size_t misses;                          /* messages that did not match, since the last that did */
    size_t part_count, size_after_id, image_size;
    template_part parts[TEMPLATE_MAX_PARTS];    /* parents first, and variable spans in wire order */
    uint8_t body_after_id[TEMPLATE_MAX_BYTES];  /* the packed form, without the id field */
    uint64_t image[3 * TEMPLATE_MAX_BYTES / 8]; /* the unpacked form: its parts, end to end */
} message_template;

/* Counts a message that did not match, and says whether to build the template from it. Rebuilds grow rare while the
 * template does not help. */
bool message_template_count_miss(message_template *self, size_t size_after_id);

/* Builds the template from the unpacked and packed forms of one message. Leaves it empty unless the fields are known,
 * in order, and few. */
void message_template_build(message_template *self, const ProtobufCMessage *message, const uint8_t *body_after_id,
                            size_t size);

/* Whether a packed body equals the template's outside the variable spans. */
bool message_template_matches(const message_template *self, const ProtobufCMessageDescriptor *type,
                              const uint8_t *body_after_id, size_t size);

/* Unpacks a body that message_template_matches() accepted. NULL if the arena fails. */
void *message_template_unpack(message_template *self, uint64_t id, const uint8_t *body_after_id, arena *arena);

/* Writes size_after_id bytes, or returns false if the message does not match the template. */
bool message_template_pack(message_template *self, const ProtobufCMessage *message, uint8_t *body_after_id);

/* Requests and replies both have their id first. */
static inline uint64_t *message_id(const ProtobufCMessage *message) {
    return (uint64_t *)(message + 1);
}
