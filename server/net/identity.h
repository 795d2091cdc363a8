/* The server's certificate. */
#pragma once

#include <pthread.h>

#include "base/base.h"
#include "tls.h"

/* The certificate that new connections are given. */
typedef struct tls_identity {
    pthread_mutex_t lock;
    SSL_CTX *context;
} tls_identity;

#define TLS_IDENTITY_NONE                                                                                              \
    { .lock = PTHREAD_MUTEX_INITIALIZER }

/* Replaces the certificate or, if the files are faulty, keeps it. */
bool tls_identity_load(tls_identity *identity, const char *certificate, const char *key, problem *problem);
void tls_identity_destroy(tls_identity *identity);

/* NULL if memory ran out. Release it with SSL_free(). */
SSL *tls_accept(tls_identity *identity);
