#include "kinds/search/collect.h"

znear_status collect_hits(hit_cursor *cursor, size_t most, hit_list *found) {
    enum { STEP = 256 };

    while (found->count < most) {
        double distances[STEP];
        cell ids[STEP];
        point_ref refs[STEP];
        size_t wanted = MIN(most - found->count, STEP), count = 0;
        TRY(hit_list_reserve(found, wanted));
        znear_status status = cursor->next(cursor, wanted, &(hit_columns){distances, ids, refs}, &count);
        for (size_t i = 0; i < count; i++) *hit_list_at(found, found->count++) = (hit){distances[i], refs[i]};
        if (status != ZNEAR_OK || count < wanted) return status;
    }
    return ZNEAR_OK;
}

znear_status collect_nearest(const kind_reader *reader, search *search, const knn_limits *limits, const double *point,
                             hit_list *found) {
    hit_cursor *nearest;
    TRY(reader->open_nearest(search, limits, point, &nearest));
    znear_status status = collect_hits(nearest, found->count + limits->most, found);
    nearest->free(nearest);
    return status;
}

void keep_greater_ids(hit_list *found, size_t first, const schema *schema, cell id) {
    size_t kept = first;
    for (size_t i = first; i < found->count; i++) {
        hit each = *hit_list_at(found, i);
        *hit_list_at(found, kept) = each;
        kept += id_compare(schema, ref_id(each.ref, schema->width), &id) > 0;
    }
    found->count = kept;
}

znear_status collect_within(hit_cursor *nearest, const schema *schema, const radius_batch *one) {
    hit_list *found = one->found;
    size_t first = found->count;
    znear_status status = collect_hits(nearest, one->most_hits + 1, found);
    nearest->free(nearest);
    TRY(status);
    if (found->count > one->most_hits) return FAIL_TOO_MANY_HITS();
    if (one->ids != NULL) keep_greater_ids(found, first, schema, *one->ids);
    *one->counts = (uint32_t)(found->count - first);
    return ZNEAR_OK;
}

znear_status search_within(const kind_reader *reader, search *search, const radius_batch *batch) {
    if (reader->within != NULL) return reader->within(search, batch);
    knn_limits limits = radius_limits(batch);
    for (size_t query = 0; query < batch->count; query++) {
        radius_batch one = radius_batch_part(batch, &search->context->space, query);
        hit_cursor *nearest;
        if (search_should_stop(search, 1)) return FAIL_STOPPED();
        TRY(reader->open_nearest(search, &limits, one.points, &nearest));
        TRY(collect_within(nearest, &search->context->schema, &one));
    }
    return ZNEAR_OK;
}
