// bench-wire KEY=VALUE...: loads one server over loopback, for a bounded time, and prints what it measured as JSON.
//
//   server     znear, frames, http, redis or postgis
//   operation  nearest, stream (its first k), move, get, report or count
//   points     a file of lat, lon doubles       queries     the same; radii, for ranges, a file with one for each
//   connections, depth, seconds                 a closed loop, with `depth` requests in flight on each connection
//   where, values, span                         a filter; each query draws its $1 below `values`, and $2 is `span` more
//
// With workload=fleet it takes the keys in fleet/load.cpp instead.
#include <poll.h>

#include <deque>
#include <random>
#include <utility>

#include "interface.hpp"

namespace {

enum { CHECKED_ANSWERS = 200 };

struct Lane {
    std::unique_ptr<Interface> interface;
    std::deque<size_t> waiting; // the numbers of its requests
};

class Load {
    Points points, queries;
    std::vector<double> radii;
    Operation operation;
    size_t depth, values, sent = 0, answered = 0, next_id = 0;
    std::mt19937_64 random{1};
    std::vector<Lane> lanes;
    std::vector<Answer> first_answers{CHECKED_ANSWERS};

    // A move takes a random point up to about 50 m from its first place.
    Request next_request() {
        const uint64_t id = std::exchange(next_id, random() % points.size());
        if (operation == Operation::move) {
            __builtin_prefetch(points[next_id]);
            const double *place = points[id];
            auto step = [&] { return static_cast<double>(random() % 1000) * 4e-7; };
            return {operation, place[0] - std::copysign(step(), place[0]), place[1] - std::copysign(step(), place[1]),
                    0, id};
        }
        const size_t which = sent % (radii.empty() ? queries.size() : radii.size());
        const auto value = static_cast<int64_t>(random() % values);
        return {operation, queries[which][0], queries[which][1], radii.empty() ? 0 : radii[which], id, value};
    }

    void tend(Lane &lane, bool sending) {
        for (size_t turn = 0;; turn++) {
            while (sending && turn <= depth && lane.waiting.size() < depth) {
                lane.interface->send(next_request());
                lane.waiting.push_back(sent++);
            }
            Answer answer;
            if (lane.waiting.empty() || !lane.interface->poll(answer)) return;
            if (lane.waiting.front() < CHECKED_ANSWERS) first_answers[lane.waiting.front()] = answer;
            lane.waiting.pop_front();
            answered++;
        }
    }

  public:
    explicit Load(const Settings &settings)
        : points(settings.text("points"), 2), queries(settings.text("queries"), 2),
          depth(static_cast<size_t>(settings.number("depth"))),
          values(static_cast<size_t>(settings.number("values", 1))) {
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
        operation = operations.at(settings.text("operation"));
        lanes.resize(static_cast<size_t>(settings.number("connections")));
        for (Lane &lane : lanes) lane.interface = open(settings);
    }

    void run(double duration) {
        std::vector<pollfd> watched(lanes.size());
        double start = clock_seconds(), elapsed = 0;
        for (bool busy = true; busy;) {
            elapsed = clock_seconds() - start;
            require(elapsed < duration + 30, "the server stopped answering");
            bool sending = busy = elapsed < duration;
            bool starved = false;
            for (size_t i = 0; i < lanes.size(); i++) {
                Lane &lane = lanes[i];
                if (watched[i].revents != 0 || lane.waiting.size() < depth) tend(lane, sending);
                watched[i] = {lane.interface->socket(), POLLIN, 0};
                busy |= !lane.waiting.empty();
                starved |= sending && lane.waiting.size() < depth;
            }
            if (busy) ::poll(watched.data(), watched.size(), starved ? 0 : 100);
        }
        std::printf(R"({"per_second": %.1f, "answers": [)", static_cast<double>(answered) / (clock_seconds() - start));
        for (size_t i = 0; i < std::min(answered, first_answers.size()); i++)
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
