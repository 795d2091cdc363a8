/* Serves the methods of rpc.proto on this node's shard, whether the caller is this node or another. */
#pragma once

#include "cluster/log/replica.h"
#include "cluster/rpc/wire.h"

/* In place of an index's name in LIST_DEFINITIONS. */
#define EVERY_INDEX "*"

typedef struct shard_service {
    replica *replica;
    atomic_bool closing;
    pthread_mutex_t lock;
    struct shard_cursor *cursors; /* the open cursors that no call is using; guarded by `lock` */
    uint64_t last_cursor;
    _Atomic uint64_t group_under_way; /* the number of the group that this node's router is sending, or 0 */
} shard_service;

/* Fills the empty `response`; check response->failed. The request must be aligned to 8. */
void shard_service_handle(shard_service *service, bytes request, const atomic_bool *abandoned, bytes *response);

/* Closes the cursors that are idle or pin too much memory. */
void shard_service_tick(shard_service *service);

void shard_service_destroy(shard_service *service);
