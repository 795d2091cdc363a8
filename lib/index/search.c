#include "index/search.h"

znear_status search_narrow(search *search, const znear_view *view, const znear_filter *where, int64_t now) {
    TRY(filter_compile(&search->filter, view_schema(view), view_space(view)->kernels, where));
    if (!view_schema(view)->expiring) return ZNEAR_OK;
    now = store_time(view->store, now);
    return view_has_expired(view, now) ? filter_require_unexpired(&search->filter, now) : ZNEAR_OK;
}

znear_status search_tally(search *search, const region *region, tally *tally) {
    cursor *matches;
    TRY(search->reader->open_range(search, region, &matches));
    znear_status status = matches->tally(matches, tally);
    matches->free(matches);
    return status;
}

znear_status search_list_ids(search *search, const region *region, size_t most, buffer *ids, size_t *count) {
    cursor *matches;
    TRY(search->reader->open_range(search, region, &matches));
    znear_status status = ZNEAR_OK;
    for (size_t goal = *count; status == ZNEAR_OK && *count == goal && goal < most;) {
        goal = MIN(2 * goal + 64, most);
        status = buffer_reserve(ids, goal, sizeof(cell));
        if (status == ZNEAR_OK) status = matches->next(matches, goal, &(hit_columns){.ids = ids->data}, count);
    }
    matches->free(matches);
    return status;
}
