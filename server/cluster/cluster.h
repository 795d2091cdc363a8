/* A database whose log is in NATS JetStream, and whose points are spread over shards. docs/cluster.md has the design.
 *
 *     nats/     connecting and reconnecting to NATS, what its servers report, and the JetStream streams
 *     log/      this node's replica of its shard: writing, reading and applying the log, and snapshots
 *     rpc/      calls between nodes, and the service that answers them for this node's shard
 *     write/    routing clients' writes to their shards, and keeping the shards' catalogs alike
 *     read/     routing clients' reads, and merging the shards' replies
 *     watch/    serving watches on each shard, and merging their events
 *     backup/   making one backup of all shards, and restoring one */
#pragma once

#include "write/database.h"

enum { MAX_SHARDS = 64 };

/* Strings and the folder are borrowed until the database is closed. */
typedef struct cluster_options {
    const char *urls, *name;
    const char *credentials_file, *ca_file; /* may be NULL */
    const char *system_credentials_file;    /* may be NULL */
    const char *backup;                     /* a file to fill the empty cluster from, or NULL */
    size_t shard, shards;
    size_t log_copies;
    int64_t patience_us; /* with NATS at the start, and with its refusals later */
    bool insecure, allow_unsynced_log;
    struct vfs *vfs; /* remembers which cluster this node belongs to; may be NULL */
    uint64_t snapshot_after;
    limits limits;
} cluster_options;

/* In place of database_open(). The node may still be catching up when this returns. */
bool cluster_open(database *database, const cluster_options *options, error *error);
