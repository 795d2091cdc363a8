#include "api/convoy.h"

#include <math.h>

enum { SMALL_K = 64 };

static bool same_bytes(ProtobufCBinaryData a, ProtobufCBinaryData b) {
    return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

static bool same_filter(const Znear__Filter *a, const Znear__Filter *b) {
    if (a == NULL || b == NULL) return a == b;
    bool same = same_bytes(a->expression, b->expression) && a->n_parameters == b->n_parameters;
    for (size_t i = 0; same && i < a->n_parameters; i++) {
        const Znear__Value *x = a->parameters[i], *y = b->parameters[i]; /* A real shares its bits with `integer`. */
        same = x->value_case == y->value_case && x->value_case != ZNEAR__VALUE__VALUE_LIST &&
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

static bool is_one_point(const Znear__Points *points) {
    if (points == NULL) return false;
    size_t size = points->n_coordinates;
    return size == 0 ? points->n_lat == 1 && points->n_lon == 1
                     : size <= CONVOY_DIMENSION && points->n_lat + points->n_lon == 0 &&
                           (points->dimension == 0 || points->dimension == size);
}

/* Nothing in it would come out differently in a batch. */
static bool is_plain_query(const Znear__Nearest *query) {
    return is_one_point(query->points) && query->k <= SMALL_K && !query->paged && query->after.len == 0 &&
           query->origin_case == ZNEAR__NEAREST__ORIGIN__NOT_SET &&
           (query->select == NULL || !(query->select->stats || query->select->blocks));
}

/* Every index of its shape takes it: it fits a float, and has a direction. */
static bool is_harmless_point(const Znear__Points *point) {
    if (point->n_coordinates == 0) return fabs(*point->lat) <= 90 && fabs(*point->lon) <= 180;
    double size = 0;
    for (size_t axis = 0; axis < point->n_coordinates; axis++) size += fabs(point->coordinates[axis]);
    return size > 1e-30 && size < 1e30;
}

static bool is_harmless_id(ProtobufCBinaryData id) {
    uint8_t all = 0;
    for (size_t i = 0; i < id.len; i++) all |= id.data[i];
    return id.len > 0 && id.len <= ZNEAR_MAX_ID_BYTES && all < 0x80;
}

/* A batch fails whole, so a put may join only if whatever could refuse it would refuse its fellows too. */
static bool is_plain_put(const Znear__Write *write) {
    const Znear__Change *put = write->n_changes == 1 ? write->changes[0] : NULL;
    return put != NULL && put->action == ZNEAR__CHANGE__ACTION__PUT && put->n_ids + put->n_text_ids == 1 &&
           put->n_columns + put->n_expires_at + put->if_newer.len == 0 && !put->if_absent && put->where == NULL &&
           put->regions == NULL && is_one_point(put->points) && is_harmless_point(put->points) &&
           (put->n_ids == 1 || is_harmless_id(*put->text_ids));
}

static bool is_query(const Znear__Request *request) {
    return request->op_case == ZNEAR__REQUEST__OP_NEAREST;
}

static bool is_plain(const Znear__Request *request) {
    return is_query(request) ? is_plain_query(request->nearest) : is_plain_put(request->write);
}

static const Znear__Points *point_of(const Znear__Request *request) {
    return is_query(request) ? request->nearest->points : request->write->changes[0]->points;
}

static bool same_query(const Znear__Nearest *a, const Znear__Nearest *b) {
    return a->k == b->k && a->eps == b->eps && a->recall == b->recall && a->checks == b->checks &&
           a->cap_case == b->cap_case && a->within == b->within && same_filter(a->where, b->where) &&
           same_select(a->select, b->select);
}

static bool same_put(const Znear__Change *a, const Znear__Change *b) {
    return a->n_ids == b->n_ids && a->ttl_ms == b->ttl_ms;
}

static bool can_follow(const Znear__Request *leader, const Znear__Request *next) {
    return next != NULL && next->op_case == leader->op_case && is_plain(next) &&
           point_of(leader)->n_coordinates == point_of(next)->n_coordinates && leader->timeout_ms == next->timeout_ms &&
           leader->stale == next->stale && same_bytes(leader->index, next->index) &&
           (is_query(leader) ? same_query(leader->nearest, next->nearest)
                             : same_put(leader->write->changes[0], next->write->changes[0]));
}

static void add(convoy *convoy, const Znear__Request *request) {
    const Znear__Points *point = point_of(request);
    size_t at = convoy->count++, size = point->n_coordinates;
    convoy->ids[at] = request->id;
    if (size == 0) convoy->values[at] = *point->lat, convoy->values[CONVOY_SIZE + at] = *point->lon;
    for (size_t axis = 0; axis < size; axis++) convoy->values[at * size + axis] = point->coordinates[axis];
    if (is_query(request)) return;
    const Znear__Change *put = request->write->changes[0];
    if (put->n_ids == 1)
        convoy->row_ids[at] = *put->ids;
    else
        convoy->row_text_ids[at] = *put->text_ids;
}

static void make_request(convoy *convoy, const Znear__Request *leader) {
    Znear__Points *points = &convoy->points;
    *points = *point_of(leader);
    if (points->n_coordinates == 0) {
        points->n_lat = points->n_lon = convoy->count;
        points->lat = convoy->values, points->lon = convoy->values + CONVOY_SIZE;
    } else {
        points->dimension = (uint32_t)points->n_coordinates;
        points->n_coordinates *= convoy->count, points->coordinates = convoy->values;
    }
    convoy->request = *leader;
    if (is_query(leader)) {
        convoy->nearest = *leader->nearest, convoy->nearest.points = points;
        convoy->request.nearest = &convoy->nearest;
        return;
    }
    Znear__Change *put = convoy->changes[0] = &convoy->change;
    *put = *leader->write->changes[0], put->points = points;
    put->n_ids *= convoy->count, put->ids = convoy->row_ids;
    put->n_text_ids *= convoy->count, put->text_ids = convoy->row_text_ids;
    convoy->write = *leader->write, convoy->write.changes = convoy->changes;
    convoy->request.write = &convoy->write;
}

bool convoy_form(convoy *convoy, const Znear__Request *leader, const uint8_t *input, size_t size, arena *arena) {
    if (size == 0 || !is_plain(leader)) return false;
    convoy->count = convoy->bytes_behind = 0, convoy->outs = NULL;
    add(convoy, leader);
    size_t budget = arena->budget;
    for (frame next; convoy->count < CONVOY_SIZE; convoy->bytes_behind += next.size) {
        if (frame_find(input + convoy->bytes_behind, size - convoy->bytes_behind, CONVOY_FRAME_BYTES, &next) !=
            FRAME_WHOLE)
            break;
        const ProtobufCMessageDescriptor *unknown;
        const Znear__Request *request = frame_unpack_beside(&next, &znear__request__descriptor, arena, &unknown);
        if (unknown != NULL || !can_follow(leader, request)) break;
        add(convoy, request);
    }
    arena->budget = budget, arena->failed = false; /* What the followers took is not the leader's to pay for. */
    make_request(convoy, leader);
    return convoy->count > 1;
}

static bytes *out_for(const call *call, size_t query) {
    return call->convoy->outs != NULL ? call->convoy->outs[query] : call->out;
}

#define ADVANCE(array, rows) ((array) = (array) != NULL ? (array) + (rows) : NULL)

bool convoy_reply(call *call, const znear_results *results, row_shape shape) {
    const convoy *convoy = call->convoy;
    size_t starts[CONVOY_SIZE];
    znear_column columns[ZNEAR_MAX_FIELDS];
    znear_results share = *results;
    share.query_count = 1, share.columns = columns;
    for (size_t query = 0, first = 0; query < convoy->count; first += share.count, query++) {
        share.counts = results->counts + query, share.count = *share.counts;
        for (size_t i = 0; i < share.column_count; i++) {
            znear_column *column = &columns[i];
            *column = results->columns[i];
            ADVANCE(column->ints, first), ADVANCE(column->doubles, first), ADVANCE(column->texts, first),
                ADVANCE(column->absent, first);
            if (column->absent != NULL && memchr(column->absent, 1, share.count) == NULL) column->absent = NULL;
        }
        envelope to = {out_for(call, query), convoy->ids[query]};
        starts[query] = to.out->size;
        if (!reply_rows(to, &share, shape, &call->workspace->arena, &call->problem)) {
            while (query-- > 0) out_for(call, query)->size = starts[query];
            return false;
        }
        ADVANCE(share.ids, share.count), ADVANCE(share.text_ids, share.count), ADVANCE(share.distances, share.count);
        ADVANCE(share.points, share.count * shape.dimension), ADVANCE(share.expires_at, share.count);
    }
    return true;
}
