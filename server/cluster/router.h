/* The write path of a node in a cluster: one thread takes clients' jobs in order, and sees each through the shards.
 *
 * A write is checked whole against this node's copy of the index's definition, so that no shard refuses rows that
 * another takes, and ordinary writes then travel together. A job that changes a definition, needs ids, or fails that
 * check goes alone, once the definitions are known to be current. */
#pragma once

#include "cluster/sync.h"
#include "write/job.h"

struct node;

typedef struct router {
    thread thread;
    pthread_mutex_t lock;
    pthread_cond_t submitted;
    job_list inbox;
    bool closing;
} router;

bool router_start(router *router, struct node *node, error *error);

/* Finishes the jobs submitted. */
void router_stop(router *router);

void router_submit(router *router, job_list jobs);
