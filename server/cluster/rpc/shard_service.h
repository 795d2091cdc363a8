/* This node's answers about its own shard, the same whether it asks itself or another node does. */
#pragma once

#include "cluster/log/replica.h"

typedef enum rpc_method {
    RPC_READ = 1,         /* a packed Request that changes nothing -> the frame of its first Reply */
    RPC_FETCH,            /* of the cursor -> the frame of its next Reply */
    RPC_KEEP_CURSOR,      /* the cursor is still wanted */
    RPC_CLOSE_CURSOR,     /* it is not */
    RPC_SUBMIT,           /* orders -> results */
    RPC_LIST_DEFINITIONS, /* an index's name, EVERY_INDEX, or nothing -> a listing, stamped with the catalog's version
                           */
} rpc_method;

#define EVERY_INDEX "*"

typedef struct rpc_request {
    uint32_t type, stale;
    uint64_t cursor, credit;
    int64_t timeout_us;
} rpc_request;

/* With a code, what follows is a sentence. */
typedef struct rpc_response {
    uint32_t code, not_ready;
    uint64_t schema_hash; /* equal in shards that agree on what the request is about: an index, or the whole catalog */
    uint64_t cursor;      /* of a stream that has more */
    uint32_t dimension, geo;
} rpc_response;

typedef struct shard_service {
    replica *replica;
    atomic_bool closing;
    pthread_mutex_t lock;
    struct shard_cursor *cursors; /* those not in use */
    uint64_t last_cursor;
} shard_service;

/* Fills the empty `response`; check answer->failed. The question is aligned to 8. */
void shard_service_handle(shard_service *service, bytes request, const atomic_bool *abandoned, bytes *response);

/* Ends the streams that are idle or pin too much. */
void shard_service_tick(shard_service *service);

void shard_service_destroy(shard_service *service);
