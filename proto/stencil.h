/* A short cut for runs of like messages.
 *
 * Pipelined requests, and their replies, mostly differ only in their id and in the contents of their strings and their
 * lists of 64-bit numbers. Those contents are the same bytes on the wire as in memory. So a stencil keeps one message
 * in both forms, as protobuf-c made them, with holes where the contents go, and converts the next by a few copies. The
 * result is always what protobuf-c would give. "Rest" below is a frame's body behind its id. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "arena.h"

enum { STENCIL_PIECES = 48, STENCIL_BYTES = 512 };

/* One allocation of a message in memory: a struct, a list or a string. */
typedef struct piece {
    uint64_t pointers;     /* a bit for each word of it that leads to another piece */
    uint16_t parent, slot; /* the piece that leads to it, and where in that */
    uint16_t place, size;  /* in the image */
    uint16_t hole;         /* where it lies in the rest; 0 if it is no hole */
} piece;

/* Starts as {0}. */
typedef struct stencil {
    const ProtobufCMessageDescriptor *type; /* NULL while it is blank */
    size_t misses;                          /* since it last fitted */
    size_t piece_count, rest_size, image_size;
    piece pieces[STENCIL_PIECES]; /* parents first, and holes in the order of the wire */
    uint8_t rest[STENCIL_BYTES];
    uint64_t image[3 * STENCIL_BYTES / 8];
} stencil;

/* Counts a miss, and says whether to cut the stencil anew. That is seldom if it never helps. */
bool stencil_is_due(stencil *stencil, size_t rest_size);

/* From the two forms of one message. Leaves it blank unless the fields are known, in order, and few. */
void stencil_cut(stencil *stencil, const ProtobufCMessage *message, const uint8_t *rest, size_t size);

bool stencil_fits_rest(const stencil *stencil, const ProtobufCMessageDescriptor *type, const uint8_t *rest,
                       size_t size);

/* Of a rest that fits. NULL if the arena fails. */
void *stencil_unpack(stencil *stencil, uint64_t id, const uint8_t *rest, arena *arena);

/* Writes rest_size bytes, or returns false if the message does not fit. */
bool stencil_pack(stencil *stencil, const ProtobufCMessage *message, uint8_t *rest);

/* Requests and replies both have their id first. */
static inline uint64_t *message_id(const ProtobufCMessage *message) {
    return (uint64_t *)(message + 1);
}
