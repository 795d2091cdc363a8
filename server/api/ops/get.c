/* Points by their ids. */
#include "api/ops/handlers.h"
#include "api/ops/index_read.h"

bool handle_get(call *call) {
    const Znear__Get *given = call->request->get;
    index_read read;
    znear_ids ids;
    size_t count;
    znear_select select = {.points = true, .expiry = true, .all_fields = true};
    return read_begin(call, &read) &&
           decode_ids(&read.decoder, given->ids, given->n_ids, given->text_ids, given->n_text_ids, &ids, &count) &&
           decode_select(&read.decoder, given->select, &select) && may_run_here(call, count <= QUICK_ROWS / 8) &&
           read_by_ids(&read, ids, count, &select) && read_reply(&read, ZNEAR_OK, given->select);
}
