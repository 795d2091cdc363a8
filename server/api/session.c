#include "api/session.h"

#include <assert.h>

#include "api/access.h"
#include "api/request_batch.h"
#include "api/session_watches.h"
#include "api/stream_table.h"
#include "api/timing.h"
#include "base/memory.h"

enum {
    OUTPUT_MARK = 256 << 10, /* no more is produced above this */
    PENDING_MARK = 4 << 20,  /* of writes in flight */
    HANDSHAKE_US = 5000000,
};

void session_init(session *session, const service *service, const reply_format *format, int64_t now) {
    *session = (struct session){.service = service, .sink = {format, &session->output}, .started = now};
    session->rights = service->tokens->required ? RIGHTS_NONE : RIGHTS_WRITE;
}

/* The loop cannot tick a session that is off it, yet its request may be waiting for the very write that needs its
 * streams' memory. */
static void evict_streams(void *context) {
    session *session = context;
    if (session->service->database->catalog.evicting == 0) return;
    streams_tick(session, steady_us());
    session->time_budget.kept_output = session->output.size;
}

void session_set_budget(session *session, int64_t since, int64_t timeout_us, bool off_loop) {
    int64_t limit = session->service->limits.request_us;
    session->time_budget = (time_budget){.off_loop = off_loop,
                                         .threads = session->service->limits.threads,
                                         .deadline = since + (timeout_us != 0 ? MIN(timeout_us, limit) : limit),
                                         .abandoned = &session->abandoned,
                                         .while_running = evict_streams,
                                         .context = session};
    if (session->deadline != 0) session->time_budget.deadline = MIN(session->time_budget.deadline, session->deadline);
}

void session_close(session *session, const error *error) {
    if (!session->closing) reply_error((reply_target){.sink = &session->sink}, error);
    session->closing = true;
    streams_close_all(session);
}

static void renew_rights(session *session) {
    session->tokens_seen = session->service->tokens->generation;
    session->rights = tokens_look_up(session->service->tokens, &session->credential, &session->grant);
}

bool session_authenticate(session *session, credential credential) {
    session->credential = credential;
    renew_rights(session);
    session->authenticated = session->rights != RIGHTS_NONE;
    return session->authenticated;
}

bool session_covers(const session *session, const Znear__Request *request, error *error) {
    znear_text patterns = grant_patterns(session->grant);
    return patterns.size == 0 || access_check(patterns, request, error);
}

/* ---- One request ---- */

bool session_start_call(session *session, call *call, int64_t since, bool off_loop) {
    call->operation = operation_of(call->request->op_case);
    if (!call->operation->pipelined && session->pending_writes > 0) return false;
    session_set_budget(session, since, (int64_t)call->request->timeout_ms * 1000, off_loop);
    return true;
}

static bool route(session *session, call *call) {
    backend *cluster = call->database->backend;
    if (cluster == NULL || call->operation->routing == ROUTE_LOG) return call->operation->handle(call);
    call->arrived = session->last_input != 0 ? session->last_input : session->began;
    return cluster->read(cluster, call);
}

/* From here on the request names the staged index as the catalog does. */
static bool route_staged(session *session, call *call) {
    const Znear__Request *given = call->request;
    if (!index_name_check(text_of_binary(given->index), &call->error)) return false;
    name_buffer name;
    name_of_staged(stage_open(&call->database->stages, &session->stage), text_of_binary(given->index), &name);
    Znear__Request renamed = *given;
    renamed.index = binary_of_text(name_text(&name));
    call->request = &renamed;
    bool handled = route(session, call);
    call->request = given;
    return handled;
}

static bool has_deadline(const session *session, const Znear__Request *request) {
    return request->timeout_ms != 0 || session->deadline != 0;
}

static bool refuse_stream(error *error) {
    return FAIL(error, INVALID, "this request is answered with a stream of replies, so send it with Stream");
}

static bool suits_exchange(exchange exchange, call *call) {
    if (call->request->op_case == OP(CREDIT) || call->request->op_case == OP(CANCEL))
        return FAIL(&call->error, INVALID, "`%s` is for the streams of a Session", call->operation->name);
    if (call->request->staged)
        return FAIL(&call->error, INVALID, "a staged index ends with its call, so send `staged` requests in a Session");
    return exchange != EXCHANGE_ONE_REPLY || !call->operation->watches || refuse_stream(&call->error);
}

/* False if the session is abandoned. This and session_abandon() each set their own flag and then read the other's, so a
 * write is either refused or reported. */
static bool begin_write(session *session) {
    if (!session->wrote) session->wrote = true;
    return !session->abandoned;
}

