/* One socket to a server, with TLS or without, and its buffers. It knows nothing of frames. */
#pragma once

#include "address.h"
#include "status.h"
#include "tls.h"

/* Deadlines are by now_ms(). This one makes a call do only what it can at once. */
enum { NO_WAIT = 0 };

int64_t now_ms(void);

typedef struct tls_settings {
    char *tls_ca;
    bool insecure;
    SSL_CTX *context; /* made when first needed */
} tls_settings;

typedef struct client_socket {
    int fd; /* -1 when closed */
    SSL *tls;
    bytes output; /* plain bytes to send; callers append to it */
    bytes input;  /* plain bytes received; unread from offset `taken` */
    size_t taken;
    bytes wire; /* bytes as they go to the socket; unsent from offset `sent` */
    size_t sent;
} client_socket;

status client_socket_open(client_socket *self, const address *address, tls_settings *security, int64_t deadline);

/* Closes the socket, and drops whatever is buffered. */
void client_socket_close(client_socket *self);

/* Sends what it can without waiting. */
status client_socket_flush(client_socket *self);

/* Sends, and returns once input has grown. Otherwise ZNEAR_CLIENT_AGAIN at the deadline, or an error. */
status client_socket_exchange(client_socket *self, int64_t deadline);

static inline bool client_socket_has_unsent(const client_socket *self) {
    return self->output.size > 0 || self->sent < self->wire.size;
}
