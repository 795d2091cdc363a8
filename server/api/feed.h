/* Feeds: the server's side of a stream. One sends a reply at a time, while it has credit. */
#pragma once

#include "api/reply.h"

typedef struct feed {
    struct feed *next;
    uint64_t id;
    size_t operation;
    uint64_t credit, remaining; /* rows it may send now, and in all */
    int64_t timeout_us;         /* the client's bound on each reply; 0 for none */
    int64_t last_active;        /* by steady_us() */
    bool ended;

    znear_stream *rows; /* one of these two */
    struct dump *backup;
    row_shape shape;
} feed;

/* The most that one reply of a stream holds. */
enum { FEED_ROWS = 4096, FEED_BYTES = 1 << 20 };

/* Makes call->feed, still without a source. */
bool feed_new(call *call, uint64_t credit, uint64_t limit);
void feed_free(feed *feed);

/* Sends the next reply. Sends nothing, and sets allowance->overran, if that needs a thread of its own. The allowance
 * must be the one the feed was opened with. */
void feed_send(feed *feed, workspace *workspace, allowance *allowance, bytes *out);

void feed_fail(feed *feed, const problem *problem, bytes *out);

znear_footprint feed_footprint(const feed *feed);
