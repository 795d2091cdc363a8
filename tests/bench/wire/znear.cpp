#include <deque>
#include <utility>

#include "interface.hpp"
#include "znear_client.h"

namespace {

void must(znear_client_status status) {
    require(status == ZNEAR_CLIENT_OK, znear_client_error());
}

class Znear : public Interface {
    znear_client *client = nullptr;
    std::string index, where;
    uint64_t k;
    int64_t span;
    size_t parameter_count;
    std::deque<znear_client_stream *> streams;
    Answer partial;

    bool poll_stream(Answer &answer) {
        const znear_client_reply *reply;
        znear_client_status status;
        while ((status = znear_client_stream_poll(streams.front(), &reply)) == ZNEAR_CLIENT_OK)
            partial = {partial.rows + reply->count,
                       reply->distances != nullptr ? reply->distances[reply->count - 1] : partial.farthest};
        if (status == ZNEAR_CLIENT_AGAIN) return false;
        if (status != ZNEAR_CLIENT_END) must(status);
        znear_client_stream_close(streams.front());
        streams.pop_front();
        answer = std::exchange(partial, {});
        return true;
    }

  public:
    explicit Znear(const Settings &settings)
        : index(settings.text("index")), where(settings.text("where")), k(static_cast<uint64_t>(settings.number("k"))),
          span(static_cast<int64_t>(settings.number("span"))),
          parameter_count(std::count(where.begin(), where.end(), '$')) {
        const std::string authority = settings.text("tls_ca");
        znear_client_options options{};
        options.tls_ca = authority.empty() ? nullptr : authority.c_str();
        must(znear_client_connect(("127.0.0.1:" + settings.text("port")).c_str(), &options, &client));
    }

    ~Znear() override {
        znear_client_close(client);
    }

    int socket() override {
        return znear_client_socket(client);
    }

    void send(const Request &request) override {
        const double place[] = {request.lat, request.lon};
        znear_client_points point{place, 1, 2, true};
        if (request.operation == Operation::nearest || request.operation == Operation::stream) {
            znear_client_query query{point, {}, k};
            const znear_client_value bounds[] = {{ZNEAR_CLIENT_INT, request.value},
                                                 {ZNEAR_CLIENT_INT, request.value + span}};
            if (!where.empty()) query.where = {where.c_str(), bounds, parameter_count};
            must(request.operation == Operation::nearest
                     ? znear_client_nearest(client, index.c_str(), &query, ZNEAR_LATER)
                     : znear_client_stream_nearest(client, index.c_str(), &query, &streams.emplace_back()));
        } else if (request.operation == Operation::get) {
            must(znear_client_get(client, index.c_str(), {&request.id, nullptr, 1}, nullptr, ZNEAR_LATER));
        } else if (request.operation == Operation::move) {
            must(znear_client_put(client, index.c_str(), {&request.id, nullptr, 1}, point, ZNEAR_LATER));
        } else {
            znear_client_range range{{point, request.radius}};
            must(request.operation == Operation::count
                     ? znear_client_total(client, index.c_str(), &range, ZNEAR_CLIENT_COUNT, nullptr, ZNEAR_LATER)
                     : znear_client_stream_range(client, index.c_str(), &range, &streams.emplace_back()));
        }
    }

    bool poll(Answer &answer) override {
        if (!streams.empty()) return poll_stream(answer);
        const znear_client_reply *reply;
        znear_client_status status = znear_client_poll(client, &reply);
        if (status == ZNEAR_CLIENT_AGAIN) return false;
        must(status);
        answer = {reply->query_count > 0 ? reply->counts[0] : 0,
                  reply->distances != nullptr ? reply->distances[reply->count - 1] : 0};
        return true;
    }
};

} // namespace

std::unique_ptr<Interface> open_znear(const Settings &settings) {
    return std::make_unique<Znear>(settings);
}
