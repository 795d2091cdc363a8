#include <libpq-fe.h>

#include <utility>

#include "interface.hpp"

namespace {

// Statements are prepared, and pipelined as deep as the load generator asks. `options` are the session's settings.
class Postgis : public Interface {
    PGconn *connection;
    Answer partial;
    std::string declaration;
    size_t streamed_rows;
    int64_t span;
    int filter_parameters;

    void prepare(const char *name, const std::string &statement) {
        PGresult *result = PQprepare(connection, name, statement.c_str(), 0, nullptr);
        require(PQresultStatus(result) == PGRES_COMMAND_OK, PQerrorMessage(connection));
        PQclear(result);
    }

    void read_rows(const PGresult *result) {
        int rows = PQntuples(result);
        bool counted = std::string(PQfname(result, 0)) == "count";
        partial.rows += counted ? std::stoul(PQgetvalue(result, 0, 0)) : rows;
        if (PQnfields(result) != 2 || rows == 0) return;
        const char *last = PQgetvalue(result, rows - 1, 1);
        if (PQfformat(result, 1) == 0)
            partial.farthest = std::stod(last);
        else
            std::reverse_copy(last, last + 8, reinterpret_cast<char *>(&partial.farthest));
    }

    // A binary cursor, with all its fetches sent at once.
    void send_cursor(const char *const *parameters) {
        auto send = [&](const char *statement, int count) {
            require(PQsendQueryParams(connection, statement, count, nullptr, parameters, nullptr, nullptr, 1) == 1,
                    PQerrorMessage(connection));
        };
        send("BEGIN", 0);
        send(declaration.c_str(), 2);
        for (size_t rows = 0; rows < streamed_rows; rows += 10000) send("FETCH 10000 FROM nearest", 0);
        send("COMMIT", 0);
    }

  public:
    explicit Postgis(const Settings &settings)
        : streamed_rows(static_cast<size_t>(settings.number("k"))),
          span(static_cast<int64_t>(settings.number("span"))) {
        const std::string address = "host=127.0.0.1 user=postgres sslmode=disable port=" + settings.text("port");
        connection = PQconnectdb((address + " options='" + settings.text("options") + "'").c_str());
        require(PQstatus(connection) == CONNECTION_OK, PQerrorMessage(connection));
        const std::string from = " FROM " + settings.text("index"), point = "ST_MakePoint($1, $2)::geography";
        std::string where = settings.count("where") != 0 ? " WHERE " + settings.text("where") : "";
        filter_parameters = static_cast<int>(std::count(where.begin(), where.end(), '$'));
        for (size_t at = 0; (at = where.find('$', at)) != std::string::npos;)
            where[++at] += 2; // They follow the point's.
        prepare("nearest", "SELECT id, place <-> " + point + from + where + " ORDER BY 2 LIMIT 10");
        declaration = "DECLARE nearest NO SCROLL CURSOR FOR SELECT id, place <-> " + point + from + " ORDER BY 2";
        prepare("report", "SELECT id" + from + " WHERE ST_DWithin(place, " + point + ", $3, false)");
        prepare("count", "SELECT count(*)" + from + " WHERE ST_DWithin(place, " + point + ", $3, false)");
        require(PQenterPipelineMode(connection) == 1, PQerrorMessage(connection));
    }

    ~Postgis() override {
        PQfinish(connection);
    }

    int socket() override {
        return PQsocket(connection);
    }

    void send(const Request &request) override {
        const bool nearest = request.operation == Operation::nearest;
        const std::string values[] = {std::to_string(request.lon), std::to_string(request.lat),
                                      nearest ? std::to_string(request.value) : std::to_string(request.radius),
                                      std::to_string(request.value + span)};
        const char *parameters[] = {values[0].c_str(), values[1].c_str(), values[2].c_str(), values[3].c_str()};
        const char *name = nearest ? "nearest" : request.operation == Operation::count ? "count" : "report";
        if (request.operation == Operation::stream)
            send_cursor(parameters);
        else
            require(PQsendQueryPrepared(connection, name, nearest ? 2 + filter_parameters : 3, parameters, nullptr,
                                        nullptr, 0) == 1,
                    PQerrorMessage(connection));
        require(PQpipelineSync(connection) == 1, PQerrorMessage(connection));
    }

    bool poll(Answer &answer) override {
        require(PQconsumeInput(connection) == 1, PQerrorMessage(connection));
        for (int empty = 0; empty < 2 && PQisBusy(connection) == 0;) {
            PGresult *result = PQgetResult(connection);
            empty = result == nullptr ? empty + 1 : 0;
            if (result == nullptr) continue;
            ExecStatusType status = PQresultStatus(result);
            require(status == PGRES_TUPLES_OK || status == PGRES_COMMAND_OK || status == PGRES_PIPELINE_SYNC,
                    PQerrorMessage(connection));
            if (status == PGRES_TUPLES_OK) read_rows(result);
            PQclear(result);
            if (status == PGRES_PIPELINE_SYNC) return answer = std::exchange(partial, {}), true;
        }
        return false;
    }
};

} // namespace

std::unique_ptr<Interface> open_postgis(const Settings &settings) {
    return std::make_unique<Postgis>(settings);
}
