// A connection to one of the servers under test. The load generator is the same for all; only this differs.
#pragma once

#include <map>
#include <memory>

#include "common.hpp"

// From KEY=VALUE arguments.
struct Settings : std::map<std::string, std::string> {
    std::string text(const std::string &key) const {
        return count(key) != 0 ? at(key) : "";
    }

    double number(const std::string &key) const {
        return count(key) != 0 ? std::stod(at(key)) : 0;
    }
};

enum class Operation { nearest, move, report, count };

struct Request {
    Operation operation;
    double lat, lon, radius;
    uint64_t id; // of the point to move
};

// Enough of an answer to compare servers by.
struct Answer {
    size_t rows = 0;
    double farthest = 0;
};

class Door {
  public:
    virtual ~Door() = default;
    virtual int socket() = 0;
    virtual void send(const Request &request) = 0;

    // Sends what is queued, and gives the oldest request's answer if that has come.
    virtual bool poll(Answer &answer) = 0;
};

// They read `port`, `where` and `text_ids`, and `index` for the name of the index, key or table.
std::unique_ptr<Door> open_znear(const Settings &settings);
std::unique_ptr<Door> open_http(const Settings &settings);
std::unique_ptr<Door> open_redis(const Settings &settings);
std::unique_ptr<Door> open_postgis(const Settings &settings);

inline std::string text_id(uint64_t id) {
    return "vehicle-" + std::to_string(id);
}
