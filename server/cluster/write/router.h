/* The write path of a node in a cluster: a thread takes clients' jobs in order, and sends each to its shards.
 *
 * A write is checked whole against this node's copy of the index's definition, so that no shard refuses rows that
 * another takes, and ordinary writes are then sent as a group. A job that changes a definition, needs ids, or fails
 * that check is sent alone, once the definitions are known to be current. */
#pragma once

#include "cluster/write/intake.h"

struct node;

typedef struct write_router {
    thread threads[ROUTER_THREADS];
    intake intake;
    _Atomic uint64_t groups_sent;
} write_router;

bool write_router_start(write_router *router, struct node *node, error *error);

/* Finishes the jobs already submitted, and then stops the threads. */
void write_router_stop(write_router *router);

void write_router_submit(write_router *router, job_list jobs);
