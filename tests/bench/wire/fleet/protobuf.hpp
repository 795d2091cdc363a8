// Protobuf's wire format, for field numbers below 16, and below 32 in a nested message's tag.
#pragma once

#include "protocol.hpp"

constexpr char varint_tag(int field) {
    return static_cast<char>(field << 3);
}

constexpr char fixed64_tag(int field) {
    return static_cast<char>(field << 3 | 1);
}

constexpr char bytes_tag(int field) {
    return static_cast<char>(field << 3 | 2);
}

// Returns false if the input ends first.
inline bool take_varint(std::string_view &input, uint64_t &value) {
    value = 0;
    for (size_t i = 0; i < input.size() && i < 10; i++) {
        value |= static_cast<uint64_t>(input[i] & 0x7f) << (7 * i);
        if ((input[i] & 0x80) != 0) continue;
        input.remove_prefix(i + 1);
        return true;
    }
    return false;
}

// Writes fields in the order of the calls. Stock protobuf writes them by rising number, and leaves out defaults.
struct Encoder {
    char *at;

    void varint(int field, uint64_t value) {
        *at++ = varint_tag(field);
        for (; value >= 0x80; value >>= 7) *at++ = static_cast<char>(value | 0x80);
        *at++ = static_cast<char>(value);
    }

    void fixed64(int field, int64_t value) {
        *at++ = fixed64_tag(field);
        std::memcpy(at, &value, 8);
        at += 8;
    }

    // A repeated field of doubles or fixed 64-bit integers, with one entry.
    template <class Value> void packed(int field, Value value) {
        static_assert(sizeof value == 8);
        *at++ = bytes_tag(field);
        *at++ = 8;
        std::memcpy(at, &value, 8);
        at += 8;
    }

    void text(int field, std::string_view bytes) {
        nested(field, [&] { at = append(at, bytes); });
    }

    template <class Body> void nested(int field, Body body) {
        *at++ = bytes_tag(field);
        if (field >= 16) *at++ = 1; // The first byte has its high bit set already.
        delimited(body);
    }

    // What `body` writes, behind its size. It must be under 16 KiB, so that the size takes one byte or two.
    template <class Body> void delimited(Body body) {
        char *start = at++;
        body();
        const auto size = static_cast<size_t>(at - start - 1);
        start[0] = static_cast<char>(size);
        if (size < 0x80) return;
        std::memmove(start + 2, start + 1, size);
        start[0] = static_cast<char>(size | 0x80);
        start[1] = static_cast<char>(size >> 7);
        at++;
    }
};
