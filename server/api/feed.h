/* Feeds: the server's side of a stream. One sends a reply at a time, while it has credit. */
#pragma once

#include "api/reply.h"

struct feed;

/* Where a stream comes from that is not this process's own. It is called off the loop, as feed_send() describes. */
typedef struct feed_source {
    bool (*send)(struct feed *feed, workspace *workspace, const allowance *allowance, bytes *out, problem *problem);
    void (*free)(struct feed_source *source);
    size_t bytes;
} feed_source;

typedef struct feed {
    struct feed *next;
    uint64_t id;
    size_t operation;
    uint64_t credit, remaining; /* rows it may send now, and in all */
    int64_t timeout_us;         /* the client's bound on each reply; 0 for none */
    int64_t last_active;        /* by steady_us() */
    bool ended;

    znear_stream *rows; /* one of these three */
    struct dump *backup;
    feed_source *source;
    row_shape shape;
    entry *entry; /* held, of `rows` */
} feed;

/* The most that one reply of a stream holds. */
enum { FEED_ROWS = 4096, FEED_BYTES = 1 << 20 };

static inline uint64_t feed_first_credit(uint64_t asked) {
    return asked != 0 ? asked : 1000;
}

/* Makes call->feed, still without a source. */
bool feed_new(call *call, uint64_t credit, uint64_t limit);
void feed_free(feed *feed);

/* Sends the next reply. Sends nothing, and sets allowance->overran, if that needs a thread of its own. The allowance
 * must be the one the feed was opened with. */
void feed_send(feed *feed, workspace *workspace, allowance *allowance, const limits *limits, bytes *out);

/* For a source: sends rows within the credit, and ends the feed with the last. */
bool feed_send_results(feed *feed, const znear_results *results, bytes *out, problem *problem);

bool feed_is_within_limits(const feed *feed, const limits *limits, const catalog *catalog, int64_t now,
                           problem *problem);

void feed_fail(feed *feed, const problem *problem, bytes *out);

znear_footprint feed_footprint(const feed *feed);
