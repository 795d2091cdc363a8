/* Protobuf's integers: seven bits a byte, low ones first. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { MAX_VARINT_BYTES = 10 };

/* Returns the bytes used, or 0 if the varint does not end within `size`. */
static inline size_t varint_read(const uint8_t *data, size_t size, uint64_t *value) {
    *value = 0;
    for (size_t at = 0; at < size && at < MAX_VARINT_BYTES; at++) {
        *value |= (uint64_t)(data[at] & 0x7f) << (7 * at);
        if (data[at] < 0x80) return at + 1;
    }
    return 0;
}

/* Returns the address after the last byte written. */
static inline uint8_t *varint_write(uint8_t *at, uint64_t value) {
    for (; value >= 0x80; value >>= 7) *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    return at;
}

static inline size_t varint_size(uint64_t value) {
    return (size_t)(70 - __builtin_clzll(value | 1)) / 7;
}
