/* This node's answers about its own shard, the same whether it asks itself or another node does. */
#pragma once

#include "cluster/log/replica.h"
#include "cluster/rpc/wire.h"

/* In place of an index's name in LIST_DEFINITIONS. */
#define EVERY_INDEX "*"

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
