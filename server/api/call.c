#include "api/call.h"

#include <inttypes.h>

void workspace_release(workspace *workspace) {
    arena_release(&workspace->arena);
    znear_results_release(&workspace->results);
    bytes_release(&workspace->scratch);
    lease_end(&workspace->lease);
}

static bool should_stop(void *context) {
    enum { SLICE_US = 500 };

    time_budget *time_budget = context;
    int64_t now = steady_us();
    if (now > time_budget->deadline || *time_budget->abandoned) return true;
    if (time_budget->off_loop) {
        if (time_budget->while_running != NULL) time_budget->while_running(time_budget->context);
        time_budget->evicted = time_budget->evicting != NULL && *time_budget->evicting;
        return time_budget->evicted;
    }
    if (time_budget->slice_end == 0) time_budget->slice_end = now + SLICE_US;
    return time_budget->overran = now > time_budget->slice_end;
}

znear_watch time_budget_watch(time_budget *time_budget) {
    return (znear_watch){should_stop, time_budget};
}

void name_time_limit(error *error, int64_t timeout_us, const limits *limits) {
    if (error->code != CODE(TIMEOUT) || strcmp(error->message, LATE_MESSAGE) != 0) return;
    if (timeout_us != 0 && timeout_us <= limits->request_us)
        set_error(error, CODE(TIMEOUT), LATE_MESSAGE ": its timeout_ms is %" PRId64, timeout_us / 1000);
    else
        set_error(error, CODE(TIMEOUT), LATE_MESSAGE ": the server's --request-timeout is %g s",
                  (double)limits->request_us / 1e6);
}

void explain_stop(const time_budget *time_budget, int64_t timeout_us, const limits *limits, error *error) {
    if (time_budget->evicted && error->code == CODE(TIMEOUT)) set_error(error, CODE(NO_MEMORY), EVICTED_MESSAGE);
    name_time_limit(error, timeout_us, limits);
}

/* A closed index refuses a short lease, and the request then waits for it off the loop. */
bool lease_named(call *call) {
    time_budget *time_budget = call->time_budget;
    lease *lease = &call->workspace->lease;
    time_budget->evicting = NULL;
    lease->watch = time_budget_watch(time_budget);
    if (!catalog_lease(&call->database->catalog, text_of_binary(call->request->index),
                       time_budget->off_loop ? LEASE_LONG : LEASE_SHORT, lease, &call->error)) {
        time_budget->overran = call->error.code == CODE(UNAVAILABLE);
        return false;
    }
    time_budget->evicting = &lease->entry->evicting;
    return true;
}

bool make_job(call *call, mutation *mutation) {
    mutation->index = text_of_binary(call->request->index);
    if (!call->request->staged && !index_name_check(mutation->index, &call->error)) return false;
    call->job = job_new(mutation);
    return call->job != NULL || FAIL_MEMORY(&call->error);
}
