#include "http/json/print_events.h"

#include "http/json/print.h"

void open_line(bytes *out, layout layout) {
    print_raw(out, layout == AS_EVENT_STREAM ? "data: {" : "{");
}

void close_line(bytes *out, layout layout) {
    print_close(out, layout == AS_EVENT_STREAM ? "}\n\n" : "}\n");
}

static void print_line(bytes *out, const char *members, layout layout) {
    open_line(out, layout);
    print_raw(out, members);
    close_line(out, layout);
}

/* In an event stream it is a comment, which a page never sees. */
void print_heartbeat(bytes *out, layout layout) {
    print_raw(out, layout == AS_EVENT_STREAM ? ":\n\n" : "{\"event\":\"heartbeat\"}\n");
}

static void print_event(bytes *out, const znear_events *events, const row_set *rows, size_t row) {
    PRINT_KEY(out, "event");
    print_enum(out, &znear__events__kind__descriptor, events->kinds[row]);
    if (events->zones.numbers != NULL || events->zones.texts != NULL) {
        PRINT_KEY(out, "zone");
        print_id_at(out, events->zones, row);
    }
    if (events->kinds[row] == ZNEAR_EXIT) {
        PRINT_KEY(out, "cause");
        print_enum(out, &znear__events__cause__descriptor, events->causes[row]);
    }
    print_row(out, rows, row);
}

void print_events(bytes *out, const znear_events *events, const row_set *rows, json_answer *answer) {
    layout layout = answer->form.layout;
    size_t count = events->rows.count;
    bool ends_consistent = answer->synced && !events->partial;
    for (size_t row = 0; row < count && out->size <= rows->most_bytes; row++) {
        open_line(out, layout);
        print_event(out, events, rows, row);
        if (ends_consistent && row + 1 == count) print_raw(out, "\"consistent\":true,");
        close_line(out, layout);
    }
    if (count == 0 && ends_consistent && answer->partial)
        print_line(out, "\"event\":\"heartbeat\",\"consistent\":true", layout);
    if (events->synced) print_line(out, "\"event\":\"synced\"", layout);
    answer->partial = answer->synced && events->partial;
    answer->synced |= events->synced;
}
