/* A claim in a cluster: a search of all shards, and then an update of the nearest that has the filter as its condition.
 * A shard judges conditions in the order of its log, so of two claims only one gets a point that the first takes out of
 * the filter. The other searches again. */
#pragma once

#include "api/call.h"
#include "cluster/node.h"

/* Serves the call in place of its operation's handler. */
bool claim_serve(node *node, call *call);
