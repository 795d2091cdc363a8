#include "index/read/point_filters.h"

#include "kinds/search/top_k.h"

znear_status point_filters_begin(point_filters *self, const znear_view *view, const znear_query *query,
                                 confine *confine) {
    *self = (point_filters){view, query, view_scope(view), .confine = confine};
    int64_t now = view->fields->expiring ? store_time(view->store, 0) : 0;
    if (now != 0 && view_has_expired(view, now)) self->now = now;
    return expression_parse(&self->parsed, &self->scope, &query->where);
}

void point_filters_end(point_filters *self) {
    expression_destroy(&self->parsed);
}

/* Call filter_destroy() afterwards, whatever this returns. */
static znear_status bind_query(const point_filters *self, size_t which, filter *bound) {
    const znear_filter *where = &self->query->where;
    const znear_value *own = where->parameter_count > 0 ? where->parameters + which * where->parameter_count : NULL;
    znear_status status = expression_bind(&self->parsed, &self->scope, own, bound);
    bound->confine = self->confine;
    if (status != ZNEAR_OK) {
        locate_error("query", which);
        return status;
    }
    if (self->now != 0) TRY(filter_require_unexpired(bound, self->now));
    znear_ids except = self->query->except;
    return except.numbers != NULL || except.texts != NULL ? filter_exclude_id(bound, except) : ZNEAR_OK;
}

znear_status point_filters_select(point_filters *self, search *search, size_t which) {
    search_unlist(search);
    filter_destroy(&search->filter);
    TRY(bind_query(self, which, &search->filter));
    return search_try_ids(search, self->view, 1);
}

static bool tests_ids(const expression *parsed) {
    for (const step *each = parsed->steps.data; each != (const step *)parsed->steps.data + parsed->count; each++)
        if (each->column == ID_COLUMN) return true;
    return false;
}

/* The queries then overlap their cache misses. */
static znear_status nearest_together(const point_filters *self, search *search, const knn_batch *batch) {
    enum { AT_ONCE = 64 };

    znear_status status = ZNEAR_OK;
    for (size_t first = 0; first < batch->count && status == ZNEAR_OK; first += AT_ONCE) {
        filter filters[AT_ONCE];
        size_t count = MIN(batch->count - first, AT_ONCE), bound = 0;
        for (; bound < count && status == ZNEAR_OK; bound++) status = bind_query(self, first + bound, &filters[bound]);
        search->filters = filters;
        if (status == ZNEAR_OK) status = nearest_for_part(search->reader, search, batch, first, count);
        search->filters = NULL;
        for (size_t i = 0; i < bound; i++) filter_destroy(&filters[i]);
    }
    return status;
}

znear_status point_filters_nearest(point_filters *self, search *search, const knn_batch *batch) {
    const kind_reader *reader = search->reader;
    if (reader->takes_filters != NULL && reader->takes_filters(search) && !tests_ids(&self->parsed))
        return nearest_together(self, search, batch);
    for (size_t which = 0; which < batch->count; which++) {
        TRY(point_filters_select(self, search, which));
        TRY(nearest_for_part(search->reader, search, batch, which, 1));
    }
    return ZNEAR_OK;
}
