/* The handlers of requests that change nothing. */
#include "api/decode.h"
#include "api/request_batch.h"
#include "api/stream.h"
#include "disk/dump.h"

/* A read of one index. */
typedef struct reading {
    call *call;
    lease *lease;
    decoder decoder;
    znear_info info;
    znear_results *results;
} reading;

static bool begin(call *call, reading *reading) {
    reading->call = call;
    reading->lease = &call->workspace->lease;
    reading->decoder = decoder_for(call);
    reading->results = &call->workspace->results;
    if (!lease_named(call) || !entry_check_type(reading->lease->entry, ENTRY_INDEX, &call->error)) return false;
    lease_describe(reading->lease, &reading->info);
    return true;
}

static bool points_suit(const reading *reading) {
    const decoder *decoder = &reading->decoder;
    return points_suit_index(&reading->info.config, decoder->dimension, decoder->geo, decoder->error);
}

static row_shape shape_of(const reading *reading, const Znear__Select *select) {
    const znear_config *config = &reading->info.config;
    return (row_shape){(size_t)config->dimension, config->metric == ZNEAR_GEO, select != NULL && select->stats};
}

static bool finish(const reading *reading, znear_status status, const Znear__Select *select) {
    call *call = reading->call;
    return check_status(status, &call->error) &&
           reply_rows(envelope_for(call), reading->results, shape_of(reading, select), &call->error);
}

static bool finish_stream(const reading *reading, znear_status status, const Znear__Select *select) {
    reading->call->stream->shape = shape_of(reading, select);
    reading->call->stream->entry = entry_retain(reading->lease->entry);
    return check_status(status, &reading->call->error);
}

enum { QUICK_ROWS = 8192 };

static bool get(reading *reading, znear_ids ids, size_t count, const znear_select *select) {
    call *call = reading->call;
    lease *lease = reading->lease;
    if (lease->live)
        return check_status(znear_get(lease->entry->index, ids, count, select, reading->results), &call->error);
    call->time_budget->evicting = NULL; /* It has no snapshot while it waits. */
    if (!may_run_here(call, false) || !lease_block_writes(lease, &call->error)) return false;
    call->time_budget->evicting = &lease->entry->evicting;
    znear_status status = znear_get(lease->entry->index, ids, count, select, reading->results);
    lease_unblock_writes(lease);
    lease_describe(lease, &reading->info);
    return check_status(status, &call->error);
}

bool handle_get(call *call) {
    const Znear__Get *given = call->request->get;
    reading reading;
    znear_ids ids;
    size_t count;
    znear_select select = {.points = true, .expiry = true, .all_fields = true};
    return begin(call, &reading) &&
           decode_ids(&reading.decoder, given->ids, given->n_ids, given->text_ids, given->n_text_ids, &ids, &count) &&
           decode_select(&reading.decoder, given->select, &select) && may_run_here(call, count <= QUICK_ROWS / 8) &&
           get(&reading, ids, count, &select) && finish(&reading, ZNEAR_OK, given->select);
}

typedef struct question {
    znear_query query;
    const double *points;
    size_t count;
    znear_text origin_text;
    double origin[ZNEAR_MAX_DIMENSION];
} question;

static bool ask_from_stored_point(reading *reading, const Znear__Nearest *given, question *question) {
    error *error = &reading->call->error;
    if (question->count > 0 && !reading->call->relayed)
        return FAIL(error, INVALID, "give points or the id of a stored one, not both");
    znear_ids *id = &question->query.except;
    if (given->origin_case == ZNEAR__NEAREST__ORIGIN_NEAR_ID)
        id->numbers = &given->near_id;
    else {
        question->origin_text = text_of_binary(given->near_text_id);
        id->texts = &question->origin_text;
    }
    if (question->count > 0) return true;
    if (!get(reading, *id, 1, &(znear_select){.points = true})) return false;
    if (reading->results->count == 0) return FAIL(error, NOT_FOUND, NO_ORIGIN);
    question->points =
        memcpy(question->origin, reading->results->points, reading->info.config.dimension * sizeof(double));
    question->count = 1;
    return true;
}

/* To the engine an eps of 0 means the kind's default, which need not be exact. Pages are exact anyway. */
static bool asks_for_no_error(const Znear__Nearest *given) {
    return given->tolerance_case == ZNEAR__NEAREST__TOLERANCE_EPS && given->eps == 0 && given->recall == 0 &&
           given->checks == 0 && !given->paged && given->after.len == 0;
}

static bool decode_question(reading *reading, const Znear__Nearest *given, question *question) {
    bool capped = given->cap_case == ZNEAR__NEAREST__CAP_WITHIN;
    question->query = (znear_query){
        .k = given->k != 0 ? given->k : DEFAULT_K,
        .eps = given->eps,
        .recall = asks_for_no_error(given) ? 1 : given->recall,
        .checks = given->checks,
        .capped = capped,
        .within = capped ? given->within : 0,
        .paged = given->paged,
        .after = text_of_binary(given->after),
        .scope = reading->lease->entry->name,
        .watch = time_budget_watch(reading->call->time_budget),
    };
    decoder *decoder = &reading->decoder;
    return decode_points(decoder, given->points, &question->points, &question->count) && points_suit(reading) &&
           decode_filter(decoder, given->where, &question->query.where) &&
           decode_select(decoder, given->select, &question->query.select) &&
           (given->origin_case == ZNEAR__NEAREST__ORIGIN__NOT_SET || ask_from_stored_point(reading, given, question));
}

