/* A link: one socket, with TLS or without, and its buffers. It knows nothing of frames. */
#pragma once

#include "address.h"
#include "status.h"
#include "tls.h"

/* Deadlines are by now_ms(). This one makes a call do only what it can at once. */
enum { NO_WAIT = 0 };

int64_t now_ms(void);

typedef struct link_security {
    char *tls_ca;
    bool insecure;
    SSL_CTX *context; /* made when first needed */
} link_security;

typedef struct server_link {
    int socket; /* -1 when closed */
    SSL *tls;
    bytes output; /* append to this */
    bytes input;  /* and take from this, from `taken` on */
    size_t taken;
    bytes wire; /* being sent, from `sent` on */
    size_t sent;
} server_link;

status link_open(server_link *link, const address *address, link_security *security, int64_t deadline);

/* Drops whatever is buffered. */
void link_close(server_link *link);

/* Sends what it can without waiting. */
status link_flush(server_link *link);

/* Sends, and returns once input has grown. Otherwise ZNEAR_CLIENT_AGAIN at the deadline, or an error. */
status link_exchange(server_link *link, int64_t deadline);

static inline bool link_has_unsent(const server_link *link) {
    return link->output.size > 0 || link->sent < link->wire.size;
}
