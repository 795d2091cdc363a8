// bench-wire KEY=VALUE...: loads one server over loopback, for a bounded time, and prints what it measured as JSON.
//
//   server     znear, frames, http, redis or postgis
//   operation  nearest, stream (its first k), move, get, report or count
//   points     a file of lat, lon doubles       queries     the same; radii, for ranges, a file with one for each
//   connections, depth, seconds                 a closed loop, with `depth` requests in flight on each connection
//   rate, move_rate                             or else an open loop of queries and moves per second
//   moves, jump_share                           ends a run of moves early; the share that go to anywhere in the data
//
// With workload=fleet it takes the keys in fleet/load.cpp instead.
#include <poll.h>

#include <deque>
#include <random>
#include <utility>

#include "interface.hpp"

namespace {

enum { CHECKED_ANSWERS = 200 };

struct Sent {
    size_t number;
    double due;
};

struct Lane {
    std::unique_ptr<Interface> interface;
    Operation operation;
    double rate; // per second; 0 in a closed loop
    size_t sent = 0;
    std::deque<Sent> waiting;
};

class Load {
    Points points, queries;
    std::vector<double> radii;
    size_t depth, next_query = 0, answered = 0, next_moved = 0;
    double most_moves, jump_share;
    std::mt19937_64 random{1};
    std::vector<Lane> lanes;
    std::vector<double> latencies;
    std::vector<Answer> first_answers{CHECKED_ANSWERS};
    size_t checked = 0;

    // A move takes a random point up to about 50 m from its first place.
    void send(Lane &lane, double due) {
        size_t number = lane.operation == Operation::move ? SIZE_MAX : next_query++;
        if (lane.operation == Operation::move) {
            uint64_t id = std::exchange(next_moved, random() % points.size());
            __builtin_prefetch(points[next_moved]);
            const double *place =
                points[static_cast<double>(random()) < jump_share * 0x1p64 ? random() % points.size() : id];
            auto step = [&] { return static_cast<double>(random() % 1000) * 4e-7; };
            lane.interface->send({Operation::move, place[0] - std::copysign(step(), place[0]),
                                  place[1] - std::copysign(step(), place[1]), 0, id});
        } else {
            size_t which = number % (radii.empty() ? queries.size() : radii.size());
            lane.interface->send({lane.operation, queries[which][0], queries[which][1],
                                  radii.empty() ? 0 : radii[which], random() % points.size()});
        }
        lane.waiting.push_back({number, due});
        lane.sent++;
    }

    // Latency in an open loop counts from when a request was due, so a stall is charged for all that it delayed.
    void tend(Lane &lane, double start, bool sending) {
        for (size_t turn = 0;; turn++) {
            if (lane.rate == 0)
                while (sending && turn <= depth && lane.waiting.size() < depth) send(lane, 0);
            else
                for (double due;
                     sending && (due = start + static_cast<double>(lane.sent) / lane.rate) <= clock_seconds();)
                    send(lane, due);
            Answer answer;
            if (lane.waiting.empty() || !lane.interface->poll(answer)) return;
            Sent sent = lane.waiting.front();
            lane.waiting.pop_front();
            answered++;
            if (sent.number < CHECKED_ANSWERS) first_answers[sent.number] = answer, checked++;
            if (lane.rate != 0 && lane.operation != Operation::move) latencies.push_back(clock_seconds() - sent.due);
        }
    }

  public:
    explicit Load(const Settings &settings)
        : points(settings.text("points"), 2), queries(settings.text("queries"), 2),
          depth(static_cast<size_t>(settings.number("depth"))), most_moves(settings.number("moves")),
          jump_share(settings.number("jump_share")) {
        if (settings.count("radii") != 0) radii = Points(settings.text("radii"), 1).values;
        const std::map<std::string, Operation> operations = {
            {"nearest", Operation::nearest}, {"stream", Operation::stream}, {"move", Operation::move},
            {"get", Operation::get},         {"report", Operation::report}, {"count", Operation::count}};
        const std::map<std::string, decltype(&open_znear)> interfaces = {{"znear", open_znear},
                                                                         {"frames", open_frames},
                                                                         {"http", open_http},
                                                                         {"redis", open_redis},
                                                                         {"postgis", open_postgis}};
        auto open = interfaces.at(settings.text("server"));
        double connections = settings.number("connections");
        for (int i = 0; i < connections; i++) {
            lanes.push_back(
                {open(settings), operations.at(settings.text("operation")), settings.number("rate") / connections});
            if (settings.number("move_rate") > 0)
                lanes.push_back({open(settings), Operation::move, settings.number("move_rate") / connections});
        }
    }

    void run(double duration) {
        std::vector<pollfd> watched(lanes.size());
        double start = clock_seconds(), elapsed = 0;
        for (bool busy = true; busy;) {
            elapsed = clock_seconds() - start;
            require(elapsed < duration + 30, "the server stopped answering");
            bool sending = busy = elapsed < duration && (most_moves == 0 || static_cast<double>(answered) < most_moves);
            bool starved = false;
            for (size_t i = 0; i < lanes.size(); i++) {
                Lane &lane = lanes[i];
                if (lane.rate != 0 || watched[i].revents != 0 || lane.waiting.size() < depth)
                    tend(lane, start, sending);
                watched[i] = {lane.interface->socket(), POLLIN, 0};
                busy |= !lane.waiting.empty();
                starved |= sending && lane.waiting.size() < depth;
            }
            if (busy) ::poll(watched.data(), watched.size(), starved || lanes[0].rate != 0 ? 0 : 100);
        }
        std::sort(latencies.begin(), latencies.end());
        std::printf(R"({"per_second": %.1f, "p99_us": %.1f, "answers": [)",
                    static_cast<double>(answered) / (clock_seconds() - start),
                    latencies.empty() ? 0 : latencies[latencies.size() * 99 / 100] * 1e6);
        for (size_t i = 0; i < checked; i++)
            std::printf("%s[%zu, %.3f]", i > 0 ? ", " : "", first_answers[i].rows, first_answers[i].farthest);
        std::puts("]}");
    }
};

} // namespace

int main(int argc, char **argv) {
    Settings settings;
    for (const std::string &argument : std::vector<std::string>(argv + 1, argv + argc))
        settings[argument.substr(0, argument.find('='))] = argument.substr(argument.find('=') + 1);
    if (settings.text("workload") == "fleet")
        run_fleet(settings);
    else
        Load(settings).run(settings.number("seconds"));
}
