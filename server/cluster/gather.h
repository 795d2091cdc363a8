/* Clients' reads in a cluster: each is put to the shards that it concerns, and their answers are merged. */
#pragma once

#include "api/stream.h"
#include "cluster/errands.h"

/* In place of `handle`, which answers from one shard alone. */
bool gather_read(node *node, call *call);

static inline patience patience_of(const time_budget *time_budget) {
    return (patience){time_budget->deadline, time_budget->abandoned};
}

/* These make call->stream from every shard's first answer. They take the errands if they succeed. */
bool confluence_open(node *node, call *call, errand *errands, row_shape shape, uint64_t credit, uint64_t limit);
bool backup_open(node *node, call *call, errand *errands);
