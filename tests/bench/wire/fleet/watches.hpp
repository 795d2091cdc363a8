// A connection that holds watches of the fleet, and reads their events.
#pragma once

#include <poll.h>

#include <functional>

#include "connection.hpp"
#include "protobuf.hpp"

class Watches {
    // Field numbers, from proto/znear.proto.
    enum { REQUEST_ID = 1, REQUEST_INDEX = 2, REQUEST_PING = 11, REQUEST_WATCH = 26 };

    enum { WATCH_ZONES = 2, WATCH_POINT = 3, WATCH_K = 6, WATCH_SELECT = 9, WATCH_MOVES = 10 };

    enum { POINTS_LAT = 3, POINTS_LON = 4, SELECT_POINTS = 1, SELECT_ALL_FIELDS = 2 };

    enum { REPLY_ERROR = 3, REPLY_DONE = 6, REPLY_EVENTS = 12 };

    enum { EVENTS_KINDS = 1, EVENTS_ROWS = 3, EVENTS_SYNCED = 6, ROWS_TEXT_IDS = 4 };

    enum { ENTER, EXIT, NEAREST = 5, INPUT_BYTES = 4 << 20 };

    Connection connection;
    uint64_t unsynced = 0;
    bool pinging = false;

    // Calls `take` with the number of each field, and its bytes if it has a length.
    template <class Take> static void for_each_field(std::string_view message, Take take) {
        for (uint64_t tag, value; take_varint(message, tag) && take_varint(message, value);) {
            const size_t size = (tag & 7) == 2 ? value : 0;
            take(tag >> 3, message.substr(0, size));
            message.remove_prefix(size);
        }
    }

    void take_ids(std::string_view rows) const {
        for_each_field(rows, [&](uint64_t field, std::string_view id) {
            uint32_t vehicle = 0;
            if (field != ROWS_TEXT_IDS) return;
            std::from_chars(id.data() + ID_PREFIX.size(), id.data() + id.size(), vehicle);
            on_event(vehicle);
        });
    }

    void take_events(std::string_view message) {
        for_each_field(message, [&](uint64_t field, std::string_view bytes) {
            if (field == EVENTS_SYNCED) unsynced--;
            if (field == EVENTS_ROWS && on_event) take_ids(bytes);
            if (field != EVENTS_KINDS) return;
            events += bytes.size();
            members += std::count(bytes.begin(), bytes.end(), ENTER) - std::count(bytes.begin(), bytes.end(), EXIT);
        });
    }

    template <class Body> void open(const Settings &settings, Body body) {
        connection.queue([&](char *start) {
            Encoder out{start};
            out.delimited([&] {
                out.varint(REQUEST_ID, ++unsynced);
                out.text(REQUEST_INDEX, settings.text("index"));
                out.nested(REQUEST_WATCH, [&] {
                    body(out);
                    out.nested(WATCH_SELECT, [&] {
                        out.varint(SELECT_POINTS, 1);
                        out.varint(SELECT_ALL_FIELDS, 1);
                    });
                    if (settings.number("watch_moves") != 0) out.varint(WATCH_MOVES, 1);
                });
            });
            return out.at;
        });
    }

    template <class Done> void serve_until(Done done) {
        while (!done()) {
            pollfd wanted{connection.socket(), static_cast<short>(connection.has_unsent() ? POLLIN | POLLOUT : POLLIN)};
            require(poll(&wanted, 1, 30000) == 1, "the watches fell silent");
            if (connection.has_unsent()) connection.flush();
            receive();
        }
    }

  public:
    uint64_t events = 0; // since the first answers
    int64_t members = 0;
    std::function<void(uint32_t vehicle)> on_event;

    // Returns once all first answers have been read.
    Watches(const Settings &settings, const Points &places) : connection(settings, INPUT_BYTES) {
        const std::string what = settings.text("watch");
        if (what == "all") open(settings, [](Encoder &) {});
        if (what == "zones") open(settings, [&](Encoder &out) { out.text(WATCH_ZONES, settings.text("zones")); });
        for (size_t i = 0; what == "nearest" && i < static_cast<size_t>(settings.number("watches")); i++)
            open(settings, [&](Encoder &out) {
                out.nested(WATCH_POINT, [&] {
                    out.packed(POINTS_LAT, places[i % places.size()][0]);
                    out.packed(POINTS_LON, places[i % places.size()][1]);
                });
                out.varint(WATCH_K, NEAREST);
            });
        serve_until([&] { return unsynced == 0; });
        events = 0;
    }

    int socket() const {
        return connection.socket();
    }

    void receive() {
        connection.receive([&](std::string_view input) {
            std::string_view rest = input;
            uint64_t size;
            if (!take_varint(rest, size) || rest.size() < size) return size_t{0};
            for_each_field(rest.substr(0, size), [&](uint64_t field, std::string_view bytes) {
                if (field == REPLY_ERROR) reject_reply(bytes);
                if (field == REPLY_DONE) pinging = false;
                if (field == REPLY_EVENTS) take_events(bytes);
            });
            return input.size() - rest.size() + size;
        });
    }

    // Reads until a whole round trip brings no event.
    void drain() {
        for (int quiet_trips = 0; quiet_trips < 2;) {
            const uint64_t before = events;
            connection.queue([](char *start) {
                Encoder out{start};
                out.delimited([&] { out.nested(REQUEST_PING, [] {}); });
                return out.at;
            });
            pinging = true;
            serve_until([&] { return !pinging; });
            quiet_trips = events == before ? quiet_trips + 1 : 0;
        }
    }
};
