/* Searches by distance: the k nearest, streams in order of distance, radius searches, the graph and pairs. */
#include "api/operations.h"
#include "api/ops/handlers.h"
#include "api/ops/index_read.h"
#include "api/ops/relayed_search.h"
#include "api/request_batch.h"
#include "api/session.h"

typedef struct knn_request {
    znear_query query;
    const double *points;
    size_t count;
    znear_text origin_text;
} knn_request;

static bool decode_origin(index_read *read, const Znear__Nearest *given, knn_request *knn) {
    error *error = &read->call->error;
    if (knn->count > 0 && !read->call->relayed)
        return FAIL(error, INVALID, "give points or the id of a stored one, not both");
    znear_ids *id = &knn->query.except;
    if (given->origin_case == ZNEAR__NEAREST__ORIGIN_NEAR_ID)
        id->numbers = &given->near_id;
    else {
        knn->origin_text = text_of_binary(given->near_text_id);
        id->texts = &knn->origin_text;
    }
    if (knn->count > 0) return true;
    if (!read_by_ids(read, *id, 1, &(znear_select){.points = true})) return false;
    if (read->results->count == 0) return FAIL(error, NOT_FOUND, NO_ORIGIN);
    knn->points = arena_copy(read->decoder.arena, read->results->points, read->info.config.dimension * sizeof(double));
    if (knn->points == NULL) return refuse_decoding(read->decoder.arena, error);
    knn->count = 1;
    return true;
}

/* To the engine an eps of 0 means the kind's default, which need not be exact. For pages that default is exact. */
static bool asks_for_no_error(const Znear__Nearest *given) {
    return given->tolerance_case == ZNEAR__NEAREST__TOLERANCE_EPS && given->eps == 0 && given->recall == 0 &&
           given->checks == 0 && !given->paged && given->after.len == 0;
}

static bool decode_query(index_read *read, const Znear__Nearest *given, knn_request *knn) {
    time_budget *time_budget = read->call->time_budget;
    bool capped = given->cap_case == ZNEAR__NEAREST__CAP_WITHIN;
    knn->query = (znear_query){
        .k = given->k != 0 ? given->k : DEFAULT_K,
        .eps = given->eps,
        .recall = asks_for_no_error(given) ? 1 : given->recall,
        .checks = given->checks,
        .capped = capped,
        .within = capped ? given->within : 0,
        .paged = given->paged,
        .after = text_of_binary(given->after),
        .scope = name_text(&read->lease->name),
        .watch = time_budget_watch(time_budget),
        .threads = time_budget->off_loop ? time_budget->threads : 1,
    };
    decoder *decoder = &read->decoder;
    bool per_point = read->call->search != NULL && read->call->search->parameters_per_point;
    return decode_points(decoder, given->points, &knn->points, &knn->count) &&
           decode_regions(decoder, given->region, &knn->query.region) && read_check_points(read) &&
           (per_point ? decode_filter_per_point(decoder, given->where, knn->count, &knn->query)
                      : decode_filter(decoder, given->where, &knn->query.where)) &&
           decode_select(decoder, given->select, &knn->query.select) &&
           (given->origin_case == ZNEAR__NEAREST__ORIGIN__NOT_SET || decode_origin(read, given, knn));
}

bool handle_nearest(call *call) {
    const Znear__Nearest *given = call->request->nearest;
    index_read read;
    knn_request knn;
    if (!read_begin(call, &read) || !decode_query(&read, given, &knn)) return false;
    if (knn.count == 0) return FAIL(&call->error, INVALID, "there is no point to search from");
    if (call->batch != NULL) {
        knn.count = call->batch->count;
        knn.query.select.max_bytes = STREAM_BYTES; /* Or it could outrun back-pressure. */
        if (!batch_widen_query(call->batch, &read.decoder, &knn.query, &knn.points)) return false;
    }
    size_t dimension = (size_t)read.info.config.dimension;
    if (call->search != NULL && !relayed_search_narrow(call->search, knn.count, dimension, &knn.query, &call->error))
        return false;
    if (knn.query.k > MAX_ROWS) return FAIL(&call->error, LIMIT, "k is at most %d; a stream has no limit", MAX_ROWS);
    size_t rows = knn.count * MIN(knn.query.k, read.info.stored);
    if (rows > MAX_ROWS)
        return FAIL(&call->error, LIMIT, "the queries times k are %zu rows; the limit is %d", rows, MAX_ROWS);
    if (!may_run_here(call, rows <= QUICK_ROWS)) return false;
    znear_status status = znear_nearest(read.lease->view, &knn.query, knn.points, knn.count, read.results);
    if (read.lease->live) lease_end_view(read.lease); /* The results are copies, so writes may go on. */
    if (status == ZNEAR_OK && call->search != NULL && call->search->bounds != NULL)
        results_drop_beyond(read.results, call->search->bounds, dimension);
    if (status == ZNEAR_OK && call->batch != NULL)
        return batch_reply(call, read.results, read_shape(&read, given->select));
    return read_reply(&read, status, given->select);
}

