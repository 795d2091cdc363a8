/* The server's side of a stream. It sends one reply at a time, while it has credit. */
#pragma once

#include "api/reply.h"

struct stream;

/* Where a stream comes from that is not this process's own. It is called off the loop, as stream_send() describes. */
typedef struct stream_source {
    bool (*send)(struct stream *stream, workspace *workspace, const time_budget *time_budget, const reply_sink *sink,
                 error *error);
    void (*free)(struct stream_source *source);
    size_t bytes;
} stream_source;

typedef struct stream {
    struct stream *next;
    uint64_t id;
    size_t operation;
    uint64_t credit, remaining; /* rows it may send now, and in all */
    int64_t timeout_us;         /* the client's bound on each reply; 0 for none */
    int64_t last_active;        /* by steady_us() */
    bool ended;
    bool is_bulk; /* its replies are large, and are never made on the loop */

    znear_stream *rows; /* just one of `rows`, `backup` and `source` is set */
    struct dump *backup;
    stream_source *source;
    row_shape shape;
    entry *entry; /* the index that `rows` reads, retained */

    znear_results unsent; /* rows that were read on the loop, and are too slow to write there */
    bool has_unsent;
} stream;

/* The most that one reply of a stream holds. A bulk stream has just the limit on bytes. */
enum { STREAM_ROWS = 4096, STREAM_BYTES = 1 << 20 };

static inline uint64_t stream_first_credit(uint64_t asked) {
    return asked != 0 ? asked : 1000;
}

/* Makes call->stream, still without a source. */
bool stream_new(call *call, uint64_t credit, uint64_t limit);
void stream_free(stream *stream);

/* Sends the next reply. Sends nothing, and sets time_budget->overran, if that needs a thread of its own. The time
 * budget must be the one the stream was opened with. */
void stream_send(stream *stream, workspace *workspace, time_budget *time_budget, const limits *limits,
                 const reply_sink *sink);

/* For a source: sends rows within the credit, and ends the stream with the last. */
bool stream_send_results(stream *stream, const znear_results *results, const reply_sink *sink, error *error);

bool stream_is_within_limits(const stream *stream, const limits *limits, const catalog *catalog, int64_t now,
                             error *error);

void stream_fail(stream *stream, const error *error, const reply_sink *sink);

znear_footprint stream_footprint(const stream *stream);
