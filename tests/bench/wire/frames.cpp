// znear's protocol as bare bytes, for k-NN alone: the least that a client can do. The echo server takes these too.
#include <cstring>
#include <utility>

#include "interface.hpp"

namespace {

std::string varint(size_t value) {
    std::string bytes;
    for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
    return bytes + static_cast<char>(value);
}

std::string field(int number, const std::string &bytes) {
    return static_cast<char>(number << 3 | 2) + varint(bytes.size()) + bytes;
}

class Frames : public SocketInterface {
    std::string request, unsent, input;
    size_t taken = 0, k, lat_at;

    // A reply ends with its last distance.
    bool take_reply(Answer &answer) {
        size_t size = 0, at = taken;
        for (int shift = 0; at < input.size(); shift += 7) {
            size |= static_cast<size_t>(input[at] & 0x7f) << shift;
            if ((input[at++] & 0x80) != 0) continue;
            if (input.size() - at < size) return false;
            require(size > 16 * k, "the reply is short");
            answer.rows = k, taken = at + size;
            std::memcpy(&answer.farthest, &input[taken - 8], 8);
            return true;
        }
        return false;
    }

  public:
    explicit Frames(const Settings &settings)
        : SocketInterface(settings), k(static_cast<size_t>(settings.number("k"))) {
        const std::string place = field(3, std::string(8, 0)) + field(4, std::string(8, 0));
        request = "\x08\x01" + field(2, settings.text("index")) + field(4, field(1, place) + '\x10' + varint(k));
        request = varint(request.size()) + request;
        lat_at = request.size() - varint(k).size() - 19;
    }

    void send(const Request &query) override {
        std::memcpy(&request[lat_at], &query.lat, 8);
        std::memcpy(&request[lat_at + 10], &query.lon, 8);
        unsent += request;
    }

    bool poll(Answer &answer) override {
        if (take_reply(answer)) return true;
        input.erase(0, std::exchange(taken, 0));
        if (unsent.empty()) return read_more(input) && take_reply(answer);
        write_all(unsent);
        unsent.clear();
        return false;
    }
};

} // namespace

std::unique_ptr<Interface> open_frames(const Settings &settings) {
    return std::make_unique<Frames>(settings);
}
