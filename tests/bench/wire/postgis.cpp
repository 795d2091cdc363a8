#include <libpq-fe.h>

#include "door.hpp"

namespace {

// Statements are prepared, and pipelined as deep as the load generator asks.
class Postgis : public Door {
    PGconn *connection;
    Answer partial;

    void prepare(const char *name, const std::string &statement) {
        PGresult *result = PQprepare(connection, name, statement.c_str(), 0, nullptr);
        require(PQresultStatus(result) == PGRES_COMMAND_OK, PQerrorMessage(connection));
        PQclear(result);
    }

    void read_rows(const PGresult *result) {
        int rows = PQntuples(result);
        bool counted = std::string(PQfname(result, 0)) == "count";
        partial.rows = counted ? std::stoul(PQgetvalue(result, 0, 0)) : rows;
        partial.farthest = PQnfields(result) == 2 && rows > 0 ? std::stod(PQgetvalue(result, rows - 1, 1)) : 0;
    }

  public:
    explicit Postgis(const Settings &settings)
        : connection(
              PQconnectdb(("host=127.0.0.1 user=postgres sslmode=disable port=" + settings.text("port")).c_str())) {
        require(PQstatus(connection) == CONNECTION_OK, PQerrorMessage(connection));
        const std::string from = " FROM " + settings.text("index"), point = "ST_MakePoint($1, $2)::geography";
        const std::string where = settings.count("where") != 0 ? " WHERE " + settings.text("where") : "";
        prepare("nearest", "SELECT id, place <-> " + point + from + where + " ORDER BY 2 LIMIT 10");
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
        const std::string values[] = {std::to_string(request.lon), std::to_string(request.lat),
                                      std::to_string(request.radius)};
        const char *parameters[] = {values[0].c_str(), values[1].c_str(), values[2].c_str()};
        bool nearest = request.operation == Operation::nearest;
        const char *name = nearest ? "nearest" : request.operation == Operation::count ? "count" : "report";
        require(PQsendQueryPrepared(connection, name, nearest ? 2 : 3, parameters, nullptr, nullptr, 0) == 1 &&
                    PQpipelineSync(connection) == 1,
                PQerrorMessage(connection));
    }

    bool poll(Answer &answer) override {
        require(PQconsumeInput(connection) == 1, PQerrorMessage(connection));
        for (int empty = 0; empty < 2 && PQisBusy(connection) == 0;) {
            PGresult *result = PQgetResult(connection);
            empty += result == nullptr;
            if (result == nullptr) continue;
            ExecStatusType status = PQresultStatus(result);
            require(status == PGRES_TUPLES_OK || status == PGRES_PIPELINE_SYNC, PQerrorMessage(connection));
            if (status == PGRES_TUPLES_OK) read_rows(result);
            PQclear(result);
            if (status == PGRES_PIPELINE_SYNC) return answer = partial, true;
        }
        return false;
    }
};

} // namespace

std::unique_ptr<Door> open_postgis(const Settings &settings) {
    return std::make_unique<Postgis>(settings);
}
