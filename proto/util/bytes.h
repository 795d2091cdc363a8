/* A growable buffer of bytes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Starts as {0}. Once an allocation has failed, `failed` stays set and additions do nothing, so that a series of them
 * needs one check at its end. */
typedef struct bytes {
    uint8_t *data;
    size_t size, capacity;
    bool failed;
} bytes;

/* Sets the capacity, which must be at least the size. If that fails, nothing changes, `failed` included. */
bool bytes_resize(bytes *bytes, size_t capacity);

bool bytes_grow(bytes *bytes, size_t more);

/* Returns room for `more` bytes at the end, or NULL. The size stays. */
static inline uint8_t *bytes_room(bytes *bytes, size_t more) {
    bool ready = (!bytes->failed && more < bytes->capacity - bytes->size) || bytes_grow(bytes, more);
    return ready ? bytes->data + bytes->size : NULL;
}

static inline void bytes_append(bytes *bytes, const void *data, size_t size) {
    uint8_t *room = size > 0 ? bytes_room(bytes, size) : NULL;
    if (room == NULL) return;
    memcpy(room, data, size);
    bytes->size += size;
}

void bytes_drop_front(bytes *bytes, size_t size);

/* Frees the memory, and leaves the buffer as {0}. */
void bytes_release(bytes *bytes);
