/* Frames: a varint length, then one protobuf message. Shared by the server and the client. */
#pragma once

#include "arena.h"
#include "bytes.h"
#include "znear.pb-c.h"

#define DEFAULT_ADDRESS "127.0.0.1:7411"

enum {
    PROTOCOL_VERSION = 1,
    MAX_FRAME_BYTES = 64 << 20,
    MAX_ROWS = 1 << 20, /* in a write, a reply or a batch of queries */
    DEFAULT_K = 10,
};

typedef struct frame {
    const uint8_t *body;
    size_t body_size;
    size_t size; /* of the whole frame, including its length prefix */
} frame;

typedef enum frame_state { FRAME_WHOLE, FRAME_PARTIAL, FRAME_TOO_LARGE } frame_state;

/* Looks at the frame that `data` starts with. A partial one has its size set if that is known yet, and 0 if not. */
frame_state frame_find(const uint8_t *data, size_t size, size_t limit, frame *found);

/* Returns false, and appends nothing, if the message is over MAX_FRAME_BYTES. Check out->failed too. */
bool frame_append(bytes *out, const ProtobufCMessage *message);

/* Resets the arena and unpacks into it. NULL if the message is malformed or, with arena->failed, takes too much memory.
 * The budget is proportional to the frame, which also bounds the time that a contrived one can cost.
 * Every string that is not empty has a NUL after it. */
void *frame_unpack(const frame *frame, const ProtobufCMessageDescriptor *type, arena *arena);

size_t frame_unpack_budget(const frame *frame);

/* Like frame_unpack(), but within what is left of the arena's budget, and keeping what it holds. Unless `unknown` is
 * NULL, it is set to the first message in there with a field or an enum value from a later protocol, or to NULL. */
void *frame_unpack_beside(const frame *frame, const ProtobufCMessageDescriptor *type, arena *arena,
                          const ProtobufCMessageDescriptor **unknown);

/* The id of the request or reply in a frame, without unpacking it; 0 unless it comes first, as encoders put it. */
uint64_t frame_id(const frame *frame);

static inline ProtobufCBinaryData binary_of(const void *data, size_t size) {
    return (ProtobufCBinaryData){size, (uint8_t *)data};
}

static inline ProtobufCBinaryData binary_of_string(const char *string) {
    return binary_of(string, string != NULL ? strlen(string) : 0);
}

/* Convert between a Points message and `count` points that lie one after another, geo ones as lat, lon. Both borrow
 * their input, and fail only with arena->failed or, for points_unpack(), on lists whose lengths make no whole number of
 * points. */
Znear__Points *points_pack(arena *arena, const double *values, size_t count, size_t dimension, bool geo);

/* As doubles or as floats, but not as lat and lon. */
static inline size_t coordinate_count(const Znear__Points *points) {
    return points->n_coordinates + points->n_floats;
}

/* The same values as doubles; NULL with arena->failed. */
const double *floats_widen(arena *arena, const float *floats, size_t count);

typedef struct point_list {
    const double *values;
    size_t count, dimension;
    bool geo;
} point_list;

bool points_unpack(arena *arena, const Znear__Points *points, point_list *list);
