#include "api/call.h"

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
    if (allowance->patient) return false;
    if (allowance->slice_end == 0) allowance->slice_end = now + SLICE_US;
    return allowance->overran = now > allowance->slice_end;
}

znear_watch allowance_watch(allowance *allowance) {
    return (znear_watch){should_stop, allowance};
}

bool make_job(call *call, record *record) {
    record->index = text_of_binary(call->request->index);
    if (!index_name_check(record->index, &call->problem)) return false;
    call->job = job_new(record, &call->workspace->scratch);
    return call->job != NULL || REFUSE_MEMORY(&call->problem);
}
