/* A consistent cut: a stretch of time in which no shard takes rows, and no write is in only some of its shards.
 *
 * 1. Every gate holds new groups back, and lists each router's latest. Groups that have begun pass, until all are
 * whole.
 * 2. The caller looks at the shards.
 * 3. Every gate is sealed against those groups and earlier ones, in case a part is still on its way. It also says how
 *    many groups it has admitted. If no count has changed since step 1, the caller saw one cut. Else all is repeated.
 *
 * A hold only makes it likely that step 3 succeeds. So it can end by itself, and nothing rests on a clock. A group that
 * stays unfinished is left so only once its router has moved on, or does not answer. */
#pragma once

#include "cluster/rpc/fanout.h"

typedef struct cut_task {
    bool (*observe)(void *context, error *error);  /* step 2; it may be called again */
    bool (*conclude)(void *context, error *error); /* unless NULL, runs after step 3 while writes are still held */
    void *context;
    uint64_t least_version; /* after the cut, a write that was checked against an older catalog is checked again */
} cut_task;

bool cut_run(node *node, const cut_task *task, deadline deadline, error *error);
