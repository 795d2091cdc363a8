/* Events, as they wait for their reader: each is a copy of its row, so it refers to nothing in the index.
 *
 *     kind, cause, id, [zone], [distance], [point], [expiry], number of fields, (type, [value]) for each */
#pragma once

#include "index/read/results.h"
#include "znear_watcher.h"

/* What one watch's events hold. */
typedef struct event_format {
    selection selection;
    int dimension;
    bool all_fields; /* as many as the index has at the time, from `first_field` on */
    int first_field;
    bool text_ids, has_distances, has_zones, text_zones;
} event_format;

typedef struct event {
    znear_event_kind kind;
    znear_cause cause;
    point_ref point;
    const cell *zone;
    double distance;
} event;

/* Starts as {0}; release it with znear_free(list.bytes.data). */
typedef struct event_list {
    buffer bytes;
    size_t size, count;
} event_list;

/* A failure of these changes nothing. */
znear_status event_append(event_list *list, const event_format *format, const znear_view *view, event added);
znear_status event_append_encoded(event_list *list, const void *bytes, size_t size, size_t count);

INLINE void event_list_clear(event_list *list) {
    list->size = 0;
    list->count = 0;
}

/* How much of a list has been read. */
typedef struct event_position {
    size_t offset, count;
} event_position;

/* The most that events_decode() gives at a time, but for one event that is larger. */
enum { DECODED_EVENTS = 4096, DECODED_BYTES = 1 << 20 };

/* Sets the rows, kinds, causes and zones of `out` to the next events, and moves on. They borrow from the list, the
 * fields and `memory`. The fields are those of the index at or after the last event. */
znear_status events_decode(const event_list *list, const event_format *format, const field_list *fields,
                           event_position *position, buffer *memory, znear_events *out);
