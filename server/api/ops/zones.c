/* The zones that hold points, and the points in zones. */
#include "api/ops/handlers.h"
#include "api/ops/index_read.h"

bool handle_locate(call *call) {
    const Znear__Locate *given = call->request->locate;
    index_read read;
    znear_locate_query query = {.watch = time_budget_watch(call->time_budget)};
    const double *points;
    size_t count;
    if (!read_begin(call, &read) || !decode_points(&read.decoder, given->points, &points, &count) ||
        !read_check_points(&read) || !decode_filter(&read.decoder, given->where, &query.where) ||
        !decode_select(&read.decoder, given->select, &query.select) || !may_run_here(call, count <= QUICK_ROWS / 4) ||
        !read_live_begin(&read))
        return false;
    znear_status status = znear_locate(read.lease->entry->index, &query, points, count, read.results);
    read_live_end(&read);
    return read_reply(&read, status, given->select);
}

static znear_status open_stream(const index_read *read, const znear_range *range, const znear_zones *zones) {
    const Znear__Range *given = read->call->request->range;
    znear_stream **out = &read->call->stream->rows;
    if (given->aggregate == ZNEAR__RANGE__AGGREGATE__LIST)
        return znear_stream_by_zone(read->lease->view, range, zones, out);
    znear_aggregate aggregate = (znear_aggregate)(given->aggregate - ZNEAR__RANGE__AGGREGATE__COUNT);
    return znear_stream_zone_totals(read->lease->view, range, zones, aggregate, text_of_binary(given->field), out);
}

/* It needs two leases, which only a long read may hold. */
bool range_over_zones(index_read *read, znear_range *range) {
    call *call = read->call;
    const Znear__Range *given = call->request->range;
    znear_zones zones = {0};
    if (given->zones.len == 0) return FAIL(&call->error, INVALID, "`zones_where` needs `zones`");
    if (given->aggregate == ZNEAR__RANGE__AGGREGATE__LIST && given->field.len > 0)
        return FAIL(&call->error, INVALID, "`field` is for SUM, MIN and MAX");
    if (!may_run_here(call, false) || !decode_filter(&read->decoder, given->zones_where, &zones.where)) return false;
    range->select.max_bytes = STREAM_BYTES;
    lease set = {.watch = range->watch};
    bool opened =
        catalog_lease(&call->database->catalog, text_of_binary(given->zones), LEASE_LONG, &set, &call->error) &&
        entry_check_type(set.entry, ENTRY_INDEX, &call->error) && stream_new(call, given->credit, 0);
    if (opened) {
        zones.set = set.view;
        call->stream->is_bulk = true;
        opened = read_open_stream(read, open_stream(read, range, &zones), given->select);
    }
    lease_end(&set);
    return opened;
}
