// Carries znear's frames as gRPC messages, in as little of HTTP/2 as that takes. The headers are those of a stock
// client that sets a deadline, and each message has an HTTP/2 frame of its own.
#pragma once

#include <utility>

#include "protobuf.hpp"

class Grpc {
    enum { DATA = 0, HEADERS = 1, RST_STREAM = 3, SETTINGS = 4, GOAWAY = 7, WINDOW_UPDATE = 8 };

    enum { END_STREAM = 1, ACK = 1, END_HEADERS = 4 };

    enum { HEAD_BYTES = 9, PREFIX_BYTES = 5, WINDOW = 1 << 30, INITIAL_WINDOW_SIZE = 4 };

    bool unary;
    uint32_t stream = 0;
    uint32_t window_used = 0;
    bool settings_came = false;
    std::string messages; // the replies' data, as far as it has not been taken
    std::string frame;

    static char *put(char *out, std::string_view bytes) {
        return std::copy(bytes.begin(), bytes.end(), out);
    }

    static char *put_number(char *out, size_t value, int size) {
        while (size-- > 0) *out++ = static_cast<char>(value >> 8 * size);
        return out;
    }

    static size_t number_at(const char *in, int size) {
        size_t value = 0;
        while (size-- > 0) value = value << 8 | static_cast<uint8_t>(*in++);
        return value;
    }

    static char *put_head(char *out, size_t size, int type, int flags, uint32_t stream) {
        return put_number(put_number(out, size << 16 | static_cast<size_t>(type << 8 | flags), 5), stream, 4);
    }

    static char *put_window_update(char *out, uint32_t stream, uint32_t size) {
        return put_number(put_head(out, 4, WINDOW_UPDATE, 0, stream), size, 4);
    }

    static char *put_string(char *out, std::string_view text) {
        return put(put_number(out, text.size(), 1), text);
    }

    // The first call puts its headers in HPACK's table, and later ones give their places there.
    char *put_headers(char *start) {
        enum { POST = 0x83, HTTP = 0x86, INDEXED = 0x80, ADDED = 0x40, NOT_ADDED = 0, LAST_STATIC = 61 };

        const std::pair<std::string_view, std::string_view> headers[] = {
            {":path", unary ? "/znear.Znear/Call" : "/znear.Znear/Session"},
            {":authority", "127.0.0.1"},
            {"content-type", "application/grpc"},
            {"te", "trailers"},
            {"grpc-accept-encoding", "identity, deflate, gzip"},
            {"user-agent", "bench-wire"}};
        char *out = put_number(start + HEAD_BYTES, POST << 8 | HTTP, 2);
        size_t place = LAST_STATIC + std::size(headers);
        for (const auto &[name, value] : headers)
            out = stream == 0 ? put_string(put_string(put_number(out, ADDED, 1), name), value)
                              : put_number(out, INDEXED | place--, 1);
        out = put_string(put_string(put_number(out, NOT_ADDED, 1), "grpc-timeout"), "600S");
        stream += stream == 0 ? 1 : 2;
        put_head(start, static_cast<size_t>(out - start) - HEAD_BYTES, HEADERS, END_HEADERS, stream);
        return out;
    }

    // What the server is owed for what it has sent.
    char *put_acknowledgements(char *out) {
        if (std::exchange(settings_came, false)) out = put_head(out, 0, SETTINGS, ACK, 0);
        if (window_used < WINDOW / 4) return out;
        if (!unary) out = put_window_update(out, stream, window_used);
        return put_window_update(out, 0, std::exchange(window_used, 0));
    }

    template <class Take> void take_messages(Take take) {
        std::string_view rest = messages;
        while (rest.size() >= PREFIX_BYTES && rest.size() - PREFIX_BYTES >= number_at(&rest[1], 4)) {
            const size_t size = number_at(&rest[1], 4);
            frame.clear();
            for (size_t left = size; frame.empty() || left > 0; left >>= 7)
                frame += static_cast<char>((left & 0x7f) | (left >= 0x80 ? 0x80 : 0));
            frame += rest.substr(PREFIX_BYTES, size);
            take(frame);
            rest.remove_prefix(PREFIX_BYTES + size);
        }
        messages.erase(0, messages.size() - rest.size());
    }

  public:
    enum { MAX_OVERHEAD_BYTES = 512 }; // of one request

    // The method is Call, for one request at a time, or Session.
    explicit Grpc(const std::string &method) : unary(method == "Call") {}

    // Writes a request's frame at `out`, and returns the end. The requests in flight must fit the server's window.
    char *wrap(std::string_view request, char *out) {
        if (stream == 0) {
            out = put(out, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
            out = put_number(put_number(put_head(out, 6, SETTINGS, 0, 0), INITIAL_WINDOW_SIZE, 2), WINDOW, 4);
            out = put_window_update(out, 0, WINDOW);
        }
        out = put_acknowledgements(out);
        if (unary || stream == 0) out = put_headers(out);
        uint64_t size;
        take_varint(request, size);
        out = put_head(out, PREFIX_BYTES + size, DATA, unary ? END_STREAM : 0, stream);
        return put(put_number(out, size, PREFIX_BYTES), request);
    }

    // Takes one HTTP/2 frame, and gives `take` the replies that it completes, as frames. A Call's is complete with its
    // status. Returns the bytes used, or 0.
    template <class Take> size_t unwrap(std::string_view input, Take take) {
        if (input.size() < HEAD_BYTES || input.size() - HEAD_BYTES < number_at(input.data(), 3)) return 0;
        const std::string_view payload = input.substr(HEAD_BYTES, number_at(input.data(), 3));
        const char type = input[3];
        const bool ends = type == HEADERS && (input[4] & END_STREAM) != 0;
        require(type != RST_STREAM && type != GOAWAY && (!ends || (unary && !messages.empty())), "a gRPC call failed");
        settings_came |= type == SETTINGS && (input[4] & ACK) == 0;
        if (type == DATA) {
            messages += payload;
            window_used += static_cast<uint32_t>(payload.size());
        }
        if (ends || !unary) take_messages(take);
        return HEAD_BYTES + payload.size();
    }
};
