/* Points by their ids. */
#include "api/ops/handlers.h"
#include "api/ops/index_read.h"

bool handle_get(call *call) {
    const Znear__Get *given = call->request->get;
    index_read read;
    znear_ids ids;
    size_t count;
    if (!read_begin(call, &read)) return false;
    znear_select select = {.points = !read.info.config.zones, .expiry = true, .all_fields = true, .regions = true};
    return decode_ids(&read.decoder, given->ids, given->n_ids, given->text_ids, given->n_text_ids, &ids, &count) &&
           decode_select(&read.decoder, given->select, &select) && may_run_here(call, count <= QUICK_ROWS / 8) &&
           read_by_ids(&read, ids, count, &select) && read_reply(&read, ZNEAR_OK, given->select);
}
