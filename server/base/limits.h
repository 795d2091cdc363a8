/* What one client may ask of the server. docs/limits.md lists these beside the engine's and the protocol's. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    MAX_INDEXES = 10000,
    MAX_INDEX_NAME_BYTES = 128,
    MAX_CHANGES = 65536,            /* in one write */
    MAX_DELETE_REGIONS = 64,        /* in one write; each may scan the index */
    MAX_STREAMS = 256,              /* on one connection */
    MAX_HALFSPACE_BYTES = 60 << 20, /* of a polytope, so that a backup can send it in one frame */
    MAX_FRAME_BYTES_UNAUTHENTICATED = 1024,
};

/* Those that options set. */
typedef struct limits {
    size_t memory;             /* for indexes */
    size_t client_memory;      /* for all connections' buffers and streams together ... */
    size_t most_client_memory; /* ... or up to this, with what the indexes leave unused */
    size_t pinned_memory;      /* of replaced data that streams may keep alive in one index */
    size_t connections;
    int threads;        /* that one long request may use */
    int64_t request_us; /* of work on one reply */
    int64_t idle_us;    /* for a stream without credit, a frame half sent, or replies unread */
    int64_t slow_us;    /* from which a request is logged; 0 for never */
} limits;
