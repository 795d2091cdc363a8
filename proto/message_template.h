/* A short cut for runs of like messages.
 *
 * Pipelined requests, and their replies, mostly differ only in their id and in the contents of their strings and their
 * lists of 64-bit numbers. Those contents are the same bytes on the wire as in memory. So a stencil keeps one message
 * in both forms, as protobuf-c made them, with holes where the contents go, and converts the next by a few copies. The
 * result is always what protobuf-c would give. "Rest" below is a frame's body behind its id. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "arena.h"

enum { TEMPLATE_MAX_PARTS = 48, TEMPLATE_MAX_BYTES = 512 };

/* One allocation of a message in memory: a struct, a list or a string. */
typedef struct template_part {
    uint64_t pointers;           /* a bit for each word of it that leads to another part */
    uint16_t parent, slot;       /* the part that leads to it, and where in that */
    uint16_t image_offset, size; /* in the image */
    uint16_t variable_span;      /* where it lies in the rest; 0 if it is no hole */
} template_part;

/* Starts as {0}. */
typedef struct message_template {
    const ProtobufCMessageDescriptor *type; /* NULL while it is blank */
    size_t misses;                          /* since it last fitted */
    size_t part_count, size_after_id, image_size;
    template_part parts[TEMPLATE_MAX_PARTS]; /* parents first, and holes in the order of the wire */
    uint8_t body_after_id[TEMPLATE_MAX_BYTES];
    uint64_t image[3 * TEMPLATE_MAX_BYTES / 8];
} message_template;

/* Counts a miss, and says whether to cut the stencil anew. That is seldom if it never helps. */
bool message_template_count_miss(message_template *self, size_t size_after_id);

/* From the two forms of one message. Leaves it blank unless the fields are known, in order, and few. */
void message_template_build(message_template *self, const ProtobufCMessage *message, const uint8_t *body_after_id,
                            size_t size);

bool message_template_matches(const message_template *self, const ProtobufCMessageDescriptor *type,
                              const uint8_t *body_after_id, size_t size);

/* Of a rest that fits. NULL if the arena fails. */
void *message_template_unpack(message_template *self, uint64_t id, const uint8_t *body_after_id, arena *arena);

/* Writes size_after_id bytes, or returns false if the message does not fit. */
bool message_template_pack(message_template *self, const ProtobufCMessage *message, uint8_t *body_after_id);

/* Requests and replies both have their id first. */
static inline uint64_t *message_id(const ProtobufCMessage *message) {
    return (uint64_t *)(message + 1);
}
