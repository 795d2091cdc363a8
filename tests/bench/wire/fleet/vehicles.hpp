// The fleet as the server should hold it, and how its vehicles move.
#pragma once

#include <fcntl.h>

#include <array>
#include <sstream>
#include <string_view>

#include "wire/interface.hpp"

// One entry of the vehicles file; its place there is its id. driver/fleet.py has the same layout and constants.
struct Vehicle {
    double lat, lon;
    uint32_t odometer; // metres
    uint16_t heading;  // degrees
    uint8_t state;     // a place in STATES
    uint8_t seats;     // 1 to 8
};

static_assert(sizeof(Vehicle) == 24);

constexpr std::array<std::string_view, 3> STATES = {"free", "paused", "delivering"};
constexpr std::string_view ID_PREFIX = "courier-";

enum { STEP_METRES = 40, TTL_MS = 3600000 };

// SplitMix64, which costs far less than a request.
class Random {
    uint64_t state;

  public:
    explicit Random(uint64_t seed) : state(seed) {}

    uint32_t below(uint32_t bound) {
        state += 0x9e3779b97f4a7c15;
        uint64_t bits = (state ^ (state >> 30)) * 0xbf58476d1ce4e5b9;
        bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
        return static_cast<uint32_t>((bits >> 32) * bound >> 32);
    }
};

class Vehicles {
    static constexpr double STEP_DEGREES = STEP_METRES / 111195.0;
    static constexpr uint32_t MILLION = 1000000;

    std::string path;
    std::vector<Vehicle> all;
    std::array<double, 360> north_step{}, east_step{};
    uint32_t most_turn, jumps_per_million;
    double south = -85, west = -180, north = 85, east = 180; // Redis takes no more.

    // Returns whether the step stayed within the bounds. If not, the vehicle is left where it was.
    bool step(Vehicle &vehicle) const {
        const double lat = vehicle.lat + north_step[vehicle.heading];
        const double lon = vehicle.lon + east_step[vehicle.heading] / std::cos(static_cast<float>(lat * (M_PI / 180)));
        if (lat < south || lat > north || lon < west || lon > east) return false;
        vehicle.lat = lat;
        vehicle.lon = lon;
        return true;
    }

  public:
    explicit Vehicles(const Settings &settings)
        : path(settings.text("vehicles")), all(std::filesystem::file_size(path) / sizeof(Vehicle)),
          most_turn(static_cast<uint32_t>(settings.number("turn", 180))),
          jumps_per_million(static_cast<uint32_t>(settings.number("jump_share") * MILLION)) {
        std::ifstream(path, std::ios::binary)
            .read(reinterpret_cast<char *>(all.data()), static_cast<std::streamsize>(all.size() * sizeof(Vehicle)));
        require(most_turn <= 180, "a turn is at most 180 degrees");
        for (int heading = 0; heading < 360; heading++) {
            north_step[heading] = STEP_DEGREES * std::cos(heading * M_PI / 180);
            east_step[heading] = STEP_DEGREES * std::sin(heading * M_PI / 180);
        }
        if (settings.count("bounds") == 0) return;
        char comma;
        std::istringstream bounds(settings.text("bounds"));
        bounds >> south >> comma >> west >> comma >> north >> comma >> east;
        require(!bounds.fail(), "bounds are SOUTH,WEST,NORTH,EAST");
    }

    uint32_t size() const {
        return static_cast<uint32_t>(all.size());
    }

    const Vehicle &operator[](uint32_t id) const {
        return all[id];
    }

    void prefetch(uint32_t id) const {
        __builtin_prefetch(&all[id].lat);
        __builtin_prefetch(&all[id].seats);
    }

    // Grows with every move, so a run that takes it as its seed does not repeat the run before.
    uint64_t total_distance() const {
        uint64_t metres = 0;
        for (const Vehicle &vehicle : all) metres += vehicle.odometer;
        return metres;
    }

    // The vehicle turns and takes one step, backwards if it has met the bounds. A jump first takes it to another.
    const Vehicle &move(uint32_t id, Random &random) {
        Vehicle &vehicle = all[id];
        if (jumps_per_million > 0 && random.below(MILLION) < jumps_per_million) {
            const Vehicle &other = all[random.below(size())];
            vehicle.lat = other.lat;
            vehicle.lon = other.lon;
        }
        vehicle.heading = (vehicle.heading + 360 - most_turn + random.below(2 * most_turn + 1)) % 360;
        if (!step(vehicle)) {
            vehicle.heading = (vehicle.heading + 180) % 360;
            step(vehicle);
        }
        vehicle.odometer += STEP_METRES;
        return vehicle;
    }

    // It is synced now, so that writing it back cannot slow a server's syncs in the next run.
    void save() const {
        const int file = open(path.c_str(), O_WRONLY);
        const size_t bytes = all.size() * sizeof(Vehicle);
        require(file >= 0 && write(file, all.data(), bytes) == static_cast<ssize_t>(bytes) && fdatasync(file) == 0,
                "cannot save the vehicles");
        close(file);
    }
};
