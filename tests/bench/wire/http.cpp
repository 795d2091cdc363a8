// znear's JSON API, on a keep-alive connection with one request at a time.
#include <charconv>
#include <string_view>

#include "interface.hpp"

namespace {

std::string digits_of(double number) {
    char digits[400];
    return {digits, std::to_chars(digits, digits + sizeof digits, number, std::chars_format::fixed).ptr};
}

class Http : public SocketInterface {
    std::string index, k, response;

    Answer read_results() const {
        const std::string_view key = "\"distance\":";
        Answer answer;
        size_t from = 0;
        for (size_t at; (at = response.find(key, from)) != std::string::npos; from = at + key.size()) answer.rows++;
        if (answer.rows > 0) std::from_chars(&response[from], response.data() + response.size(), answer.farthest);
        return answer;
    }

    std::string target_of(const Request &request, const std::string &place) const {
        switch (request.operation) {
        case Operation::nearest: return "nearest?point=" + place + "&k=" + k;
        case Operation::stream: return "stream?point=" + place + "&k=" + k;
        case Operation::report: return "range?centre=" + place + "&radius=" + digits_of(request.radius);
        case Operation::count: return "total?centre=" + place + "&radius=" + digits_of(request.radius);
        default: return "points/" + std::to_string(request.id);
        }
    }

  public:
    explicit Http(const Settings &settings)
        : SocketInterface(settings), index(" /v1/indexes/" + settings.text("index") + "/"), k(settings.text("k")) {
        require(settings.number("depth") == 1, "over HTTP the depth is 1");
    }

    void send(const Request &request) override {
        const std::string place = digits_of(request.lat) + ',' + digits_of(request.lon);
        std::string text = index + target_of(request, place) + " HTTP/1.1\r\nHost: 127.0.0.1\r\n";
        if (request.operation == Operation::move) {
            const std::string body = "{\"point\":[" + place + "]}";
            write_all("PUT" + text + "Content-Type: application/json\r\nContent-Length: " +
                      std::to_string(body.size()) + "\r\n\r\n" + body);
        } else {
            write_all("GET" + text + "\r\n");
        }
    }

    bool poll(Answer &answer) override {
        if (!read_more(response) || response.size() < 16) return false;
        require(response.rfind("HTTP/1.1 200", 0) == 0, response.c_str());
        bool chunked = std::string_view(response).substr(0, 1000).find("chunked") != std::string::npos;
        const std::string_view ending = chunked ? "\r\n0\r\n\r\n" : "}\n";
        if (response.compare(response.size() - ending.size(), ending.size(), ending) != 0) return false;
        answer = read_results();
        response.clear();
        return true;
    }
};

} // namespace

std::unique_ptr<Interface> open_http(const Settings &settings) {
    return std::make_unique<Http>(settings);
}
