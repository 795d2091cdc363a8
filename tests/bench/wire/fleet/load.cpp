// bench-wire workload=fleet KEY=VALUE...: puts, moves and queries a fleet, and prints what it measured as JSON.
//
//   server, port, index     znear or redis, which is also Valkey; and the name of the index or key
//   grpc                    Call, with a depth of 1, or Session: the port is znear's gRPC port
//   records                 1 for text ids, fields and an expiry; 0 for bare points
//   vehicles                a file of what the server holds, which a run of moves brings up to date
//   queries                 a file of lat, lon doubles
//   putters                 connections that put each vehicle once, in random order
//   movers, searchers       connections that move random vehicles, and that ask for the 10 nearest
//   depth                   requests in flight on each connection (64), in a closed loop
//   move_rate, query_rate   or else requests a second, in an open loop
//   seconds, moves          the run ends at the first of these limits
//   turn, bounds            a step turns by at most so many degrees (180), and stays in SOUTH,WEST,NORTH,EAST
//   jump_share              of the moves go to anywhere in the fleet
//   samples                 1 prints the first queries, and their replies in hex
//   watch                   all, zones or nearest: another connection watches the records, and reads the events
//   zones, watches          the zone set; how many watches of the nearest 5 there are, at the queries
//   watch_moves             1 asks for moves too, and in an open loop times each from its write's reply
//
// Each vehicle is written by one connection only, so its last move is known however the server orders connections.
#include <sys/epoll.h>

#include <deque>
#include <optional>
#include <random>

#include "watches.hpp"

namespace {

enum { SAMPLES = 40, PREFETCHED = 64, MAX_EVENTS = 64, PATIENCE_SECONDS = 30 };

// The connections that do one action.
struct Group {
    Action action;
    uint32_t connections;
    double rate;     // a second, over all connections; 0 in a closed loop
    uint64_t unsent; // how many more requests it may send
    uint64_t answered = 0;
    double last_answer = 0; // seconds into the run

    double per_second() const {
        return answered == 0 ? 0 : static_cast<double>(answered) / last_answer;
    }
};

struct Client {
    Connection connection;
    Group &group;
    uint32_t place; // in its group; it writes the ids that leave this remainder
    uint64_t sent = 0;
    uint64_t answered = 0;
    std::vector<uint32_t> ids_to_put;
    std::vector<uint32_t> moved_ids; // by request, if events are timed

    Client(const Settings &settings, Group &group, uint32_t place) : connection(settings), group(group), place(place) {}

    // Seconds into an open loop at which a request is to be sent. The connections take turns.
    double due(uint64_t request) const {
        return static_cast<double>(request * group.connections + place) / group.rate;
    }
};

Group make_group(Action action, double connections, double rate, double most) {
    return {action, static_cast<uint32_t>(connections), rate, static_cast<uint64_t>(most)};
}

double p99_us(std::vector<double> seconds) {
    std::sort(seconds.begin(), seconds.end());
    return seconds.empty() ? 0 : seconds[seconds.size() * 99 / 100] * 1e6;
}

// Pairs each vehicle's replies with its events, in order. An event that comes first has no delay.
class EventDelays {
    struct Unpaired {
        double replied = 0; // when the latest reply came
        int replies = 0;    // more than events
    };

    std::vector<Unpaired> vehicles;

  public:
    std::vector<double> seconds;

    explicit EventDelays(size_t count) : vehicles(count) {}

    void note_reply(uint32_t id, double now) {
        Unpaired &vehicle = vehicles[id];
        if (vehicle.replies < 0) seconds.push_back(0);
        if (vehicle.replies++ == 0) vehicle.replied = now;
    }

    void note_event(uint32_t id, double now) {
        if (vehicles[id].replies-- > 0) seconds.push_back(now - vehicles[id].replied);
    }
};

class FleetLoad {
    static constexpr double UNLIMITED = 1e18;

    Vehicles vehicles;
    Points queries;
    std::unique_ptr<Protocol> protocol;
    Random random;
    uint64_t depth;
    Group puts, moves, searches;
    std::deque<Client> clients;
    int poller = epoll_create1(0);
    uint64_t in_flight = 0;
    double start = 0;
    std::vector<double> latencies, move_latencies;
    std::optional<Watches> watches;
    std::optional<EventDelays> delays;
    std::vector<std::string> samples; // the first replies to the first searcher

