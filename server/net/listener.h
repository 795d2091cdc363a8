/* Listening sockets. One thread accepts and deals connections out in turn, since the kernel would spread a few long
 * ones unevenly. */
#pragma once

#include <sys/un.h>

#include "net/worker.h"

enum { MAX_LISTEN_SOCKETS = 4 };

typedef struct listener {
    int sockets[MAX_LISTEN_SOCKETS];
    size_t count;
    bool loopback;           /* every socket is on loopback, or is a Unix socket */
    char address[300];       /* as bound, with the port that 0 turned into */
    struct sockaddr_un file; /* the Unix socket that it made, and removes; or all zero */
    size_t dealt;
    const protocol *protocol; /* NULL if its workers have a front end ... */
    const char *refusal;      /* ... which has a client too many told this */
} listener;

/* Binds every address that the host has, or a Unix socket for this user alone. No client gets in before
 * listener_start(). */
bool listener_bind(listener *listener, const char *address, const protocol *protocol, error *error);
bool listener_start(listener *listener, error *error);
void listener_close(listener *listener);

/* Accepts what is waiting. */
void listener_accept(listener *listener, network *network, worker *workers, size_t worker_count);
