/* Between gRPC's messages and frames. Both hold the same protobuf, the one after a five-byte prefix and the other after
 * a varint. Either way the bytes may be cut anywhere. */
#pragma once

#include "base/base.h"

enum { MESSAGE_PREFIX_BYTES = 5 }; /* whether it is compressed, and its length, high byte first */

/* How far a series of messages has been read or written. Starts as {0}. */
typedef struct message_cursor {
    uint8_t prefix[MESSAGE_PREFIX_BYTES];
    size_t prefix_bytes; /* when reading, those that have come; when writing, those still to go */
    size_t body_left;
    size_t messages; /* that have been begun; only reading counts them */
    size_t at;       /* in the frames; only writing keeps it */
} message_cursor;

static inline bool is_within_message(const message_cursor *cursor) {
    return cursor->prefix_bytes > 0 || cursor->body_left > 0;
}

/* Appends the next bytes of messages to `frames`. False at a message that is compressed, or longer than `most`. */
bool messages_to_frames(message_cursor *cursor, const uint8_t *data, size_t size, size_t most, bytes *frames,
                        error *error);

/* Writes up to `room` more bytes of messages, from `size` bytes of whole frames. Returns how many. */
size_t messages_from_frames(message_cursor *cursor, const uint8_t *frames, size_t size, uint8_t *out, size_t room);
