/* A database whose log is in NATS JetStream, and whose points are spread over shards. docs/cluster.md has the design.
 *
 *     bus, streams      the connection to NATS, and the streams of the cluster
 *     orders, ledger    what a shard's log holds, and the state that follows from it
 *     follower, sender  reading and writing the log of this node's shard; archive keeps its snapshots
 *     peers, desk       calls between nodes, and this node's answers about its shard
 *     errands           the same call to several shards; definitions keeps their catalogs alike
 *     router, split     clients' writes
 *     gather, merge     clients' reads; confluence and backup are their streams */
#pragma once

#include "write/database.h"

enum { MAX_SHARDS = 64 };

/* Strings and the folder are borrowed until the database is closed. */
typedef struct cluster_options {
    const char *urls, *name;
    const char *credentials_file, *ca_file; /* may be NULL */
    const char *backup;                     /* a file to fill the empty cluster from, or NULL */
    size_t shard, shards;
    size_t log_copies;
    bool insecure, allow_unsynced_log;
    struct vfs *vfs; /* remembers which cluster this node belongs to; may be NULL */
    uint64_t snapshot_after;
    limits limits;
} cluster_options;

/* In place of database_open(). The node may still be catching up when this returns. */
bool cluster_open(database *database, const cluster_options *options, error *error);
