/* Puts, updates and deletes, as a job for the write path. */
#include "api/ops/handlers.h"
#include "api/request_batch.h"

static size_t count_delete_regions(const mutation *mutation) {
    size_t regions = 0;
    for (size_t i = 0; i < mutation->change_count; i++)
        if (mutation->changes[i].action == ZNEAR_DELETE_WHERE) regions += MAX(mutation->changes[i].regions.count, 1);
    return regions;
}

static bool make_batch_job(call *call, decoder *decoder, mutation *write) {
    const request_batch *batch = call->batch;
    uint64_t *ids = znear_malloc(batch->count * sizeof *ids);
    if (ids == NULL) return FAIL_MEMORY(&call->error);
    if (!batch_widen_write(batch, decoder, write) || !make_job(call, write)) {
        znear_free(ids);
        return false;
    }
    for (size_t i = 0; i < batch->count; i++) ids[i] = batch_request_id(batch, i);
    call->job->request_ids = ids;
    call->job->gives_ids = change_lacks_ids(write->changes);
    return true;
}

bool handle_write(call *call) {
    const Znear__Write *given = call->request->write;
    if (given->n_changes > MAX_CHANGES) return FAIL(&call->error, LIMIT, "a write has at most %d changes", MAX_CHANGES);
    decoder decoder = decoder_for(call);
    mutation mutation = {.type = MUTATION_WRITE, .change_count = given->n_changes};
    mutation.changes = ARENA_ARRAY(decoder.arena, znear_change, given->n_changes);
    if (mutation.changes == NULL) return refuse_decoding(decoder.arena, &call->error);
    for (size_t i = 0; i < given->n_changes; i++)
        if (!decode_change(&decoder, given->changes[i], &mutation.changes[i])) return false;
    if (mutation_rows(&mutation) > MAX_ROWS) return FAIL(&call->error, LIMIT, "a write has at most %d rows", MAX_ROWS);
    if (count_delete_regions(&mutation) > MAX_DELETE_REGIONS)
        return FAIL(&call->error, LIMIT, "a write deletes by at most %d regions or filters", MAX_DELETE_REGIONS);
    mutation.dimension = decoder.dimension;
    mutation.geo = decoder.geo;
    if (!(call->batch != NULL ? make_batch_job(call, &decoder, &mutation) : make_job(call, &mutation))) return false;
    call->job->only_for = given->if_identity;
    return true;
}
