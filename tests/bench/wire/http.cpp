// znear's JSON API, on a keep-alive connection with one request at a time.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <charconv>
#include <string_view>

#include "door.hpp"

namespace {

void append_number(std::string &text, double number) {
    char digits[32];
    text.append(digits, std::to_chars(digits, digits + sizeof digits, number, std::chars_format::general).ptr);
}

class Http : public Door {
    int descriptor = ::socket(AF_INET, SOCK_STREAM, 0);
    std::string start, request, response;

    Answer read_results() const {
        const std::string_view key = "\"distance\":";
        Answer answer;
        size_t from = 0;
        for (size_t at; (at = response.find(key, from)) != std::string::npos; from = at + key.size()) answer.rows++;
        if (answer.rows > 0) std::from_chars(&response[from], response.data() + response.size(), answer.farthest);
        return answer;
    }

  public:
    explicit Http(const Settings &settings) : start("GET /v1/indexes/" + settings.text("index") + "/nearest?point=") {
        sockaddr_in server{AF_INET, htons(static_cast<uint16_t>(settings.number("port"))), {htonl(INADDR_LOOPBACK)}};
        const int on = 1;
        require(settings.text("operation") == "nearest" && settings.number("depth") == 1,
                "over HTTP there is only nearest, at depth 1");
        require(connect(descriptor, reinterpret_cast<sockaddr *>(&server), sizeof server) == 0, "cannot connect");
        setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    }

    ~Http() override {
        close(descriptor);
    }

    int socket() override {
        return descriptor;
    }

    void send(const Request &query) override {
        request = start;
        append_number(request, query.lat);
        request += ',';
        append_number(request, query.lon);
        request += "&k=10 HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n";
        require(write(descriptor, request.data(), request.size()) == static_cast<ssize_t>(request.size()),
                "cannot send");
    }

    // The body is one line, and only it ends in a brace.
    bool poll(Answer &answer) override {
        char buffer[4096];
        ssize_t size = recv(descriptor, buffer, sizeof buffer, MSG_DONTWAIT);
        if (size < 0 && errno == EAGAIN) return false;
        require(size > 0, "the server closed the connection");
        response.append(buffer, static_cast<size_t>(size));
        if (response.size() < 2 || response.compare(response.size() - 2, 2, "}\n") != 0) return false;
        require(response.rfind("HTTP/1.1 200", 0) == 0, response.c_str());
        answer = read_results();
        response.clear();
        return true;
    }
};

} // namespace

std::unique_ptr<Door> open_http(const Settings &settings) {
    return std::make_unique<Http>(settings);
}
