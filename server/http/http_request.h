/* The work behind one HTTP connection, a request at a time: translate it, submit it to a relayed connection's session,
 * and take the JSON that comes back. It runs on its worker's loop, and translates a large body on another thread.
 *
 * Text is taken only when the text before it has been sent. Until then the relayed connection stands as if its socket
 * were full, and that is all the back-pressure there is. */
#pragma once

#include "http/json/translate.h"
#include "net/connection.h"

typedef enum stage { IDLE, RECEIVING, SCRAPING, TRANSLATING, SENDING, AWAITING, ENDED } stage;

typedef struct http_request {
    relay relay;
    worker *worker;
    void (*wake)(struct http_request *self); /* http_request_advance() may get further; must not call it at once */

    api_request request; /* the owner fills in this, the credential, the grant and the body */
    credential credential;
    grant *grant; /* may be NULL */
    bytes body;

    stage stage;
    json_answer answer; /* as of the end of `text` */
    bytes text;         /* the owner empties it, to get more */
    bool sent_any;      /* so the status can no longer change */

    connection *link; /* kept from request to request, while the token stays the same */
    credential link_credential;
    json_answer link_answer; /* as of the end of the text that the link has ready */
    translated translated;
    arena arena, scratch; /* for translating */
    size_t footprint;     /* as counted in the network's client_bytes */
    offload offload;
    bool offloaded; /* another thread has it, and the owner may touch nothing but http_request_abandon() */
} http_request;

void http_request_init(http_request *self, worker *worker, void (*wake)(struct http_request *self));
void http_request_destroy(http_request *self);

/* Adds to the body; if it may not, the request has failed. */
void http_request_receive(http_request *self, const char *data, size_t size);

/* Ends the request with an error in its text. */
void http_request_fail(http_request *self, const error *error);

/* Goes on from the stage that the owner set. True once there is text, or the request has ended; else wait for wake().
 */
bool http_request_advance(http_request *self);

/* Cancels the work under way, which then fails. */
void http_request_abandon(http_request *self);

/* Makes it idle, whether or not the request ran to its end. */
void http_request_finish(http_request *self);

/* Lets an idle one give back its buffers, and a link that is closing. */
void http_request_trim(http_request *self);
