/* Clients' watches in a cluster. With one shard they run on this node's replica, and with several in a gateway. */
#pragma once

#include "api/call.h"
#include "cluster/node.h"

/* Serves the call in place of handle_watch(). */
bool watch_router_serve(node *node, call *call);

/* Runs the handler, and again after a sync of the catalogs if this shard may lack an index or a field that exists. */
bool watch_with_current_catalog(call *call, handler *handle);