bool handle_nearest(call *call) {
    const Znear__Nearest *given = call->request->nearest;
    reading reading;
    question question;
    if (!begin(call, &reading) || !decode_question(&reading, given, &question)) return false;
    if (question.count == 0) return FAIL(&call->error, INVALID, "there is no point to search from");
    if (call->batch != NULL) {
        question.count = call->batch->count;
        question.query.select.max_bytes = STREAM_BYTES; /* Or it could outrun back-pressure. */
        if (!batch_widen_query(call->batch, &reading.decoder, &question.query, &question.points)) return false;
    }
    if (question.query.k > MAX_ROWS)
        return FAIL(&call->error, LIMIT, "k is at most %d; a stream has no limit", MAX_ROWS);
    size_t rows = question.count * MIN(question.query.k, reading.info.stored);
    if (rows > MAX_ROWS)
        return FAIL(&call->error, LIMIT, "the queries times k are %zu rows; the limit is %d", rows, MAX_ROWS);
    if (!may_run_here(call, rows <= QUICK_ROWS)) return false;
    znear_status status =
        znear_nearest(reading.lease->view, &question.query, question.points, question.count, reading.results);
    if (reading.lease->live) lease_end_view(reading.lease); /* The results are copies, so writes may go on. */
    if (status == ZNEAR_OK && call->batch != NULL)
        return batch_reply(call, reading.results, shape_of(&reading, given->select));
    return finish(&reading, status, given->select);
}

bool make_page_token(call *call, double distance, znear_ids id, char token[ZNEAR_MAX_TOKEN_BYTES], size_t *size) {
    reading reading;
    question question;
    if (!begin(call, &reading) || !decode_question(&reading, call->request->nearest, &question)) return false;
    *size = znear_page_token(reading.lease->view, &question.query, question.points, distance, id, token);
    return true;
}

bool handle_stream(call *call) {
    const Znear__Nearest *given = call->request->stream;
    reading reading;
    question question;
    if (!begin(call, &reading) || !decode_question(&reading, given, &question)) return false;
    if (question.count != 1 || given->paged)
        return FAIL(&call->error, INVALID, "a stream starts from one point, and has no pages");
    question.query.select.max_bytes = STREAM_BYTES;
    return stream_new(call, given->credit, given->k) &&
           finish_stream(
               &reading,
               znear_stream_nearest(reading.lease->view, &question.query, question.points, &call->stream->rows),
               given->select);
}

bool handle_range(call *call) {
    const Znear__Range *given = call->request->range;
    reading reading;
    znear_range range = {.watch = time_budget_watch(call->time_budget), .sample = given->sample};
    if (!begin(call, &reading) || !decode_regions(&reading.decoder, given->regions, &range.regions) ||
        !points_suit(&reading) || !decode_filter(&reading.decoder, given->where, &range.where) ||
        !decode_select(&reading.decoder, given->select, &range.select))
        return false;
    const znear_view *view = reading.lease->view;
    if (given->aggregate != ZNEAR__RANGE__AGGREGATE__LIST) {
        znear_aggregate aggregate = (znear_aggregate)(given->aggregate - ZNEAR__RANGE__AGGREGATE__COUNT);
        return finish(&reading, znear_total(view, &range, aggregate, text_of_binary(given->field), reading.results),
                      given->select);
    }
    if (given->field.len > 0) return FAIL(&call->error, INVALID, "`field` is for SUM, MIN and MAX");
    range.select.max_bytes = STREAM_BYTES;
    return stream_new(call, given->credit, 0) &&
           finish_stream(&reading, znear_stream_range(view, &range, &call->stream->rows), given->select);
}

bool handle_info(call *call) {
    return lease_named(call) &&
           reply_indexes(envelope_for(call), &call->workspace->lease, 1, call->workspace, &call->error);
}

static bool stop_at_once(void *unused) {
    (void)unused;
    return true;
}

static znear_watch watch_for_waiting(call *call) {
    return call->time_budget->off_loop ? time_budget_watch(call->time_budget) : (znear_watch){stop_at_once};
}

/* For a call that could not lease all. */
static bool refuse_leasing(call *call) {
    if (!may_run_here(call, false)) return false;
    return steady_us() > call->time_budget->deadline ? FAIL_TIMEOUT(&call->error) : FAIL_MEMORY(&call->error);
}

bool handle_list(call *call) {
    size_t count;
    lease *leases = catalog_lease_all(&call->database->catalog, watch_for_waiting(call), &count);
    bool done = leases == NULL ? refuse_leasing(call)
                               : may_run_here(call, count <= 100) &&
                                     reply_indexes(envelope_for(call), leases, count, call->workspace, &call->error);
    leases_free(leases, count);
    return done;
}

bool handle_ping(call *call) {
    reply_done(envelope_for(call));
    return true;
}

bool handle_backup(call *call) {
    if (!may_run_here(call, false) || !stream_new(call, call->request->backup->credit, 0)) return false;
    call->stream->backup = dump_new(&call->database->catalog, 0, wall_ms(), watch_for_waiting(call));
    return call->stream->backup != NULL || refuse_leasing(call);
}