    // A third of the vehicles have each state, and on average three quarters have the seats.
    Query query_for(const Client &client, uint64_t request) const {
        const uint64_t number = request * searches.connections + client.place;
        const double *position = queries[number % queries.size()];
        Random values(number);
        return {position[0], position[1], static_cast<uint8_t>(values.below(STATES.size())),
                static_cast<uint8_t>(1 + values.below(5))};
    }

    uint32_t own_id_count(const Client &client) const {
        return (vehicles.size() - client.place - 1) / client.group.connections + 1;
    }

    void add_clients(const Settings &settings, Group &group) {
        require(group.connections <= vehicles.size(), "there are more connections than vehicles");
        for (uint32_t place = 0; place < group.connections; place++) {
            Client &client = clients.emplace_back(settings, group, place);
            epoll_event event{EPOLLIN, {&client}};
            require(epoll_ctl(poller, EPOLL_CTL_ADD, client.connection.socket(), &event) == 0, "cannot poll");
            if (group.action != Action::put) continue;
            for (uint32_t id = place; id < vehicles.size(); id += group.connections) client.ids_to_put.push_back(id);
            std::shuffle(client.ids_to_put.begin(), client.ids_to_put.end(), std::mt19937_64(place));
        }
    }

    // The ids are drawn first, so that the cache misses on their vehicles overlap.
    void queue_changes(Client &client, size_t count) {
        const Action action = client.group.action;
        const uint32_t own_ids = own_id_count(client);
        std::array<uint32_t, PREFETCHED> ids;
        for (size_t i = 0; i < count; i++) {
            ids[i] = action == Action::put ? client.ids_to_put[client.sent + i]
                                           : random.below(own_ids) * client.group.connections + client.place;
            vehicles.prefetch(ids[i]);
        }
        for (size_t i = 0; i < count; i++) {
            const Vehicle &vehicle = action == Action::put ? vehicles[ids[i]] : vehicles.move(ids[i], random);
            client.sent++;
            if (delays) client.moved_ids.push_back(ids[i]);
            client.connection.queue(
                [&](char *out) { return protocol->write_change(out, client.sent, action, ids[i], vehicle); });
        }
    }

    void queue_queries(Client &client, size_t count) {
        for (size_t i = 0; i < count; i++) {
            const Query query = query_for(client, client.sent);
            client.sent++;
            client.connection.queue([&](char *out) { return protocol->write_query(out, client.sent, query); });
        }
    }

    uint64_t requests_due(const Client &client, double now) const {
        const Group &group = client.group;
        uint64_t count = 0;
        if (group.rate == 0)
            count = depth - (client.sent - client.answered);
        else
            while (client.due(client.sent + count) <= now) count++;
        if (group.action == Action::put) count = std::min(count, client.ids_to_put.size() - client.sent);
        return std::min(count, group.unsent);
    }

    void send(Client &client, double now) {
        uint64_t count = requests_due(client, now);
        client.group.unsent -= count;
        in_flight += count;
        while (count > 0) {
            const size_t part = std::min<uint64_t>(count, PREFETCHED);
            if (client.group.action == Action::query)
                queue_queries(client, part);
            else
                queue_changes(client, part);
            count -= part;
        }
        if (client.connection.has_unsent()) client.connection.flush();
    }

    // Latency in an open loop counts from when a query was due, so a stall is charged for all that it delayed.
    void note_query(const Client &client, std::string_view reply) {
        if (searches.rate != 0) latencies.push_back(clock_seconds() - start - client.due(client.answered));
        if (client.place == 0 && client.answered < SAMPLES) samples.emplace_back(reply);
    }

    void note_timed_move(const Client &client) {
        const double now = clock_seconds();
        move_latencies.push_back(now - start - client.due(client.answered));
        delays->note_reply(client.moved_ids[client.answered], now);
    }

    void start_watching(const Settings &settings) {
        epoll_event event{EPOLLIN, {nullptr}};
        watches.emplace(settings, queries);
        require(epoll_ctl(poller, EPOLL_CTL_ADD, watches->socket(), &event) == 0, "cannot poll");
        if (settings.number("watch_moves") == 0 || moves.rate == 0) return;
        delays.emplace(vehicles.size());
        watches->on_event = [this](uint32_t id) { delays->note_event(id, clock_seconds()); };
    }

