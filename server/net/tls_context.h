/* The server's certificate. */
#pragma once

#include <pthread.h>

#include "base/base.h"
#include "tls.h"

/* The certificate that new connections are given. */
typedef struct tls_context {
    pthread_mutex_t lock;
    SSL_CTX *context;
} tls_context;

#define TLS_CONTEXT_NONE                                                                                               \
    { .lock = PTHREAD_MUTEX_INITIALIZER }

/* Replaces the certificate or, if the files are faulty, keeps it. */
bool tls_context_load(tls_context *identity, const char *certificate, const char *key, error *error);
void tls_context_destroy(tls_context *identity);

/* NULL if memory ran out. Release it with SSL_free(). `alpn` is NULL, or a protocol's name that lasts. */
SSL *tls_accept(tls_context *identity, const char *alpn);