static bool check_and_handle(session *session, call *call) {
    const Znear__Request *request = call->request;
    const operation *operation = call->operation;
    error *error = &call->error;
    if (session->rights == RIGHTS_NONE && operation->needs != RIGHTS_NONE)
        return FAIL(error, UNAUTHENTICATED, "this server needs a token");
    if (call->unknown != NULL)
        return FAIL(error, UNSUPPORTED, "the request's %s has a field or a value that znear %s does not know",
                    call->unknown->short_name, znear_version());
    if (session->rights < operation->needs) return FAIL(error, FORBIDDEN, "the token is read-only");
    if (request->staged && !operation->stages)
        return FAIL(error, INVALID, "only create, write, alter, info, drop and rename take `staged`");
    if (session->exchange != EXCHANGE_ANY && !suits_exchange(session->exchange, call)) return false;
    if (operation->routing == ROUTE_SESSION) return operation->handle(call);
    if (!session_covers(session, request, error)) return false;
    if ((operation->streams || operation->watches) && streams_have(session, request->id))
        return FAIL(error, INVALID, "an open stream has this request's id");
    if (operation->streams && session->stream_count == MAX_STREAMS)
        return FAIL(error, LIMIT, "a connection has at most %d open streams", MAX_STREAMS);
    if (has_deadline(session, request) && steady_us() > session->time_budget.deadline) return FAIL_TIMEOUT(error);
    if (operation->writes && !begin_write(session)) return FAIL_TIMEOUT(error);
    return request->staged ? route_staged(session, call) : route(session, call);
}

static size_t requests_in(const call *call) {
    return call->batch != NULL ? call->batch->count : 1;
}

static void forget_shard_reads(session *session, call *call) {
    shard_reads_drop_all(&session->shard_reads);
    call->resumed = NULL;
}

static request_outcome keep_shard_read(session *session, call *call) {
    call->sent->requests = requests_in(call);
    call->sent->began = call->ahead ? steady_us() : session->began;
    shard_reads_add(&session->shard_reads, call->sent);
    return AWAITS_SHARDS;
}

static request_outcome end_request(session *session) {
    shard_reads *reads = &session->shard_reads;
    if (reads->first != NULL) shard_reads_drop_first(reads);
    session->began = reads->first != NULL ? reads->first->began : 0;
    return ANSWERED;
}

/* Writes wait for a short lease, so none outlasts its request. */
static bool dispatch(session *session, call *call) {
    size_t size = session->output.size;
    if (call->resumed != NULL && call->resumed->requests != requests_in(call)) forget_shard_reads(session, call);
    bool handled = check_and_handle(session, call);
    if (handled && call->stream != NULL && session->exchange == EXCHANGE_ONE_REPLY)
        handled = refuse_stream(&call->error);
    lease_end_view(&call->workspace->lease);
    size_t added = session->output.size - size;
    session->output.failed |= added > OUTPUT_MARK && added > service_client_memory(session->service) / 4 * 3;
    /* A cluster's claim has already taken effect here. Every other write is a job that has yet to run. */
    bool has_claimed = call->operation->routing == ROUTE_CLAIM && call->job == NULL &&
                       (handled || call->error.code == CODE(OUTCOME_UNKNOWN));
    if (sink_kept_reply(call->sink, MAX(size, session->time_budget.kept_output), &call->error)) return handled;
    return has_claimed && FAIL(&call->error, OUTCOME_UNKNOWN, CLAIM_UNANSWERED_MESSAGE);
}

static void count_answers(session *session, const Znear__Request *request, size_t count) {
    timing timing = {request->op_case, text_of_binary(request->index), count, steady_us() - session->began};
    count_request(&session->service->limits, timing);
}

/* The first reply takes over the arena, and with it the request. */
static void start_stream(session *session, const call *call, int64_t now) {
    uint8_t name[MAX_INDEX_NAME_BYTES];
    Znear__Request kept = {.op_case = call->request->op_case,
                           .index = {MIN(call->request->index.len, sizeof name), name}};
    if (kept.index.len > 0) memcpy(name, call->request->index.data, kept.index.len);
    if (session->exchange != EXCHANGE_ANY) call->stream->credit = UINT64_MAX;
    access_audit(&(audit_entry){kept.op_case, .grant = session->grant});
    streams_start(session, call->stream, call->workspace, now, session->time_budget.off_loop);
    count_answers(session, &kept, 1);
}

static void keep_job(session *session, const Znear__Request *request, job *job) {
    job->operation = request->op_case;
    job->began = session->began;
    job->queue = &session->queue;
    job->request_id = request->id;
    job->timeout_ms = request->timeout_ms;
    job->time_limit_us = session->service->limits.request_us;
    job->deadline = has_deadline(session, request) ? session->time_budget.deadline : 0;
    job_list_join(&session->writes, job, job);
    session->pending_writes++;
    session->pending_bytes += sizeof *job + job->size;
}