    void receive(Client &client, double now) {
        Group &group = client.group;
        client.connection.receive([&](std::string_view input) {
            const size_t size = protocol->check_reply(input, client.answered + 1, group.action);
            if (size == 0) return size;
            require(client.answered < client.sent, "a reply came for no request");
            if (group.action == Action::query) note_query(client, input.substr(0, size));
            if (group.action == Action::move && delays) note_timed_move(client);
            client.answered++;
            group.answered++;
            in_flight--;
            return size;
        });
        group.last_answer = now;
    }

    bool has_more_to_send() const {
        return (puts.connections > 0 && puts.unsent > 0) || (moves.connections > 0 && moves.unsent > 0) ||
               (searches.connections > 0 && searches.unsent > 0);
    }

    void stop_sending() {
        require(puts.connections == 0 || puts.unsent == 0, "time ran out before every vehicle was put");
        moves.unsent = 0;
        searches.unsent = 0;
    }

    // It polls without sleeping, so that the server never pays to wake it. Returns the share of the time that went to
    // reading replies and sending the requests that follow them: near 1, this program has set the pace.
    double run_loop(double duration) {
        std::array<epoll_event, MAX_EVENTS> events;
        double busy = 0;
        double now = 0;
        start = clock_seconds();
        while (in_flight > 0 || has_more_to_send()) {
            for (Client &client : clients) send(client, now);
            const int ready = epoll_wait(poller, events.data(), MAX_EVENTS, 0);
            now = clock_seconds() - start;
            require(now < duration + PATIENCE_SECONDS, "the server stopped answering");
            if (now >= duration) stop_sending();
            for (int i = 0; i < ready; i++) {
                auto *client = static_cast<Client *>(events[i].data.ptr);
                if (client == nullptr) {
                    watches->receive();
                } else {
                    receive(*client, now);
                    send(*client, now);
                }
            }
            if (ready > 0) busy += clock_seconds() - start - now;
        }
        return busy / (clock_seconds() - start);
    }

    void print_samples() const {
        for (size_t i = 0; i < samples.size(); i++) {
            const Query query = query_for(clients[puts.connections + moves.connections], i);
            std::printf(R"(%s{"lat": %.17g, "lon": %.17g, "state": %d, "seats": %d, "reply": ")", i > 0 ? ", " : "",
                        query.lat, query.lon, query.state, query.least_seats);
            for (char byte : samples[i]) std::printf("%02x", static_cast<unsigned char>(byte));
            std::printf("\"}");
        }
    }

  public:
    explicit FleetLoad(const Settings &settings)
        : vehicles(settings), queries(settings.text("queries"), 2),
          protocol(settings.text("server") == "znear" ? znear_protocol(settings) : resp_protocol(settings)),
          random(vehicles.total_distance()), depth(static_cast<uint64_t>(settings.number("depth", 64))),
          puts(make_group(Action::put, settings.number("putters"), 0, vehicles.size())),
          moves(make_group(Action::move, settings.number("movers"), settings.number("move_rate"),
                           settings.number("moves", UNLIMITED))),
          searches(make_group(Action::query, settings.number("searchers"), settings.number("query_rate"), UNLIMITED)) {
        require(settings.text("index").size() <= MAX_INDEX_BYTES, "the name of the index is too long");
        require(puts.connections == 0 || moves.connections == 0, "puts and moves need separate runs");
        add_clients(settings, puts);
        add_clients(settings, moves);
        add_clients(settings, searches);
        if (settings.count("watch") > 0) start_watching(settings);
    }

    FleetLoad(const FleetLoad &) = delete;

    ~FleetLoad() {
        close(poller);
    }

    void run(double duration, bool with_samples) {
        const double busy = run_loop(duration);
        if (moves.answered > 0) vehicles.save();
        std::printf(R"({"puts": %.0f, "moves": %.0f, "queries": %.0f, "p99_us": %.1f, "busy": %.2f, )",
                    puts.per_second(), moves.per_second(), searches.per_second(), p99_us(latencies), busy);
        if (watches) {
            watches->drain();
            std::printf(R"("events": %zu, "members": %zd, )", watches->events, watches->members);
        }
        if (delays)
            std::printf(R"("move_p99_us": %.1f, "delay_p99_us": %.1f, )", p99_us(move_latencies),
                        std::max(p99_us(delays->seconds), 0.1));
        std::printf(R"("samples": [)");
        if (with_samples) print_samples();
        std::puts("]}");
    }
};

} // namespace

void run_fleet(const Settings &settings) {
    FleetLoad(settings).run(settings.number("seconds"), settings.number("samples") != 0);
}
