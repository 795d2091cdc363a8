// The fleet's requests and replies as raw bytes, for each kind of server.
#pragma once

#include <charconv>
#include <cstring>

#include "vehicles.hpp"

enum class Action { put, move, query };

enum { NEIGHBOURS = 10, MAX_REQUEST_BYTES = 512, MAX_INDEX_BYTES = 128 };

struct Query {
    double lat, lon;
    uint8_t state, least_seats; // for the filter on records
};

class Protocol {
  public:
    virtual ~Protocol() = default;

    // These write one request at `out`, which has room for MAX_REQUEST_BYTES, and return its end. A connection numbers
    // its requests from 1.
    virtual char *write_change(char *out, uint64_t number, Action action, uint32_t id, const Vehicle &vehicle) = 0;
    virtual char *write_query(char *out, uint64_t number, const Query &query) = 0;

    // The size of the reply at the start of `input`, or 0 if not all of it has come. Any but a success ends the run.
    virtual size_t check_reply(std::string_view input, uint64_t number, Action action) = 0;
};

// They read `index` and `records`.
std::unique_ptr<Protocol> znear_protocol(const Settings &settings);
std::unique_ptr<Protocol> resp_protocol(const Settings &settings);

inline char *append(char *out, std::string_view bytes) {
    std::memcpy(out, bytes.data(), bytes.size());
    return out + bytes.size();
}

inline char *append_text_id(char *out, uint32_t id) {
    out = append(out, ID_PREFIX);
    return std::to_chars(out, out + 10, id).ptr;
}

// Shows the start of a reply that is not the expected one, and ends the run.
inline void reject_reply(std::string_view reply) {
    std::string complaint = "unexpected reply: ";
    for (char byte : reply.substr(0, 200)) complaint += byte >= ' ' && byte <= '~' ? byte : '.';
    require(false, complaint.c_str());
}
