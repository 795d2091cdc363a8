/* The work behind one HTTP connection, a request at a time: translate it, pass it through a relayed connection, and
 * render what comes back. It runs on its worker's loop, and takes whatever is large to another thread.
 *
 * Replies are taken only when the text before them has been sent. Until then the relayed connection stands as if its
 * socket were full, and that is all the back-pressure there is. */
#pragma once

#include "http/json/translate.h"
#include "net/connection.h"

typedef enum stage { IDLE, RECEIVING, SCRAPING, TRANSLATING, SENDING, AWAITING, RENDERING, ENDED } stage;

typedef struct http_request {
    relay relay;
    worker *worker;
    void (*wake)(
        struct http_request *http_request); /* http_request_advance() may get further now; must not call it at once */

    api_request request; /* the owner fills in these three */
    credential credential;
    bytes body;

    stage stage;
    rendering rendering;
    bytes text;    /* the owner empties it, to get more */
    bool sent_any; /* so the status can no longer change */

    connection *link; /* kept from request to request, while the token stays the same */
    credential link_credential;
    bytes frames; /* the request, and then each run of replies */
    arena arena;
    size_t footprint; /* as counted in the network's client_bytes */
    uv_work_t work;
    bool offloaded; /* another thread has it, and the owner may touch nothing but http_request_abandon() */
} http_request;

void http_request_init(http_request *http_request, worker *worker, void (*wake)(struct http_request *http_request));
void http_request_destroy(http_request *http_request);

/* Adds to the body; if it may not, the request has failed. */
void http_request_receive(http_request *http_request, const char *data, size_t size);

/* Ends the request with an error in its text. */
void http_request_fail(http_request *http_request, const error *error);

/* Goes on from the stage that the owner set. True once there is text, or the request has ended; else wait for wake().
 */
bool http_request_advance(http_request *http_request);

/* Cancels the work under way, which then fails. */
void http_request_abandon(http_request *http_request);

/* Makes it idle, whether or not the request ran to its end. */
void http_request_finish(http_request *http_request);

/* Lets an idle one give back its buffers, and a connection that has said farewell. */
void http_request_rest(http_request *http_request);
