/* A client: its connection, and the sorting of replies to whoever awaits them. */
#pragma once

#include "decode.h"
#include "liveness.h"

/* The low bits of a request's id say who takes its replies. */
typedef enum request_class {
    CLASS_BLOCKING,
    CLASS_LATER_READ,
    CLASS_LATER_WRITE,
    CLASS_STREAM,
    CLASS_COUNT
} request_class;

/* In place of an id, awaits the next reply to any request. */
#define ANY_REQUEST UINT64_MAX

/* Bytes that are appended at one end and taken from the other. Starts as {0}. */
typedef struct queue {
    bytes bytes;
    size_t taken;
} queue;

struct znear_client_stream {
    znear_client *client;
    znear_client_stream *next;
    uint64_t id;
    queue buffered;       /* frames that came while something else was awaited */
    uint64_t credit_used; /* rows or replies read since the last grant of credit */
    uint64_t window;
    bool counts_replies; /* credit is in replies and not in rows */
    bool ended;
    status failure; /* the error that ended the stream, or ZNEAR_CLIENT_OK */
    decoded_reply held;
};

struct znear_client {
    char *servers, *token;
    tls_settings security;
    uint32_t timeout_ms;
    bool stale, staged;

    size_t server_count;
    size_t first_server; /* where a round of connecting starts: after the latest one that froze */
    size_t server;       /* of the connection */

    client_socket socket;
    liveness liveness;
    int64_t last_received_ms;
    uint64_t last_id;
    uint64_t last_connection_id;         /* the id of the latest connection's first request */
    uint64_t first_live_id;              /* earlier requests went to a connection that is gone */
    char disconnect_reason[ERROR_BYTES]; /* the error that ended the last connection */
    bool unanswered_not_applied;         /* the server closed saying that it applied no unanswered request */

    queue later;    /* the ids of pipelined requests whose results are yet to be given */
    queue buffered; /* frames for those requests that came while something else was awaited */
    znear_client_stream *streams;
    arena request;
    decoded_reply held;
};

#define REQUEST(op, member, value)                                                                                     \
    ((Znear__Request){PROTOBUF_C_MESSAGE_INIT(&znear__request__descriptor), .op_case = ZNEAR__REQUEST__OP_##op,        \
                      .member = (value)})

/* Whether the operation changes anything, and so must not be sent again when its outcome is unknown. */
static inline bool op_is_write(Znear__Request__OpCase op) {
    return op == ZNEAR__REQUEST__OP_WRITE || op == ZNEAR__REQUEST__OP_CREATE || op == ZNEAR__REQUEST__OP_DROP ||
           op == ZNEAR__REQUEST__OP_CREATE_POLYTOPE || op == ZNEAR__REQUEST__OP_CLAIM ||
           op == ZNEAR__REQUEST__OP_RENAME || op == ZNEAR__REQUEST__OP_ALTER;
}

/* Empties and returns the arena to build the next request in. */
arena *client_begin(znear_client *client);

/* Sends a request and, unless `out` is ZNEAR_LATER, waits for its reply, which is then in client->held. */
status client_call(znear_client *client, const char *index, Znear__Request *request, znear_client_out out);

/* Connects if need be, then numbers and queues a request. */
status client_queue(znear_client *client, const char *index, Znear__Request *request, request_class class);

/* Queues a credit or a cancel for the open stream with this id. */
status client_send_control(znear_client *client, uint64_t id, Znear__Request *request);

/* Waits for the next reply to one request, and buffers those for others. The time-out is ZNEAR_CLIENT_AGAIN if
 * `deadline` is NO_WAIT, and otherwise ends the connection. */
status client_await(znear_client *client, uint64_t id, queue *buffered, int64_t deadline, decoded_reply *held);

int64_t client_deadline(const znear_client *client);

/* Tries each server once, giving each its share of the time. */
status client_connect_once(znear_client *client, int64_t deadline);

/* For while a reply is overdue. ZNEAR_CLIENT_AGAIN, unless the server is frozen and there are others to turn to. */
status client_check_liveness(znear_client *client);

/* Ends the connection because of the latest error. */
void client_disconnect(znear_client *client, bool unanswered_not_applied);

/* Milliseconds to wait after so many failures in a row: longer and longer, and uneven so that clients do not return in
 * step. */
int client_pause_ms(int failures);