bool make_page_token(call *call, double distance, znear_ids id, char token[ZNEAR_MAX_TOKEN_BYTES], size_t *size) {
    index_read read;
    knn_request knn;
    if (!read_begin(call, &read) || !decode_query(&read, call->request->nearest, &knn)) return false;
    *size = znear_page_token(read.lease->view, &knn.query, knn.points, distance, id, token);
    return true;
}

bool handle_stream(call *call) {
    const Znear__Nearest *given = call->request->stream;
    index_read read;
    knn_request knn;
    if (!read_begin(call, &read) || !decode_query(&read, given, &knn)) return false;
    if (knn.count != 1 || given->paged)
        return FAIL(&call->error, INVALID, "a stream starts from one point, and has no pages");
    knn.query.select.max_bytes = STREAM_BYTES;
    return stream_new(call, given->credit, given->k) &&
           read_open_stream(&read, znear_stream_nearest(read.lease->view, &knn.query, knn.points, &call->stream->rows),
                            given->select);
}

/* ---- The neighbours of many points ---- */

/* A connection that overruns the clients' memory is closed. A stream holds a round, and two replies in transit. */
static void leave_memory_for_others(const service *service, znear_query *query) {
    query->work_bytes = service_client_memory(service) / 8;
    query->select.max_bytes = MIN(query->select.max_bytes, query->work_bytes / 4);
}

/* A stream of few searches starts on the loop, as a `nearest` would. */
static bool begin_neighbours(index_read *read, const Znear__Nearest *given, bool is_bulk, knn_request *knn) {
    call *call = read->call;
    if (given->k != 0 && call->request->op_case != OP(GRAPH))
        return FAIL(&call->error, INVALID, "`%s` takes no k", call->operation->name);
    if (!stream_new(call, given->credit, 0)) return false;
    call->stream->is_bulk = is_bulk;
    knn->query.threads = is_bulk ? call->time_budget->threads : 1;
    knn->query.select.max_bytes = STREAM_BYTES;
    if (call->session != NULL) leave_memory_for_others(call->session->service, &knn->query);
    return true;
}

bool handle_within(call *call) {
    enum { FEW_POINTS = 256 };

    const Znear__Nearest *given = call->request->within;
    index_read read;
    knn_request knn;
    if (!read_begin(call, &read) || !decode_query(&read, given, &knn)) return false;
    if (knn.count == 0) return FAIL(&call->error, INVALID, "there is no point to search from");
    if (!begin_neighbours(&read, given, knn.count > FEW_POINTS, &knn)) return false;
    znear_status status = znear_stream_within(read.lease->view, &knn.query, knn.points, knn.count, &call->stream->rows);
    return read_open_stream(&read, status, given->select);
}

typedef znear_status self_join_opener(const znear_view *view, const znear_query *query, znear_stream **out);

static bool handle_self_join(call *call, const Znear__Nearest *given, self_join_opener *open) {
    index_read read;
    knn_request knn;
    if (!read_begin(call, &read) || !decode_query(&read, given, &knn)) return false;
    if (knn.count > 0)
        return FAIL(&call->error, INVALID, "`%s` searches from every stored point, and takes none",
                    call->operation->name);
    return begin_neighbours(&read, given, true, &knn) &&
           read_open_stream(&read, open(read.lease->view, &knn.query, &call->stream->rows), given->select);
}

bool handle_graph(call *call) {
    return handle_self_join(call, call->request->graph, znear_stream_graph);
}

bool handle_pairs(call *call) {
    return handle_self_join(call, call->request->pairs, znear_stream_pairs);
}