static void send_error(session *session, const Znear__Request *request, const error *error) {
    count_answers(session, request, 1);
    count_error(request->op_case, error->code);
    znear_text new_name = request->op_case == OP(RENAME) ? text_of_binary(request->rename->to) : (znear_text){0};
    access_audit(&(audit_entry){request->op_case, text_of_binary(request->index), new_name, session->grant, error});
    reply_error((reply_target){.sink = &session->sink, .id = request->id}, error);
    session->closing |= session->rights == RIGHTS_NONE;
}

request_outcome session_answer(session *session, call *call, int64_t now) {
    const Znear__Request *request = call->request;
    if (dispatch(session, call)) {
        assert(call->job == NULL || call->operation->writes);
        assert(call->stream == NULL || call->operation->streams);
        if (call->job != NULL)
            keep_job(session, request, call->job);
        else if (call->stream != NULL)
            start_stream(session, call, now);
        else
            count_answers(session, request, 1);
    } else if (call->sent != NULL) {
        return keep_shard_read(session, call);
    } else {
        stream_free(call->stream);
        /* The connection's last error answers an abandoned request, and tells the client that it had no effect. */
        if (!session->abandoned || call->error.code == CODE(OUTCOME_UNKNOWN)) {
            if (session->time_budget.overran) return MUST_OFFLOAD;
            if (session->pending_writes > 0) return MUST_WAIT; /* Its error must follow their replies. */
            explain_stop(&session->time_budget, (int64_t)request->timeout_ms * 1000, &session->service->limits,
                         &call->error);
            send_error(session, request, &call->error);
        }
    }
    return end_request(session);
}

/* Across shards each request would cost a round trip, so there a slow batch moves to a thread whole. */
request_outcome session_answer_batch(session *session, call *call) {
    bool answered = dispatch(session, call), overran = session->time_budget.overran;
    session->time_budget.overran = false;
    session->time_budget.slice_end = 0;
    if (call->sent != NULL) return keep_shard_read(session, call);
    if (!answered && overran && service_has_shards(session->service)) return MUST_OFFLOAD;
    if (!answered) {
        forget_shard_reads(session, call);
        return MUST_SPLIT;
    }
    if (call->job != NULL)
        keep_job(session, call->request, call->job);
    else
        count_answers(session, call->request, call->batch->count);
    return end_request(session);
}

bool session_send_ahead(session *session, call *call) {
    routing routing = call->operation->routing;
    if (routing != ROUTE_BY_DISTANCE && routing != ROUTE_BY_ID && routing != ROUTE_BY_POINT &&
        routing != ROUTE_BY_REGION)
        return false;
    call->resumed = NULL;
    call->ahead = true;
    check_and_handle(session, call);
    if (call->sent != NULL) keep_shard_read(session, call);
    return call->sent != NULL;
}

void session_refuse(session *session, uint64_t id, const error *error) {
    assert(session->pending_writes == 0);
    shard_reads_drop_all(&session->shard_reads);
    send_error(session, &(Znear__Request){.id = id}, error);
    session->began = 0;
}

/* A staged index concerns no one else until it is renamed. */
static void audit_job(const session *session, const job *job) {
    if (name_is_staged(job->index) && job->type != MUTATION_RENAME) return;
    const error *error = job->refused ? job_row_error(job, 0) : NULL;
    access_audit(&(audit_entry){job->operation, name_as_given(job->index), job->new_name, session->grant, error});
}

void session_finish_write(session *session, job *job, workspace *workspace) {
    if (session->finished == 0) session->finished = steady_us();
    size_t requests = job->request_ids != NULL ? job->rows : 1 + job->joined;
    count_request(&session->service->limits,
                  (timing){job->operation, job->index, requests, session->finished - job->began});
    for (size_t i = 0; (job->refused || job->row_errors != NULL) && i < requests; i++)
        if (job_row_error(job, i) != NULL) count_error(job->operation, job_row_error(job, i)->code);
    if (job->error != NULL) name_time_limit(job->error, (int64_t)job->timeout_ms * 1000, &session->service->limits);
    if (operation_of(job->operation)->audited) audit_job(session, job);
    memory_priority before = memory_set_priority(MEMORY_VITAL); /* The write stands, so its client must be told. */
    reply_job(&session->sink, job, &workspace->arena);
    if (session->revocation != NULL && session->pending_writes == 1)
        reply_error((reply_target){.sink = &session->sink}, session->revocation);
    memory_set_priority(before);
    session->pending_bytes -= sizeof *job + job->size;
    if (--session->pending_writes == 0) session->waiting = false;
    job_free(job);
}

/* ---- Submitted requests ---- */

void session_submit(session *session, const Znear__Request *request, size_t size, arena *memory) {
    assert(session->submitted == NULL);
    arena empty = session->submitted_memory;
    session->submitted_memory = *memory;
    *memory = empty;
    session->submitted = request;
    session->submitted_bytes = size;
    session->last_input = steady_us();
}

