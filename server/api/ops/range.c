/* The points in regions, as a stream or as totals. */
#include "api/ops/handlers.h"
#include "api/ops/index_read.h"

bool handle_range(call *call) {
    const Znear__Range *given = call->request->range;
    index_read read;
    znear_range range = {.watch = time_budget_watch(call->time_budget),
                         .sample = given->sample,
                         .grid_rows = given->grid_rows,
                         .grid_columns = given->grid_columns};
    if (!read_begin(call, &read) || !decode_regions(&read.decoder, given->regions, &range.regions) ||
        !read_check_points(&read) || !decode_filter(&read.decoder, given->where, &range.where) ||
        !decode_select(&read.decoder, given->select, &range.select))
        return false;
    if (given->zones.len > 0 || given->zones_where != NULL) return range_over_zones(&read, &range);
    if (!may_run_here(call, range.grid_rows * range.grid_columns <= QUICK_ROWS)) return false;
    const znear_view *view = read.lease->view;
    if (given->aggregate != ZNEAR__RANGE__AGGREGATE__LIST) {
        znear_aggregate aggregate = (znear_aggregate)(given->aggregate - ZNEAR__RANGE__AGGREGATE__COUNT);
        return read_reply(&read, znear_total(view, &range, aggregate, text_of_binary(given->field), read.results),
                          given->select);
    }
    if (given->field.len > 0) return FAIL(&call->error, INVALID, "`field` is for SUM, MIN and MAX");
    range.select.max_bytes = STREAM_BYTES;
    return stream_new(call, given->credit, 0) &&
           read_open_stream(&read, znear_stream_range(view, &range, &call->stream->rows), given->select);
}
