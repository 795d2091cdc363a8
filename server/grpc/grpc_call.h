/* One call of a gRPC method, from its headers to its status. */
#pragma once

#include "grpc/grpc_channel.h"
#include "grpc/headers.h"
#include "grpc/messages.h"

#define DEADLINE_MESSAGE "the call's deadline passed"

/* As HealthCheckResponse.ServingStatus. */
typedef enum health { HEALTH_SERVING = 1, HEALTH_NOT_SERVING, HEALTH_SERVICE_UNKNOWN } health;

/* All that starts afresh when a spare call is used again. */
typedef struct call_state {
    int32_t stream;
    request_headers headers;
    credential credential;
    bool has_token;
    bool is_relayed; /* the relayed connection works for this call, and is not just left from an earlier one */
    int64_t deadline, last_input; /* by steady_us(); the first may be 0 */

    message_cursor received;
    size_t window_used; /* bytes that the client may not yet replace */
    bool input_ended;   /* no more of it is taken */

    const bytes *replies; /* frames: the relayed connection's `wire`, or `own_replies` */
    size_t reply_bytes;   /* how much of them goes out as messages */
    message_cursor sent;
    bool responding; /* the response's headers have been submitted */
    bool concluded;  /* the status follows the replies that are in hand */
    bool finished;   /* the status has been submitted */
    health health;   /* as last sent */
} call_state;

typedef struct grpc_call {
    relay relay; /* first, since its callbacks find the call by it */
    grpc_channel *channel;
    connection *relayed; /* NULL until a call needs one, and once that has closed */
    TAILQ_ENTRY(grpc_call) in_channel;
    bytes requests;    /* frames that the relayed connection has not been given yet */
    bytes own_replies; /* of the health service */
    bytes failure;     /* the frame of the Reply whose Error is the status; empty for OK */
    call_state state;
} grpc_call;

static inline const service *service_of(const grpc_call *call) {
    return call->channel->connection->session.service;
}

static inline bool is_session(const grpc_call *call) {
    return call->state.headers.method == METHOD_SESSION;
}

static inline bool is_of_health(const grpc_call *call) {
    return call->state.headers.method == METHOD_HEALTH_CHECK || call->state.headers.method == METHOD_HEALTH_WATCH;
}

/* When its headers begin. NULL if memory ran out. */
grpc_call *grpc_call_open(grpc_channel *channel, int32_t stream);

/* When its headers are complete. */
void grpc_call_start(grpc_call *call);

/* The stream is gone, and work for it stops. The call becomes a spare one. */
void grpc_call_close(grpc_call *call);
void grpc_call_free(grpc_call *spare);

/* Stops its work, drops its unsent replies, and sends this status. Does nothing if it has its status. */
void grpc_call_abort(grpc_call *call, const error *error);

/* Enforces its limits on time, and has a watch of health look again. */
void grpc_call_tick(grpc_call *call, int64_t now);
