#include "api/ops/index_read.h"

bool read_begin(call *call, index_read *read) {
    read->call = call;
    read->lease = &call->workspace->lease;
    read->decoder = decoder_for(call);
    read->results = &call->workspace->results;
    if (!lease_named(call) || !entry_check_type(read->lease->entry, ENTRY_INDEX, &call->error)) return false;
    lease_describe(read->lease, &read->info);
    return true;
}

bool read_check_points(const index_read *read) {
    const decoder *decoder = &read->decoder;
    return points_suit_index(&read->info.config, decoder->dimension, decoder->geo, decoder->error);
}

row_shape read_shape(const index_read *read, const Znear__Select *select) {
    const znear_config *config = &read->info.config;
    return row_shape_of((size_t)config->dimension, config->metric == ZNEAR_GEO, select);
}

bool read_reply(const index_read *read, znear_status status, const Znear__Select *select) {
    call *call = read->call;
    row_shape shape = read_shape(read, select);
    return check_status(status, &call->error) && may_run_here(call, !sink_is_slow(call->sink, read->results, shape)) &&
           reply_rows(target_of(call), read->results, shape, &call->error);
}

bool read_open_stream(const index_read *read, znear_status status, const Znear__Select *select) {
    read->call->stream->shape = read_shape(read, select);
    read->call->stream->entry = entry_retain(read->lease->entry);
    return check_status(status, &read->call->error);
}

bool read_live_begin(index_read *read) {
    call *call = read->call;
    lease *lease = read->lease;
    if (lease->live) return true;
    call->time_budget->evicting = NULL; /* It has no snapshot while it waits. */
    if (!may_run_here(call, false) || !lease_block_writes(lease, &call->error)) return false;
    call->time_budget->evicting = &lease->entry->evicting;
    return true;
}

void read_live_end(index_read *read) {
    if (read->lease->live) return;
    lease_unblock_writes(read->lease);
    lease_describe(read->lease, &read->info);
}

bool read_by_ids(index_read *read, znear_ids ids, size_t count, const znear_select *select) {
    if (!read_live_begin(read)) return false;
    znear_status status = znear_get(read->lease->entry->index, ids, count, select, read->results);
    read_live_end(read);
    return check_status(status, &read->call->error);
}
