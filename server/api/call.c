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

    allowance *allowance = context;
    int64_t now = steady_us();
    if (now > allowance->deadline || *allowance->abandoned) return true;
    if (allowance->patient) {
        if (allowance->make_way != NULL) allowance->make_way(allowance->context);
        allowance->evicted = allowance->evicting != NULL && *allowance->evicting;
        return allowance->evicted;
    }
    if (allowance->slice_end == 0) allowance->slice_end = now + SLICE_US;
    return allowance->overran = now > allowance->slice_end;
}

znear_watch allowance_watch(allowance *allowance) {
    return (znear_watch){should_stop, allowance};
}

void name_time_limit(problem *problem, int64_t timeout_us, const limits *limits) {
    if (problem->code != CODE(TIMEOUT) || strcmp(problem->message, LATE_MESSAGE) != 0) return;
    if (timeout_us != 0 && timeout_us <= limits->request_us)
        describe_problem(problem, CODE(TIMEOUT), LATE_MESSAGE ": its timeout_ms is %" PRId64, timeout_us / 1000);
    else
        describe_problem(problem, CODE(TIMEOUT), LATE_MESSAGE ": the server's --request-timeout is %g s",
                         (double)limits->request_us / 1e6);
}

void explain_stop(const allowance *allowance, int64_t timeout_us, const limits *limits, problem *problem) {
    if (allowance->evicted && problem->code == CODE(TIMEOUT))
        describe_problem(problem, CODE(NO_MEMORY), EVICTED_MESSAGE);
    name_time_limit(problem, timeout_us, limits);
}

bool reply_was_kept(bytes *out, size_t size, problem *problem) {
    if (!out->failed) return true;
    out->failed = false;
    out->size = size;
    return REFUSE_MEMORY(problem);
}

/* A closed index refuses a short lease, and the request then waits for it off the loop. */
bool lease_named(call *call) {
    allowance *allowance = call->allowance;
    lease *lease = &call->workspace->lease;
    allowance->evicting = NULL;
    lease->watch = allowance_watch(allowance);
    if (!catalog_lease(&call->database->catalog, text_of_binary(call->request->index),
                       allowance->patient ? LEASE_LONG : LEASE_SHORT, lease, &call->problem)) {
        allowance->overran = call->problem.code == CODE(UNAVAILABLE);
        return false;
    }
    allowance->evicting = &lease->entry->evicting;
    return true;
}

bool make_job(call *call, record *record) {
    record->index = text_of_binary(call->request->index);
    if (!index_name_check(record->index, &call->problem)) return false;
    call->job = job_new(record);
    return call->job != NULL || REFUSE_MEMORY(&call->problem);
}
