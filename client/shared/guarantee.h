/* What can be said of a batch whose queries were answered in several replies. For the library and the command. */
#pragma once

#include "znear_client.h"

/* Weakens *guarantee and *bound, which start as 0, until they also hold for `reply`. Replies can differ, since an index
 * may be rebuilt between them. The kinds are numbered from the strongest, and bounds compare only within a kind.
 * Budgets are for each query, so they do not add up here as they do over the shards that answer one query. */
static inline void guarantee_join(znear_client_guarantee *guarantee, double *bound, const znear_client_reply *reply) {
    bool weaker_bound = reply->guarantee == ZNEAR_CLIENT_RECALL ? reply->bound < *bound : reply->bound > *bound;
    if (reply->guarantee > *guarantee || (reply->guarantee == *guarantee && weaker_bound)) {
        *guarantee = reply->guarantee;
        *bound = reply->bound;
    }
}
