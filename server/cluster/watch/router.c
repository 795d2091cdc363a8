#include "cluster/watch/router.h"

#include "api/ops/watch.h"
#include "api/session_watches.h"
#include "cluster/read/router.h"
#include "cluster/watch/gateway.h"
#include "cluster/write/catalog_sync.h"

bool watch_with_current_catalog(call *call, handler *handle) {
    if (handle(call)) return true;
    if (call->time_budget->overran || call->request->stale) return false;
    bool has_other_basis = call->error.code == CODE(UNAVAILABLE) && !call->error.not_ready;
    if (call->error.code != CODE(NOT_FOUND) && call->error.code != CODE(INVALID) && !has_other_basis) return false;
    call->time_budget->evicting = NULL;
    lease_end(&call->workspace->lease);
    return may_run_here(call, false) &&
           catalog_sync((node *)call->database->backend, false, deadline_of(call->time_budget), &call->error) &&
           handle(call);
}

static bool add_to_gateway(call *call) {
    session *session = call->session;
    row_shape shape;
    size_t k;
    if (!watch_check_request(call, &shape, &k) || !session_watches_admit(session, gateway_new, &call->error))
        return false;
    watch_basis basis = watch_basis_of(call, SIZE_MAX);
    lease_end_view(&call->workspace->lease);
    if (!gateway_is_connected(session->watches) &&
        !(may_run_here(call, false) && gateway_connect(session->watches, &call->error)))
        return false;
    if (!gateway_add(session->watches, call->request, shape, k, basis, &call->error)) return false;
    session_watches_acknowledge(session, call->request->id, shape);
    return true;
}

static bool open_in_gateway(call *call) {
    return watch_with_current_catalog(call, add_to_gateway);
}

/* Even a stale watch needs a node that is ready, since it would get no events from another. */
bool watch_router_serve(node *node, call *call) {
    return replica_is_ready(&node->replica, false, &call->error) &&
           read_locally_with(node, call, node->options.shards == 1 ? call->operation->handle : open_in_gateway);
}
