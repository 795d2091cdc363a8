/* One HTTP connection, as libmicrohttpd shows it: what its request asks for, whether it may, and the response. */
#pragma once

#include <microhttpd.h>

#include "http/assets.h"
#include "http/http_request.h"

typedef struct http_connection {
    http_request current;
    TAILQ_ENTRY(http_connection) in_all;
    struct MHD_Connection *http;
    bool suspended;
    bool kept_waiting;    /* it has been suspended since before the latest tick */
    bool trusted;         /* it has given a valid token, or needs none */
    int64_t silent_since; /* since when an untrusted one has sent no request */
    int64_t next_look;    /* when to check its socket and trim its buffers */

    /* The request under way. */
    char *target;
    bool admitted; /* its headers have been looked at */
    stage first_stage;
    const asset *asset;
    unsigned status; /* 0 if the answer decides it */
    const char *type;
    char allowed[ALLOWED_ROOM];
    size_t text_sent;
    int64_t quiet_since; /* when it was last suspended */
} http_connection;

/* libmicrohttpd's callbacks, in the order of their calls. */
void http_connection_begin(http_connection *http_connection, const char *target);
enum MHD_Result http_connection_serve(http_connection *http_connection, const char *method, const char *upload,
                                      size_t *upload_size);
void http_connection_finish(http_connection *http_connection);

/* NULL if memory ran out. */
http_connection *http_connection_new(worker *worker, struct MHD_Connection *http);
void http_connection_free(http_connection *http_connection);

/* Notices a client that has left or stays silent. Call it a few times a second. */
void http_connection_tick(http_connection *http_connection, int64_t now);
