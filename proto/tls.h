/* TLS on memory buffers, so that each end keeps its socket to itself. */
#pragma once

#include <openssl/ssl.h>

#include "bytes.h"

/* NULL if memory ran out. Release it with SSL_free(). */
SSL *tls_new(SSL_CTX *context);

/* Why OpenSSL last failed on this thread. */
const char *tls_error(void);

typedef enum tls_state { TLS_OPEN, TLS_ENDED, TLS_FAILED } tls_state;

/* Takes bytes from the socket, and appends what they decrypt to. */
tls_state tls_receive(SSL *tls, const void *data, size_t size, bytes *plain);

/* Encrypts and empties `plain`, unless the handshake is still going on, and appends all there is to send. */
bool tls_send(SSL *tls, bytes *plain, bytes *wire);
