// The fleet in znear's protocol: one request a frame, byte for byte as stock protobuf writes it.
#include "protobuf.hpp"

namespace {

// Field numbers, from proto/znear.proto.
enum { REQUEST_ID = 1, REQUEST_INDEX = 2, REQUEST_NEAREST = 4, REQUEST_WRITE = 5 };

enum { REPLY_ID = 1, REPLY_ROWS = 4, REPLY_WRITTEN = 5 };

enum { WRITE_CHANGES = 1, WRITTEN_APPLIED = 1, ROWS_COUNTS = 1 };

enum { CHANGE_ACTION = 1, CHANGE_IDS = 2, CHANGE_TEXT_IDS = 3, CHANGE_POINTS = 4, CHANGE_COLUMNS = 5, CHANGE_TTL = 6 };

enum { NEAREST_POINTS = 1, NEAREST_K = 2, NEAREST_WHERE = 5, NEAREST_SELECT = 6 };

enum { POINTS_LAT = 3, POINTS_LON = 4 };

enum { COLUMN_NAME = 1, COLUMN_INTS = 2, COLUMN_TEXTS = 4 };

enum { FILTER_EXPRESSION = 1, FILTER_PARAMETERS = 2 };

enum { VALUE_INTEGER = 1, VALUE_TEXT = 3 };

enum { SELECT_POINTS = 1, SELECT_ALL_FIELDS = 2 };

enum { ACTION_UPDATE = 1 };

// How a successful result starts.
constexpr char ONE_APPLIED[] = {varint_tag(WRITTEN_APPLIED), 1};
constexpr char ALL_NEIGHBOURS[] = {bytes_tag(ROWS_COUNTS), 1, NEIGHBOURS};

void write_point(Encoder &out, int field, double lat, double lon) {
    out.nested(field, [&] {
        out.packed(POINTS_LAT, lat);
        out.packed(POINTS_LON, lon);
    });
}

void write_int_column(Encoder &out, std::string_view name, int64_t value) {
    out.nested(CHANGE_COLUMNS, [&] {
        out.text(COLUMN_NAME, name);
        out.packed(COLUMN_INTS, value);
    });
}

// A bare point moves by being put again.
void write_bare_change(Encoder &out, uint64_t id, const Vehicle &vehicle) {
    out.packed(CHANGE_IDS, id);
    write_point(out, CHANGE_POINTS, vehicle.lat, vehicle.lon);
}

void write_record_change(Encoder &out, Action action, uint32_t id, const Vehicle &vehicle) {
    if (action == Action::move) out.varint(CHANGE_ACTION, ACTION_UPDATE);
    out.nested(CHANGE_TEXT_IDS, [&] { out.at = append_text_id(out.at, id); });
    write_point(out, CHANGE_POINTS, vehicle.lat, vehicle.lon);
    if (action == Action::put) {
        out.nested(CHANGE_COLUMNS, [&] {
            out.text(COLUMN_NAME, "state");
            out.text(COLUMN_TEXTS, STATES[vehicle.state]);
        });
        write_int_column(out, "seats", vehicle.seats);
    }
    write_int_column(out, "odometer", vehicle.odometer);
    out.varint(CHANGE_TTL, TTL_MS);
}

void write_filter_and_select(Encoder &out, const Query &query) {
    out.nested(NEAREST_WHERE, [&] {
        out.text(FILTER_EXPRESSION, "state = $1 and seats >= $2");
        out.nested(FILTER_PARAMETERS, [&] { out.text(VALUE_TEXT, STATES[query.state]); });
        out.nested(FILTER_PARAMETERS, [&] { out.fixed64(VALUE_INTEGER, query.least_seats); });
    });
    out.nested(NEAREST_SELECT, [&] {
        out.varint(SELECT_POINTS, 1);
        out.varint(SELECT_ALL_FIELDS, 1);
    });
}

// Takes a tag and the varint behind it, which is a value or a size.
bool take_field(std::string_view &input, char tag, uint64_t &value) {
    if (input.empty() || input[0] != tag) return false;
    input.remove_prefix(1);
    return take_varint(input, value);
}

template <size_t Size> bool has_result(std::string_view reply, int field, const char (&start)[Size]) {
    uint64_t size;
    return take_field(reply, bytes_tag(field), size) && reply.size() >= Size &&
           std::memcmp(reply.data(), start, Size) == 0;
}

class ZnearProtocol : public Protocol {
    std::string index;
    bool records;

    template <class Body> char *write_frame(char *start, uint64_t number, int field, Body body) const {
        Encoder out{start};
        out.delimited([&] {
            out.varint(REQUEST_ID, number);
            out.text(REQUEST_INDEX, index);
            out.nested(field, [&] { body(out); });
        });
        return out.at;
    }

  public:
    explicit ZnearProtocol(const Settings &settings)
        : index(settings.text("index")), records(settings.number("records") != 0) {}

    char *write_change(char *start, uint64_t number, Action action, uint32_t id, const Vehicle &vehicle) override {
        return write_frame(start, number, REQUEST_WRITE, [&](Encoder &out) {
            out.nested(WRITE_CHANGES, [&] {
                if (records)
                    write_record_change(out, action, id, vehicle);
                else
                    write_bare_change(out, id, vehicle);
            });
        });
    }

    char *write_query(char *start, uint64_t number, const Query &query) override {
        return write_frame(start, number, REQUEST_NEAREST, [&](Encoder &out) {
            write_point(out, NEAREST_POINTS, query.lat, query.lon);
            out.varint(NEAREST_K, NEIGHBOURS);
            if (records) write_filter_and_select(out, query);
        });
    }

    size_t check_reply(std::string_view input, uint64_t number, Action action) override {
        std::string_view rest = input;
        uint64_t size;
        if (!take_varint(rest, size) || rest.size() < size) return 0;
        const size_t frame_size = input.size() - rest.size() + size;
        std::string_view reply = rest.substr(0, size);
        uint64_t id;
        const bool succeeded = take_field(reply, varint_tag(REPLY_ID), id) && id == number &&
                               (action == Action::query ? has_result(reply, REPLY_ROWS, ALL_NEIGHBOURS)
                                                        : has_result(reply, REPLY_WRITTEN, ONE_APPLIED));
        if (!succeeded) reject_reply(input.substr(0, frame_size));
        return frame_size;
    }
};

} // namespace

std::unique_ptr<Protocol> znear_protocol(const Settings &settings) {
    return std::make_unique<ZnearProtocol>(settings);
}