static request_outcome answer_submitted(session *session, workspace *workspace, int64_t now, bool off_loop) {
    call call;
    session_new_call(session, workspace, now, &call);
    if (session->submitted_bytes > QUICK_REQUEST_BYTES && !off_loop) return MUST_OFFLOAD;
    call.request = session->submitted;
    arena_reset(&workspace->arena, frame_unpack_budget(&(frame){.body_size = session->submitted_bytes}));
    int64_t since = call.request->timeout_ms != 0 ? session->last_input : now;
    request_outcome outcome =
        session_start_call(session, &call, since, off_loop) ? session_answer(session, &call, now) : MUST_WAIT;
    lease_end(&workspace->lease);
    session->waiting = outcome == MUST_WAIT;
    if (outcome == ANSWERED) {
        session->submitted = NULL;
        session->submitted_bytes = 0;
        arena_reset(&session->submitted_memory, 0);
    }
    return outcome;
}

session_need session_run(session *session, workspace *workspace, int64_t start) {
    session->finished = 0;
    if (session->submitted != NULL && session_is_ready(session) &&
        answer_submitted(session, workspace, start, false) == MUST_OFFLOAD)
        return NEEDS_THREAD;
    if (session->stuck_on_stream) return NEEDS_THREAD;
    session_need need = session->watches != NULL ? session_watches_run(session, steady_us() + TURN_US) : NEEDS_NOTHING;
    if (session->streams == NULL) return need;
    session_need streams_need = streams_run(session, workspace, start, start + TURN_US);
    return MAX(need, streams_need);
}

void session_run_off_loop(session *session) {
    workspace workspace = {0};
    if (session->stuck_on_stream)
        streams_run_stuck(session, &workspace);
    else
        answer_submitted(session, &workspace, steady_us(), true);
    workspace_release(&workspace);
}

/* ---- Limits ---- */

/* A bulk stream makes its next reply while the last is being sent. */
bool session_has_room(const session *session) {
    bool works_ahead = session->streams != NULL && session->streams->is_bulk && session->unsent <= 2 * STREAM_BYTES;
    return !session->closing && session->output.size + (works_ahead ? 0 : session->unsent) < OUTPUT_MARK;
}

bool session_is_ready(const session *session) {
    return session_has_room(session) && !session->waiting && session->pending_bytes < PENDING_MARK &&
           !shard_reads_block(&session->shard_reads);
}

bool session_is_idle(const session *session) {
    return session->pending_writes == 0 &&
           (session->closing || (session->submitted == NULL && !streams_have_credit(session)));
}

/* Returns whether open streams and watches were checked against other patterns than the token now has. */
static bool follow_reload(session *session) {
    grant *before = session->grant;
    session->grant = NULL;
    renew_rights(session);
    bool changed = before != NULL && session->grant != NULL && !grants_cover_the_same(before, session->grant);
    grant_release(before);
    return changed && (session->streams != NULL || session->watches != NULL);
}

/* NULL while it keeps its rights. */
static const error *find_revocation(session *session, int64_t now) {
    static const error changed = {CODE(UNAVAILABLE), "the token now covers other indexes", .not_ready = true};
    static const error withdrawn = {CODE(UNAUTHENTICATED), "the token was withdrawn"};
    static const error late = {CODE(UNAUTHENTICATED), "no token came in time"};
    bool reloaded = session->authenticated && session->tokens_seen != session->service->tokens->generation;
    if (reloaded && follow_reload(session)) return &changed;
    if (session->rights != RIGHTS_NONE) return NULL;
    if (session->authenticated) return &withdrawn;
    return now - session->started > HANDSHAKE_US ? &late : NULL;
}

/* The last error says that what is unanswered had no effect, so it follows the replies to the pending writes. */
static void check_rights(session *session, int64_t now) {
    if (session->closing || (session->revocation = find_revocation(session, now)) == NULL) return;
    session->closing = session->pending_writes > 0; /* If so, session_finish_write() sends the error. */
    session_close(session, session->revocation);
}

void session_tick(session *session, int64_t now) {
    check_rights(session, now);
    streams_tick(session, now);
    session_watches_check_ready(session);
    if (session->submitted == NULL) arena_release(&session->submitted_memory);
    if (session->output.size == 0 && !session->output.failed) bytes_release(&session->output);
}

size_t session_footprint(const session *session) {
    return session->submitted_bytes + session->output.capacity + session->pending_bytes + session->stream_bytes +
           session->shard_reads.bytes + session_watches_bytes(session);
}

void session_destroy(session *session) {
    shard_reads_drop_all(&session->shard_reads);
    stage_close(&session->service->database->stages, &session->stage);
    streams_close_all(session);
    grant_release(session->grant);
    arena_release(&session->submitted_memory);
    bytes_release(&session->output);
}
