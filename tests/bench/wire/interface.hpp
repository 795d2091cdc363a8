// A connection to one of the servers under test. The load generator is the same for all; only this differs.
#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <map>
#include <memory>

#include "common.hpp"

// From KEY=VALUE arguments.
struct Settings : std::map<std::string, std::string> {
    std::string text(const std::string &key) const {
        return count(key) != 0 ? at(key) : "";
    }

    double number(const std::string &key, double otherwise = 0) const {
        return count(key) != 0 ? std::stod(at(key)) : otherwise;
    }
};

// Connects to `port` on loopback.
inline int open_socket(const Settings &settings) {
    const int descriptor = socket(AF_INET, SOCK_STREAM, 0);
    sockaddr_in server{AF_INET, htons(static_cast<uint16_t>(settings.number("port"))), {htonl(INADDR_LOOPBACK)}};
    const int on = 1;
    require(connect(descriptor, reinterpret_cast<sockaddr *>(&server), sizeof server) == 0, "cannot connect");
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    return descriptor;
}

enum class Operation { nearest, stream, move, get, report, count };

struct Request {
    Operation operation;
    double lat, lon, radius;
    uint64_t id;   // of the point to move or get
    int64_t value; // for a filter's $1
};

// Enough of an answer to compare servers by.
struct Answer {
    size_t rows = 0;
    double farthest = 0;
};

class Interface {
  public:
    virtual ~Interface() = default;
    virtual int socket() = 0;
    virtual void send(const Request &request) = 0;

    // Sends what is queued, and gives the oldest request's answer if that has come.
    virtual bool poll(Answer &answer) = 0;
};

// For the protocols that are written out here, with no client library.
class SocketInterface : public Interface {
    int descriptor;

  protected:
    void write_all(const std::string &bytes) const {
        require(write(descriptor, bytes.data(), bytes.size()) == static_cast<ssize_t>(bytes.size()), "cannot send");
    }

    // Returns whether anything had come.
    bool read_more(std::string &bytes) const {
        char buffer[1 << 16];
        ssize_t size = recv(descriptor, buffer, sizeof buffer, MSG_DONTWAIT);
        if (size < 0 && errno == EAGAIN) return false;
        require(size > 0, "the server closed the connection");
        bytes.append(buffer, static_cast<size_t>(size));
        return true;
    }

  public:
    explicit SocketInterface(const Settings &settings) : descriptor(open_socket(settings)) {}

    ~SocketInterface() override {
        close(descriptor);
    }

    int socket() override {
        return descriptor;
    }
};

// They read `port`, `k`, `where` and `tls_ca`, and `index` for the name of the index, key or table.
std::unique_ptr<Interface> open_znear(const Settings &settings);
std::unique_ptr<Interface> open_frames(const Settings &settings);
std::unique_ptr<Interface> open_http(const Settings &settings);
std::unique_ptr<Interface> open_redis(const Settings &settings);
std::unique_ptr<Interface> open_postgis(const Settings &settings);

// The fleet has a load generator of its own, which writes raw bytes.
void run_fleet(const Settings &settings);
