/* The daemon's options, from the command line and from a configuration file. */
#pragma once

#include "base/base.h"

/* Numbers that are 0 were not given. Strings are owned. */
typedef struct options {
    char *listen, *data, *config, *token_file, *tls_cert, *tls_key, *restore, *repair;
    char *grpc;
    char *http, *resp, *log_level, *log_format;
    char *cluster, *shard, *cluster_name, *cluster_credentials, *cluster_system_credentials, *cluster_ca;
    bool allow_unsynced_log;
    uint64_t log_copies;
    size_t shard_number, shard_count; /* parsed from --shard */
    bool memory_only, insecure, help, version;
    uint64_t threads, max_connections;
    uint64_t max_memory, client_memory, pinned_memory, snapshot_after;
    uint64_t request_timeout, idle_timeout, cluster_timeout; /* seconds */
    uint64_t slow_ms;
    uint64_t parent; /* a process id */
} options;

/* Also sets the level and format of messages. Call options_release() afterwards, whatever this returns. */
bool options_read(options *options, int argc, char **argv, error *error);
void options_release(options *options);

void options_print_help(void);
