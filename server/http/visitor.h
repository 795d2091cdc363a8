/* One HTTP connection, as libmicrohttpd shows it: what its request asks for, whether it may, and the response. */
#pragma once

#include <microhttpd.h>

#include "http/assets.h"
#include "http/exchange.h"

typedef struct visitor {
    exchange exchange;
    TAILQ_ENTRY(visitor) in_all;
    struct MHD_Connection *http;
    bool suspended;
    bool kept_waiting;    /* it has been suspended since before the last review */
    bool trusted;         /* it has given a valid token, or needs none */
    int64_t silent_since; /* of one that is not */
    int64_t next_look;    /* at its socket and its buffers */

    /* The request under way. */
    char *target;
    bool admitted; /* its headers have been looked at */
    stage first_stage;
    const asset *asset;
    unsigned status; /* 0 if it follows from the exchange */
    const char *type;
    char allowed[ALLOWED_ROOM];
    size_t text_sent;
} visitor;

/* libmicrohttpd's callbacks, in the order of their calls. */
void visitor_begin(visitor *visitor, const char *target);
enum MHD_Result visitor_serve(visitor *visitor, const char *method, const char *upload, size_t *upload_size);
void visitor_finish(visitor *visitor);

/* NULL if memory ran out. */
visitor *visitor_new(worker *worker, struct MHD_Connection *http);
void visitor_free(visitor *visitor);

/* Notices a client that has left or stays silent. Call it a few times a second. */
void visitor_review(visitor *visitor, int64_t now);
