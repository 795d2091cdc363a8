#include "api/convoy.h"

enum { SMALL_K = 64, SMALL_FRAME_BYTES = 1024 };

static bool same_bytes(ProtobufCBinaryData a, ProtobufCBinaryData b) {
    return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

static bool same_filter(const Znear__Filter *a, const Znear__Filter *b) {
    if (a == NULL || b == NULL) return a == b;
    bool same = same_bytes(a->expression, b->expression) && a->n_parameters == b->n_parameters;
    for (size_t i = 0; same && i < a->n_parameters; i++) {
        const Znear__Value *x = a->parameters[i], *y = b->parameters[i]; /* A real shares its bits with `integer`. */
        same = x->value_case == y->value_case &&
               (x->value_case == ZNEAR__VALUE__VALUE_TEXT ? same_bytes(x->text, y->text) : x->integer == y->integer);
    }
    return same;
}

static bool same_select(const Znear__Select *a, const Znear__Select *b) {
    if (a == NULL || b == NULL) return a == b;
    bool same = a->points == b->points && a->all_fields == b->all_fields && a->expiry == b->expiry &&
                a->n_fields == b->n_fields;
    for (size_t i = 0; same && i < a->n_fields; i++) same = same_bytes(a->fields[i], b->fields[i]);
    return same;
}

/* One point, and nothing that would come out differently in a batch. */
static bool is_plain(const Znear__Nearest *query) {
    const Znear__Points *points = query->points;
    if (points == NULL || query->k > SMALL_K || query->paged || query->after.len > 0 ||
        query->origin_case != ZNEAR__NEAREST__ORIGIN__NOT_SET ||
        (query->select != NULL && (query->select->stats || query->select->blocks)))
        return false;
    size_t size = points->n_coordinates;
    return size == 0 ? points->n_lat == 1 && points->n_lon == 1
                     : size <= CONVOY_DIMENSION && points->n_lat + points->n_lon == 0 &&
                           (points->dimension == 0 || points->dimension == size);
}

static bool can_follow(const Znear__Request *leader, const Znear__Request *next) {
    if (next == NULL || next->op_case != ZNEAR__REQUEST__OP_NEAREST) return false;
    const Znear__Nearest *a = leader->nearest, *b = next->nearest;
    return is_plain(b) && a->points->n_coordinates == b->points->n_coordinates && a->k == b->k && a->eps == b->eps &&
           a->recall == b->recall && a->checks == b->checks && a->cap_case == b->cap_case && a->within == b->within &&
           leader->timeout_ms == next->timeout_ms && leader->stale == next->stale &&
           same_bytes(leader->index, next->index) && same_filter(a->where, b->where) &&
           same_select(a->select, b->select);
}

static void add(convoy *convoy, const Znear__Request *request) {
    const Znear__Points *point = request->nearest->points;
    size_t at = convoy->count++, size = point->n_coordinates;
    convoy->ids[at] = request->id;
    if (size == 0) convoy->values[at] = *point->lat, convoy->values[CONVOY_SIZE + at] = *point->lon;
    for (size_t axis = 0; axis < size; axis++) convoy->values[at * size + axis] = point->coordinates[axis];
}

bool convoy_form(convoy *convoy, const Znear__Request *leader, const uint8_t *input, size_t size, arena *arena) {
    if (size == 0 || !is_plain(leader->nearest)) return false;
    convoy->count = convoy->bytes_behind = 0;
    add(convoy, leader);
    size_t budget = arena->budget;
    for (frame next; convoy->count < CONVOY_SIZE; convoy->bytes_behind += next.size) {
        if (frame_find(input + convoy->bytes_behind, size - convoy->bytes_behind, SMALL_FRAME_BYTES, &next) !=
            FRAME_WHOLE)
            break;
        const ProtobufCMessageDescriptor *unknown;
        const Znear__Request *request = frame_unpack_beside(&next, &znear__request__descriptor, arena, &unknown);
        if (unknown != NULL || !can_follow(leader, request)) break;
        add(convoy, request);
    }
    arena->budget = budget, arena->failed = false; /* What the followers took is not the leader's to pay for. */

    Znear__Points *points = &convoy->points;
    *points = *leader->nearest->points;
    if (points->n_coordinates == 0) {
        points->n_lat = points->n_lon = convoy->count;
        points->lat = convoy->values, points->lon = convoy->values + CONVOY_SIZE;
    } else {
        points->dimension = (uint32_t)points->n_coordinates;
        points->n_coordinates *= convoy->count, points->coordinates = convoy->values;
    }
    convoy->request = *leader, convoy->nearest = *leader->nearest;
    convoy->request.nearest = &convoy->nearest, convoy->nearest.points = points;
    return convoy->count > 1;
}

#define ADVANCE(array, rows) ((array) = (array) != NULL ? (array) + (rows) : NULL)

bool convoy_reply(call *call, const znear_results *results, row_shape shape) {
    size_t start = call->out->size;
    znear_column columns[ZNEAR_MAX_FIELDS];
    znear_results share = *results;
    share.query_count = 1, share.columns = columns;
    for (size_t query = 0, first = 0; query < call->convoy->count; first += share.count, query++) {
        share.counts = results->counts + query, share.count = *share.counts;
        for (size_t i = 0; i < share.column_count; i++) {
            znear_column *column = &columns[i];
            *column = results->columns[i];
            ADVANCE(column->ints, first), ADVANCE(column->doubles, first), ADVANCE(column->texts, first),
                ADVANCE(column->absent, first);
            if (column->absent != NULL && memchr(column->absent, 1, share.count) == NULL) column->absent = NULL;
        }
        if (!reply_rows((envelope){call->out, call->convoy->ids[query]}, &share, shape, &call->workspace->arena,
                        &call->problem)) {
            call->out->size = start;
            return false;
        }
        ADVANCE(share.ids, share.count), ADVANCE(share.text_ids, share.count), ADVANCE(share.distances, share.count);
        ADVANCE(share.points, share.count * shape.dimension), ADVANCE(share.expires_at, share.count);
    }
    return true;
}
