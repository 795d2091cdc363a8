/* Where replies go. A handler gives the sink the engine's results, or a decoded message, and the sink's format writes
 * them as its front end speaks: as protobuf frames, or as JSON. */
#pragma once

#include "base/base.h"
#include "znear_watcher.h"

typedef struct reply_sink {
    const struct reply_format *format;
    bytes *out;  /* a lack of memory shows in out->failed */
    void *state; /* the format's own; may be NULL */
} reply_sink;

/* One reply's place: its sink, the id of its request, and whether more replies follow. */
typedef struct reply_target {
    const reply_sink *sink;
    uint64_t id;
    bool more;
} reply_target;

/* What results do not say about themselves. */
typedef struct row_shape {
    size_t dimension;
    bool geo, stats;
    bool floats; /* the client takes points as floats, if they are */
} row_shape;

/* `select` may be NULL. */
static inline row_shape row_shape_of(size_t dimension, bool geo, const Znear__Select *select) {
    return (row_shape){dimension, geo, select != NULL && select->stats, select != NULL && select->floats};
}

/* The answers to some of the queries in a znear_results. */
typedef struct row_span {
    size_t first_query, query_count;
    size_t first_row, row_count;
} row_span;

typedef struct reply_format {
    /* These return false, having written nothing, if the reply would be too large. */
    bool (*write_rows)(reply_target to, const znear_results *results, row_span span, row_shape shape, error *error);
    bool (*write_message)(reply_target to, const Znear__Reply *reply, error *error); /* any other reply */
    bool (*write_events)(reply_target to, const znear_events *events, row_shape shape, error *error);

    /* The rest may be NULL. */
    void (*write_applied)(const reply_sink *sink, const uint64_t *ids, size_t count); /* each wrote its one row */
    bool (*is_slow)(const znear_results *results, row_shape shape); /* too slow to write on an event loop */
    void (*undo)(void *state);                                      /* the latest reply was taken out of the output */
} reply_format;

static inline bool sink_is_slow(const reply_sink *sink, const znear_results *results, row_shape shape) {
    return sink->format->is_slow != NULL && sink->format->is_slow(results, shape);
}

/* If there was no memory for a reply, takes the output back to its `size` before that, so that an error can follow. */
static inline bool sink_kept_reply(const reply_sink *sink, size_t size, error *error) {
    if (!sink->out->failed) return true;
    sink->out->failed = false;
    sink->out->size = size;
    if (sink->format->undo != NULL) sink->format->undo(sink->state);
    return FAIL_MEMORY(error);
}

#define FAIL_TOO_LARGE(error, most)                                                                                    \
    FAIL(error, LIMIT, "the answer would pass %zu bytes; ask for less at a time", (size_t)(most))
