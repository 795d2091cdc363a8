/* The write path of a node in a cluster: one thread takes clients' jobs in order, and sends each to its shards.
 *
 * A write is checked whole against this node's copy of the index's definition, so that no shard refuses rows that
 * another takes, and ordinary writes are then sent as a group. A job that changes a definition, needs ids, or fails
 * that check is sent alone, once the definitions are known to be current. */
#pragma once

#include "cluster/threads.h"
#include "write/job.h"

struct node;

typedef struct write_router {
    thread thread;
    pthread_mutex_t lock;
    pthread_cond_t submitted;
    job_list inbox;
    bool closing;
    uint64_t groups_sent; /* only the thread uses it */
} write_router;

bool write_router_start(write_router *router, struct node *node, error *error);

/* Finishes the jobs already submitted, and then stops the thread. */
void write_router_stop(write_router *router);

void write_router_submit(write_router *router, job_list jobs);
