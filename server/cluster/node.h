/* One node of a cluster: all its parts. */
#pragma once

#include "cluster/nats/server_monitor.h"
#include "cluster/rpc/shard_service.h"
#include "cluster/rpc/transport.h"
#include "cluster/watch/feed.h"
#include "cluster/watch/zone_mirror.h"
#include "cluster/write/router.h"

/* A bit for each shard. */
typedef uint64_t shard_set;

typedef struct node {
    backend backend; /* first, so that the database's pointer to it is one to the node */
    cluster_options options;
    database *database;
    nats_client nats;
    server_monitor server_monitor;
    replica replica;
    shard_service service;
    pacer pacer;
    rpc_transport rpc;
    write_router router;
    link_hub links;
    feeds feeds;
    zone_mirrors mirrors;
} node;

static inline shard_set only_shard(size_t shard) {
    return UINT64_C(1) << shard;
}

static inline shard_set all_shards(const node *node) {
    return UINT64_MAX >> (64 - node->options.shards);
}

/* Runs the next statement for each shard in the set, in rising order. */
#define FOR_EACH_SHARD(shard, set)                                                                                     \
    for (size_t rest_of_##shard = (set), shard;                                                                        \
         rest_of_##shard != 0 && ((shard) = (size_t)__builtin_ctzll(rest_of_##shard), true);                           \
         rest_of_##shard &= rest_of_##shard - 1)
