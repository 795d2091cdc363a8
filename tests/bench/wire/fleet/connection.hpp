// A socket with buffers that requests are written into, and replies read from, with no further copy.
#pragma once

#include <optional>

#include "grpc.hpp"

class Connection {
    int descriptor;
    std::vector<char> output;
    std::vector<char> input;
    size_t unsent = 0;
    size_t unread = 0;
    std::optional<Grpc> grpc;

  public:
    explicit Connection(const Settings &settings, size_t input_bytes = 1 << 17)
        : descriptor(open_socket(settings)), input(input_bytes) {
        if (settings.count("grpc") != 0) grpc.emplace(settings.text("grpc"));
    }

    Connection(const Connection &) = delete;

    ~Connection() {
        close(descriptor);
    }

    int socket() const {
        return descriptor;
    }

    bool has_unsent() const {
        return unsent > 0;
    }

    // `write` is given room for one request, and returns where it ended.
    template <class Write> void queue(Write write) {
        const size_t room = MAX_REQUEST_BYTES + Grpc::MAX_OVERHEAD_BYTES;
        if (output.size() < unsent + room) output.resize(2 * (unsent + room));
        char request[MAX_REQUEST_BYTES];
        const char *end = grpc ? grpc->wrap({request, static_cast<size_t>(write(request) - request)}, &output[unsent])
                               : write(&output[unsent]);
        unsent = static_cast<size_t>(end - output.data());
    }

    // Sends as much as the socket takes without waiting.
    void flush() {
        const ssize_t size = send(descriptor, output.data(), unsent, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (size < 0 && errno == EAGAIN) return;
        require(size > 0, "cannot send");
        unsent -= static_cast<size_t>(size);
        std::memmove(output.data(), output.data() + size, unsent);
    }

    // Reads once. `take` is given what is unread until it returns 0, and otherwise returns how many bytes it used.
    template <class Take> void receive(Take take) {
        require(unread < input.size(), "a reply is too long");
        const ssize_t size = recv(descriptor, &input[unread], input.size() - unread, MSG_DONTWAIT);
        if (size < 0 && errno == EAGAIN) return;
        require(size > 0, "the server closed the connection");
        std::string_view rest(input.data(), unread + static_cast<size_t>(size));
        while (!rest.empty()) {
            const size_t used = grpc ? grpc->unwrap(rest, take) : take(rest);
            if (used == 0) break;
            rest.remove_prefix(used);
        }
        unread = rest.size();
        std::memmove(input.data(), rest.data(), unread);
    }
};
