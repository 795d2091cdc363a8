/* The work behind one HTTP connection, a request at a time: translate it, pass it through a relayed connection, and
 * render what comes back. It runs on its worker's loop, and takes whatever is large to another thread.
 *
 * Replies are taken only when the text before them has been sent. Until then the relayed connection stands as if its
 * socket were full, and that is all the back-pressure there is. */
#pragma once

#include "http/json/translate.h"
#include "net/connection.h"

typedef enum stage { IDLE, RECEIVING, SCRAPING, TRANSLATING, SENDING, AWAITING, RENDERING, ENDED } stage;

typedef struct exchange {
    relay relay;
    worker *worker;
    void (*wake)(struct exchange *exchange); /* exchange_advance() may get further now; must not call it at once */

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
    bool away; /* another thread has it, and the owner may touch nothing but exchange_abandon() */
} exchange;

void exchange_init(exchange *exchange, worker *worker, void (*wake)(struct exchange *exchange));
void exchange_destroy(exchange *exchange);

/* Adds to the body; if it may not, the request has failed. */
void exchange_receive(exchange *exchange, const char *data, size_t size);

/* Ends the request with an error in its text. */
void exchange_fail(exchange *exchange, const problem *problem);

/* Goes on from the stage that the owner set. True once there is text, or the request has ended; else wait for wake().
 */
bool exchange_advance(exchange *exchange);

/* Cancels the work under way, which then fails. */
void exchange_abandon(exchange *exchange);

/* Makes it idle, whether or not the request ran to its end. */
void exchange_finish(exchange *exchange);

/* Lets an idle one give back its buffers, and a connection that has said farewell. */
void exchange_rest(exchange *exchange);
