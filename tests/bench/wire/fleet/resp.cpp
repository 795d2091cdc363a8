// The fleet in the protocol of Redis and Valkey. They hold the text ids alone, and a radius stands in for k-NN.
#include "protocol.hpp"

namespace {

std::string bulk_strings(const std::vector<std::string> &words) {
    std::string bytes;
    for (const std::string &word : words) bytes += '$' + std::to_string(word.size()) + "\r\n" + word + "\r\n";
    return bytes;
}

// A bulk string of what `body` writes, which must be 10 to 99 bytes.
template <class Body> char *append_bulk(char *out, Body body) {
    char *start = append(out, "$00\r\n");
    char *end = body(start);
    out[1] = static_cast<char>('0' + (end - start) / 10);
    out[2] = static_cast<char>('0' + (end - start) % 10);
    return append(end, "\r\n");
}

// Eight decimals, which is a millimetre, by integer arithmetic.
char *append_degrees(char *out, double degrees) {
    constexpr uint64_t SCALE = 100000000;
    const auto units = static_cast<uint64_t>(std::fabs(degrees) * SCALE);
    if (degrees < 0) *out++ = '-';
    char *point = std::to_chars(out, out + 3, units / SCALE).ptr;
    char *end = std::to_chars(point, point + 9, SCALE + units % SCALE).ptr;
    *point = '.'; // It replaces the 1 that kept the leading zeros.
    return end;
}

char *append_position(char *out, double lat, double lon) {
    out = append_bulk(out, [&](char *at) { return append_degrees(at, lon); });
    return append_bulk(out, [&](char *at) { return append_degrees(at, lat); });
}

// The size of an array of bulk strings and further arrays, or 0 if not all of it has come.
size_t array_size(std::string_view input) {
    size_t at = 0;
    for (size_t awaited = 1; awaited > 0; awaited--) {
        if (at >= input.size()) return 0;
        const char type = input[at++];
        if (type != '*' && type != '$') reject_reply(input);
        size_t count = 0;
        for (; at < input.size() && input[at] >= '0' && input[at] <= '9'; at++) count = count * 10 + (input[at] - '0');
        if (at < input.size() && input[at] != '\r') reject_reply(input);
        at += 2;
        if (type == '*')
            awaited += count;
        else
            at += count + 2;
    }
    return at <= input.size() ? at : 0;
}

class RespProtocol : public Protocol {
    std::string add_start, search_start, search_end;

  public:
    explicit RespProtocol(const Settings &settings) {
        std::vector<std::string> options = {"BYRADIUS", "5", "km", "ASC", "COUNT", std::to_string(NEIGHBOURS),
                                            "WITHDIST"};
        if (settings.number("records") != 0) options.emplace_back("WITHCOORD");
        const std::string key = settings.text("index");
        add_start = "*5\r\n" + bulk_strings({"GEOADD", key});
        search_start =
            '*' + std::to_string(5 + options.size()) + "\r\n" + bulk_strings({"GEOSEARCH", key, "FROMLONLAT"});
        search_end = bulk_strings(options);
    }

    char *write_change(char *out, uint64_t /*number*/, Action /*action*/, uint32_t id,
                       const Vehicle &vehicle) override {
        out = append(out, add_start);
        out = append_position(out, vehicle.lat, vehicle.lon);
        if (id < 10) return append(append_text_id(append(out, "$9\r\n"), id), "\r\n");
        return append_bulk(out, [&](char *at) { return append_text_id(at, id); });
    }

    char *write_query(char *out, uint64_t /*number*/, const Query &query) override {
        out = append(out, search_start);
        out = append_position(out, query.lat, query.lon);
        return append(out, search_end);
    }

    // GEOADD answers with the number of members that are new.
    size_t check_reply(std::string_view input, uint64_t /*number*/, Action action) override {
        if (action == Action::query) return array_size(input);
        if (input.size() < 4) return 0;
        if (std::memcmp(input.data(), action == Action::put ? ":1\r\n" : ":0\r\n", 4) != 0) reject_reply(input);
        return 4;
    }
};

} // namespace

std::unique_ptr<Protocol> resp_protocol(const Settings &settings) {
    return std::make_unique<RespProtocol>(settings);
}
