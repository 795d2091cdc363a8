/* Reads of the catalog: one index's description, the list of all, and a backup. */
#include "api/access.h"
#include "api/ops/handlers.h"
#include "api/stream.h"
#include "disk/dump.h"

bool handle_info(call *call) {
    return lease_named(call) &&
           reply_indexes(target_of(call), &call->workspace->lease, 1, call->workspace, &call->error);
}

static bool stop_at_once(void *unused) {
    (void)unused;
    return true;
}

static znear_watch watch_for_waiting(call *call) {
    return call->time_budget->off_loop ? time_budget_watch(call->time_budget) : (znear_watch){stop_at_once};
}

/* For a call that could not lease all. */
static bool fail_to_lease(call *call) {
    if (!may_run_here(call, false)) return false;
    return steady_us() > call->time_budget->deadline ? FAIL_TIMEOUT(&call->error) : FAIL_MEMORY(&call->error);
}

bool handle_list(call *call) {
    size_t count;
    lease *leases = catalog_lease_all(&call->database->catalog, access_patterns(call), watch_for_waiting(call), &count);
    bool done = leases == NULL ? fail_to_lease(call)
                               : may_run_here(call, count <= 100) &&
                                     reply_indexes(target_of(call), leases, count, call->workspace, &call->error);
    leases_free(leases, count);
    return done;
}

bool handle_backup(call *call) {
    if (!may_run_here(call, false) || !stream_new(call, call->request->backup->credit, 0)) return false;
    call->stream->backup =
        dump_new(&call->database->catalog, access_patterns(call), 0, wall_ms(), watch_for_waiting(call));
    return call->stream->backup != NULL || fail_to_lease(call);
}
