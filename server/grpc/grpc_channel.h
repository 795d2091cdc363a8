/* A gRPC connection: nghttp2's session, and the calls that are its streams.
 *
 * The connection's own session takes no requests, and only holds the output. Each call has a relayed connection that
 * speaks frames, with a session of its own. So calls wait, go off the loop and are cancelled one by one, and those that
 * arrive together are batched as the requests of separate connections are.
 *
 *     socket -> channel -> call -> relayed connection -> session
 *                       -> call -> relayed connection -> session
 */
#pragma once

#include <nghttp2/nghttp2.h>

#include "net/connection.h"

enum {
    MAX_CALLS = 1024,          /* open on one connection */
    CALL_WINDOW = 256 << 10,   /* of requests that a call's session has not taken yet */
    CHANNEL_WINDOW = 16 << 20, /* the same, of all calls together */
};

typedef TAILQ_HEAD(grpc_call_list, grpc_call) grpc_call_list;

typedef struct grpc_channel {
    connection *connection;
    nghttp2_session *http2;
    bytes input;
    grpc_call_list calls;
    grpc_call_list spare_calls; /* ended, and kept for their memory and their relayed connections */
    size_t call_count;          /* in both lists */
    size_t request_bytes;       /* the capacity of the calls' `requests` */

    bytes token; /* the latest call's, since hashing it again would cost as much as a search */
    credential credential;

    int64_t last_call; /* when one last ended, by steady_us() */
    int64_t pinged;    /* when a ping was sent, if nothing has come since; else 0 */
    bool running;      /* it sends before it returns to the loop */
    bool failed;       /* nghttp2 lacked memory */
    bool stopping;
} grpc_channel;

/* Call it after giving nghttp2 something to send, with whether that took it. */
static inline void grpc_channel_queued(grpc_channel *channel, bool taken) {
    channel->failed |= !taken;
    if (!channel->running) worker_schedule(channel->connection->worker, channel->connection);
}
