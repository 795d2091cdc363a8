#include "grpc/messages.h"

#include <arpa/inet.h>

#include "varint.h"

static bool begin_frame(message_cursor *cursor, size_t most, bytes *frames, error *error) {
    uint32_t length;
    memcpy(&length, cursor->prefix + 1, sizeof length);
    length = ntohl(length);
    if (cursor->prefix[0] != 0) return FAIL(error, UNSUPPORTED, "this server takes no compressed messages");
    if (length > most) return FAIL(error, LIMIT, "a message has at most %zu bytes", most);
    uint8_t *room = bytes_room(frames, MAX_VARINT_BYTES);
    if (room != NULL) frames->size += (size_t)(varint_write(room, length) - room);
    cursor->prefix_bytes = 0;
    cursor->body_left = length;
    cursor->messages++;
    return true;
}

bool messages_to_frames(message_cursor *cursor, const uint8_t *data, size_t size, size_t most, bytes *frames,
                        error *error) {
    for (size_t taken; size > 0; data += taken, size -= taken) {
        if (cursor->body_left > 0) {
            taken = MIN(size, cursor->body_left);
            bytes_append(frames, data, taken);
            cursor->body_left -= taken;
        } else {
            taken = MIN(size, MESSAGE_PREFIX_BYTES - cursor->prefix_bytes);
            memcpy(cursor->prefix + cursor->prefix_bytes, data, taken);
            cursor->prefix_bytes += taken;
            if (cursor->prefix_bytes == MESSAGE_PREFIX_BYTES && !begin_frame(cursor, most, frames, error)) return false;
        }
    }
    return !frames->failed || FAIL_MEMORY(error);
}

static void begin_message(message_cursor *cursor, const uint8_t *frames, size_t size) {
    uint64_t length;
    cursor->at += varint_read(frames + cursor->at, size - cursor->at, &length);
    memcpy(cursor->prefix + 1, &(uint32_t){htonl((uint32_t)length)}, sizeof(uint32_t));
    cursor->prefix_bytes = MESSAGE_PREFIX_BYTES;
    cursor->body_left = length;
}

size_t messages_from_frames(message_cursor *cursor, const uint8_t *frames, size_t size, uint8_t *out, size_t room) {
    size_t written = 0;
    while (written < room && (cursor->at < size || is_within_message(cursor))) {
        if (!is_within_message(cursor)) begin_message(cursor, frames, size);
        size_t part = MIN(room - written, cursor->prefix_bytes);
        memcpy(out + written, cursor->prefix + MESSAGE_PREFIX_BYTES - cursor->prefix_bytes, part);
        cursor->prefix_bytes -= part;
        written += part;

        part = MIN(room - written, cursor->body_left);
        memcpy(out + written, frames + cursor->at, part);
        cursor->at += part;
        cursor->body_left -= part;
        written += part;
    }
    return written;
}
