#include "api/session.h"

#include "api/request_batch.h"
#include "api/stream_table.h"
#include "api/timing.h"
#include "base/memory.h"

enum {
    TURN_US = 1000,
    QUICK_FRAME_BYTES = 128 << 10, /* larger ones are not even unpacked on the loop */
    OUTPUT_MARK = 256 << 10,       /* no more is produced above this */
    INPUT_MARK = 256 << 10,        /* no more is read above this, except to complete a frame */
    PENDING_MARK = 4 << 20,        /* of writes in flight */
    HANDSHAKE_US = 5000000,
};

#define OP(name) ZNEAR__REQUEST__OP_##name

typedef struct operation {
    handler *handle;
    bool writes, streams;
    bool builds; /* a write that does its work first, and so waits for those before it as a read does */
} operation;

static const operation operations[] = {
    [OP(NEAREST)] = {handle_nearest},
    [OP(GET)] = {handle_get},
    [OP(INFO)] = {handle_info},
    [OP(LIST)] = {handle_list},
    [OP(PING)] = {handle_ping},
    [OP(STREAM)] = {handle_stream, .streams = true},
    [OP(RANGE)] = {handle_range, .streams = true},
    [OP(BACKUP)] = {handle_backup, .streams = true},
    [OP(WRITE)] = {handle_write, .writes = true},
    [OP(CREATE)] = {handle_create, .writes = true},
    [OP(DROP)] = {handle_drop, .writes = true},
    [OP(CREATE_POLYTOPE)] = {handle_create_polytope, .writes = true, .builds = true},
    [OP(CONTAINS)] = {handle_contains},
    [OP(SHOOT)] = {handle_shoot},
};

handler *session_reader_for(size_t op) {
    return op < COUNT_OF(operations) && !operations[op].writes ? operations[op].handle : NULL;
}

void session_init(session *session, const service *service, int64_t now) {
    *session = (struct session){.service = service, .started = now};
    session->rights = service->tokens->required ? RIGHTS_NONE : RIGHTS_WRITE;
}

/* The loop cannot review a session that is off it, yet its request may be waiting for the very write that needs its
 * streams' memory. */
static void make_way(void *context) {
    session *session = context;
    if (session->service->database->catalog.evicting == 0) return;
    streams_tick(session, steady_us());
    session->time_budget.kept_output = session->output.size;
}

void session_set_budget(session *session, int64_t since, int64_t timeout_us, bool off_loop) {
    int64_t limit = session->service->limits.request_us;
    session->time_budget = (time_budget){.off_loop = off_loop,
                                         .deadline = since + (timeout_us != 0 ? MIN(timeout_us, limit) : limit),
                                         .abandoned = &session->abandoned,
                                         .make_way = make_way,
                                         .context = session};
}

/* ---- Requests ---- */

void session_close(session *session, const error *error) {
    if (!session->closing) reply_error((envelope){.out = &session->output}, error);
    session->closing = true;
    streams_close_all(session);
}

static void renew_rights(session *session) {
    session->tokens_seen = session->service->tokens->generation;
    session->rights = tokens_rights(session->service->tokens, &session->credential);
}

static bool handshake(session *session, call *call) {
    session->credential = credential_of(text_of_binary(call->request->hello->token));
    renew_rights(session);
    session->authenticated = session->rights != RIGHTS_NONE;
    if (!session->authenticated) return FAIL(&call->error, UNAUTHENTICATED, "the token is missing or not valid");
    backend *cluster = call->database->backend; /* A refusal here sends clients on to their next address. */
    if (cluster != NULL && !cluster->is_ready(cluster, call->request->stale, &call->error)) return false;
    reply_welcome(envelope_for(call), database_is_durable(call->database), session->rights == RIGHTS_READ);
    return true;
}

static bool check_and_handle(session *session, call *call, const operation *operation) {
    const Znear__Request *request = call->request;
    error *error = &call->error;
    if (session->rights == RIGHTS_NONE && request->op_case != OP(HELLO))
        return FAIL(error, UNAUTHENTICATED, "this server needs a token");
    if (call->unknown != NULL)
        return FAIL(error, UNSUPPORTED, "the request's %s has a field or a value that znear %s does not know",
                    call->unknown->short_name, znear_version());
    if (request->op_case == OP(HELLO)) return handshake(session, call);
    if (request->op_case == OP(CREDIT) || request->op_case == OP(CANCEL)) {
        streams_steer(session, request);
        return true;
    }
    if (operation->handle == NULL) return FAIL(error, INVALID, "the request names no operation");
    if (operation->writes && session->rights != RIGHTS_WRITE) return FAIL(error, FORBIDDEN, "the token is read-only");
    if (operation->streams && streams_have(session, request->id))
        return FAIL(error, INVALID, "an open stream has this request's id");
    if (operation->streams && session->stream_count == MAX_STREAMS)
        return FAIL(error, LIMIT, "a connection has at most %d open streams", MAX_STREAMS);
    if (request->timeout_ms != 0 && steady_us() > session->time_budget.deadline) return FAIL_TIMEOUT(error);
    backend *cluster = call->database->backend;
    if (cluster == NULL || (operation->writes && !operation->builds)) return operation->handle(call);
    call->arrived = session->last_input != 0 ? session->last_input : session->began;
    return cluster->read(cluster, call, operation->handle);
}

/* Writes wait for a short lease, so none outlasts its request. */
static bool dispatch(session *session, call *call, const operation *operation) {
    size_t size = call->out->size;
    bool handled = check_and_handle(session, call, operation);
    lease_end_view(&call->workspace->lease);
    size_t added = call->out->size - size;
    call->out->failed |= added > OUTPUT_MARK && added > service_client_memory(session->service) / 4 * 3;
    return reply_was_kept(call->out, MAX(size, session->time_budget.kept_output), &call->error) && handled;
}

/* `request` is NULL if it could not be unpacked. */
static void count_answers(const session *session, const Znear__Request *request, size_t count) {
    timing timing = {.requests = count, .us = steady_us() - session->began};
    if (request != NULL) {
        timing.operation = request->op_case;
        timing.index = text_of_binary(request->index);
    }
    count_request(&session->service->limits, timing);
}

/* The first reply takes over the arena, and with it the request. */
static void start_stream(session *session, const call *call, int64_t now, bool off_loop) {
    uint8_t name[MAX_INDEX_NAME_BYTES];
    Znear__Request kept = {.op_case = call->request->op_case,
                           .index = {MIN(call->request->index.len, sizeof name), name}};
    if (kept.index.len > 0) memcpy(name, call->request->index.data, kept.index.len);
    streams_start(session, call->stream, call->workspace, now, off_loop);
    count_answers(session, &kept, 1);
}

static void keep_job(session *session, const Znear__Request *request, job *job) {
    job->operation = request->op_case;
    job->began = session->began;
    job->queue = &session->queue;
    job->request_id = request->id;
    job->timeout_ms = request->timeout_ms;
    job->time_limit_us = session->service->limits.request_us;
    job->deadline = request->timeout_ms != 0 ? session->time_budget.deadline : 0;
    job_list_join(&session->writes, job, job);
    session->pending_writes++;
    session->pending_bytes += sizeof *job + job->size;
}

static bool refuse_frame(const workspace *workspace, error *error) {
    return workspace->arena.failed ? refuse_decoding(&workspace->arena, error)
                                   : FAIL(error, INVALID, "the frame is not a znear.Request");
}

/* Handles a request together with those like it that follow, and extends the frame over them. If anything goes wrong
 * they are taken one by one, so that each gets its own error or its own thread. */
static bool answer_in_batch(session *session, call *call, frame *frame) {
    const Znear__Request *leader = call->request;
    size_t behind = (size_t)(session->input.data + session->input.size - (frame->body + frame->body_size));
    request_batch batch;
    if (session->batch_backoff > 0) {
        session->batch_backoff--;
        return false;
    }
    if (call->unknown != NULL || !batch_form(&batch, leader, frame, behind, &call->workspace->arena)) return false;
    call->batch = &batch;
    bool answered = dispatch(session, call, &operations[leader->op_case]);
    call->batch = NULL;
    session->time_budget.overran = false;
    session->time_budget.slice_end = 0;
    if (answered && call->job != NULL) keep_job(session, leader, call->job);
    if (answered && call->job == NULL) count_answers(session, leader, batch.count);
    if (answered)
        frame->size += batch.bytes_behind;
    else
        session->batch_backoff = 8 * batch.count;
    return answered;
}

/* Large frames are unpacked one at a time, and between them hold no more than clients may. */
static pthread_mutex_t unpacking = PTHREAD_MUTEX_INITIALIZER;
static atomic_size_t unpacked_bytes;

static const Znear__Request *unpack(const session *session, const frame *frame, call *call) {
    workspace *workspace = call->workspace;
    size_t budget = frame_unpack_budget(frame);
    bool large = frame->size > QUICK_FRAME_BYTES;
    if (large) {
        pthread_mutex_lock(&unpacking);
        budget = MIN(budget, session->service->limits.most_client_memory - unpacked_bytes);
    }
    arena_reset(&workspace->arena, budget);
    call->request = frame_unpack_beside(frame, &znear__request__descriptor, &workspace->arena, &call->unknown);
    if (large) {
        unpacked_bytes += workspace->unpacked = budget - workspace->arena.budget;
        pthread_mutex_unlock(&unpacking);
    }
    return call->request;
}

typedef enum progress { ANSWERED, MUST_WAIT, MUST_MOVE } progress;

/* Unless it returns ANSWERED, nothing has happened, and the frame is to be tried again. */
static progress try_frame(session *session, frame *frame, workspace *workspace, int64_t now, bool off_loop) {
    static const operation none;
    if (frame->size > QUICK_FRAME_BYTES && !off_loop) return MUST_MOVE;
    call call;
    call.database = session->service->database;
    call.workspace = workspace;
    call.time_budget = &session->time_budget;
    call.out = &session->output;
    call.job = NULL;
    call.stream = NULL;
    call.batch = NULL;
    call.relayed = false;
    const Znear__Request *request = unpack(session, frame, &call);

    size_t op = request != NULL ? request->op_case : 0;
    const operation *operation = op < COUNT_OF(operations) ? &operations[op] : &none;
    bool unordered = (operation->writes && !operation->builds) || op == OP(CREDIT) || op == OP(CANCEL);
    if (!unordered && session->pending_writes > 0) return MUST_WAIT;
    int64_t timeout_us = request != NULL ? (int64_t)request->timeout_ms * 1000 : 0;
    size_t end = (size_t)(frame->body + frame->body_size - session->input.data);
    int64_t since = timeout_us != 0 ? arrivals_find(&session->arrivals, end, session->last_input) : now;
    session_set_budget(session, since, timeout_us, off_loop);

    bool may_batch = op == OP(NEAREST) || (op == OP(WRITE) && call.database->backend == NULL); /* Shards fail apart. */
    size_t budget = workspace->arena.budget;
    if (may_batch && !off_loop && answer_in_batch(session, &call, frame)) return ANSWERED;
    if (may_batch) { /* What a failed batch took is not this request's to pay for. */
        workspace->arena.budget = budget;
        workspace->arena.failed = workspace->arena.lacked_memory = false;
    }
    if (request == NULL) {
        refuse_frame(workspace, &call.error);
    } else if (dispatch(session, &call, operation)) {
        if (call.job != NULL) keep_job(session, request, call.job);
        if (call.stream != NULL) start_stream(session, &call, now, off_loop);
        if (call.job == NULL && call.stream == NULL) count_answers(session, request, 1);
        return ANSWERED;
    }
    stream_free(call.stream);
    if (session->abandoned) return ANSWERED; /* by the farewell, which lets the client try elsewhere */
    if (session->time_budget.overran) return MUST_MOVE;
    if (session->pending_writes > 0) return MUST_WAIT; /* Its error must follow their replies. */
    count_answers(session, request, 1);
    explain_stop(&session->time_budget, timeout_us, &session->service->limits, &call.error);
    count_error(op, call.error.code);
    if (request == NULL && !workspace->arena.failed) {
        session_close(session, &call.error);
    } else {
        reply_error((envelope){.out = &session->output, .id = request != NULL ? request->id : frame_id(frame)},
                    &call.error);
        session->closing |= session->rights == RIGHTS_NONE;
    }
    return ANSWERED;
}

static progress take_frame(session *session, frame *frame, workspace *workspace, int64_t now, bool off_loop) {
    if (session->began == 0) session->began = now;
    progress made = try_frame(session, frame, workspace, now, off_loop);
    if (made == ANSWERED) session->began = 0;
    return made;
}

static frame_state next_frame(const session *session, size_t at, frame *found) {
    size_t limit = session->rights == RIGHTS_NONE ? MAX_FRAME_BYTES_UNAUTHENTICATED : MAX_FRAME_BYTES;
    found->size = 0;
    return at == session->input.size ? FRAME_PARTIAL
                                     : frame_find(session->input.data + at, session->input.size - at, limit, found);
}

/* A web page can make a browser send an HTTP request here, with frames in its body. So a connection that starts like
 * one is closed unheard. A frame that starts so would be a request with neither id nor index. */
static bool starts_like_http(const bytes *input) {
    for (size_t i = 0; i < 3; i++)
        if (i == input->size || input->data[i] < 'A' || input->data[i] > 'Z') return false;
    return true;
}

bool session_has_room(const session *session) {
    return !session->closing && session->output.size + session->unsent < OUTPUT_MARK;
}

static void refuse_stream(session *session, frame_state state) {
    error error;
    if (state != FRAME_TOO_LARGE)
        set_error(&error, CODE(INVALID), "this port speaks the znear protocol, not HTTP");
    else if (session->rights == RIGHTS_NONE)
        set_error(&error, CODE(UNAUTHENTICATED), "this server needs a token");
    else
        set_error(&error, CODE(LIMIT), "a frame has at most %d bytes", MAX_FRAME_BYTES);
    session_close(session, &error);
}

static session_need take_frames(session *session, workspace *workspace, int64_t start, size_t *at) {
    enum { FRAMES_PER_LOOK = 4 }; /* at the clock */

    for (size_t taken = 1; session_has_room(session) && !session->waiting && session->pending_bytes < PENDING_MARK;
         taken++) {
        frame frame;
        frame_state state = next_frame(session, *at, &frame);
        if ((state == FRAME_TOO_LARGE && session->pending_writes == 0) ||
            (!session->spoke && starts_like_http(&session->input)))
            refuse_stream(session, state);
        if (state != FRAME_WHOLE || session->closing) break;
        session->spoke = true;
        progress made = take_frame(session, &frame, workspace, start, false);
        session->waiting = made == MUST_WAIT;
        if (made == ANSWERED) *at += frame.size;
        if (made == MUST_MOVE || session->stuck_on_stream) return NEEDS_THREAD;
        bool looks = taken % FRAMES_PER_LOOK == 0 || session->time_budget.slice_end != 0;
        if (looks && steady_us() > start + TURN_US) return NEEDS_TURN;
    }
    return NEEDS_NOTHING;
}

static bool awaits_rest_of_frame(const session *session) {
    return next_frame(session, 0, &(frame){0}) == FRAME_PARTIAL;
}

static void drop_input(session *session, size_t size) {
    bytes_drop_front(&session->input, size);
    if (session->input.size == 0 && session->input.capacity > INPUT_MARK) bytes_release(&session->input);
    if (awaits_rest_of_frame(session)) {
        session->arrivals.size = 0; /* A request arrives with its last byte. */
    } else {
        arrivals_drop(&session->arrivals, size);
        arrivals_note(&session->arrivals, (arrival){session->input.size, session->last_input});
    }
}

static void skip_input(session *session) {
    size_t size = MIN(session->skipping, session->input.size);
    session->skipping -= size;
    drop_input(session, size);
}

/* A write is held twice: as a frame, and as a job. */
static bool make_room_for(session *session, const frame *large, error *error) {
    bytes *input = &session->input;
    size_t most = service_client_memory(session->service) / 2, whole = large->size + 2 * (size_t)INPUT_MARK;
    if (large->size > most)
        return FAIL(error, NO_MEMORY,
                    "the request has %zu bytes, and --client-memory has room for one of %zu; send it in smaller parts",
                    large->size, most);
    if (input->capacity >= MIN(whole, input->size + 2 * (size_t)INPUT_MARK)) return true;
    size_t doubled = 2 * (input->size + INPUT_MARK);
    return bytes_resize(input, 2 * doubled > whole ? whole : doubled) || FAIL_MEMORY(error);
}

static bool awaits_large_frame(const session *session, frame *large) {
    enum { ID_BYTES = 16 };

    return session->input.size >= ID_BYTES && !session->closing && next_frame(session, 0, large) == FRAME_PARTIAL &&
           large->size > INPUT_MARK;
}

bool session_refuse_large_frame(session *session, const error *error) {
    frame large;
    if (!awaits_large_frame(session, &large)) return false;
    session->waiting = session->pending_writes > 0; /* Its error must follow their replies. */
    if (session->waiting) return true;
    large.body_size = session->input.size - (large.size - large.body_size);
    count_error(0, error->code);
    reply_error((envelope){.out = &session->output, .id = frame_id(&large)}, error);
    session->closing = frame_id(&large) == 0; /* An error without an id is about the connection. */
    session->skipping = large.size;
    skip_input(session);
    return true;
}

session_need session_run(session *session, workspace *workspace) {
    int64_t start = steady_us();
    size_t taken = 0;
    session->finished = 0;
    if (session->skipping > 0) skip_input(session);
    session_need need = take_frames(session, workspace, start, &taken);
    drop_input(session, taken);
    frame large;
    error error;
    if (awaits_large_frame(session, &large) && !make_room_for(session, &large, &error))
        session_refuse_large_frame(session, &error);
    lease_end(&workspace->lease);
    return need == NEEDS_THREAD || session->streams == NULL
               ? need
               : MAX(need, streams_run(session, workspace, start, start + TURN_US));
}

static bool has_lone_request(const session *session) {
    frame frame;
    return session->spoke && session->rights != RIGHTS_NONE && session->pending_writes == 0 && session->began == 0 &&
           session->batch_backoff == 0 && session->skipping == 0 && session->input.size <= TEMPLATE_BYTES &&
           session_has_room(session) && next_frame(session, 0, &frame) == FRAME_WHOLE &&
           frame.size == session->input.size;
}

void sessions_pool_queries(session *const *sessions, size_t count, workspace *workspace) {
    session *members[BATCH_QUERIES];
    bytes *outs[BATCH_QUERIES], *frames = &workspace->scratch;
    size_t joined = frames->size = 0;
    for (size_t i = 0; i < count && joined < BATCH_QUERIES; i++) {
        if (!has_lone_request(sessions[i])) continue;
        bytes_append(frames, sessions[i]->input.data, sessions[i]->input.size);
        outs[joined] = &sessions[i]->output;
        members[joined++] = sessions[i];
    }
    if (frames->failed) return bytes_release(frames);
    if (joined < 2 || members[0]->service->database->backend != NULL) return;

    frame first;
    request_batch batch;
    session *leader = members[0];
    call call = {leader->service->database, workspace, &leader->time_budget, NULL, outs[0], .batch = &batch};
    frame_find(frames->data, frames->size, TEMPLATE_BYTES, &first);
    const Znear__Request *request = unpack(leader, &first, &call);
    if (request == NULL || request->op_case != OP(NEAREST) || request->timeout_ms != 0 ||
        !batch_form(&batch, request, &first, frames->size - first.size, &workspace->arena))
        return;
    batch.outs = outs;
    session_set_budget(leader, leader->began = steady_us(), 0, false);
    bool answered = dispatch(leader, &call, &operations[OP(NEAREST)]);
    if (answered) count_answers(leader, request, batch.count);
    for (size_t i = 0; i < batch.count; i++)
        if (answered)
            drop_input(members[i], members[i]->input.size);
        else
            members[i]->batch_backoff = BATCH_QUERIES;
    leader->began = 0;
    lease_end(&workspace->lease);
}

void session_run_off_loop(session *session) {
    workspace workspace = {0};
    frame frame;
    if (session->stuck_on_stream) {
        streams_run_stuck(session, &workspace);
    } else if (next_frame(session, 0, &frame) == FRAME_WHOLE) {
        session->waiting = take_frame(session, &frame, &workspace, steady_us(), true) == MUST_WAIT;
        if (!session->waiting) drop_input(session, frame.size);
    }
    workspace_release(&workspace);
    unpacked_bytes -= workspace.unpacked;
}

void session_finish_write(session *session, job *job, workspace *workspace) {
    if (session->finished == 0) session->finished = steady_us();
    size_t requests = job->request_ids != NULL ? job->rows : 1;
    count_request(&session->service->limits,
                  (timing){job->operation, job->index, requests, session->finished - job->began});
    for (size_t i = 0; (job->refused || job->row_errors != NULL) && i < requests; i++)
        if (job_row_error(job, i) != NULL) count_error(job->operation, job_row_error(job, i)->code);
    if (job->error != NULL) name_time_limit(job->error, (int64_t)job->timeout_ms * 1000, &session->service->limits);
    memory_priority before = memory_set_priority(MEMORY_VITAL); /* The write stands, so its client must be told. */
    reply_job(&session->output, job, &workspace->arena);
    memory_set_priority(before);
    session->pending_bytes -= sizeof *job + job->size;
    if (--session->pending_writes == 0) session->waiting = false;
    job_free(job);
}

/* ---- Keeping within bounds ---- */

bool session_wants_input(const session *session) {
    return !session->closing &&
           (session->input.size < INPUT_MARK || (!session->waiting && awaits_rest_of_frame(session)));
}

bool session_is_idle(const session *session) {
    return session->pending_writes == 0 &&
           (session->closing || (awaits_rest_of_frame(session) && !streams_have_credit(session)));
}

static bool session_is_within_limits(session *session, int64_t now, error *error) {
    const service *service = session->service;
    if (session->authenticated && session->tokens_seen != service->tokens->generation) renew_rights(session);
    if (session->rights == RIGHTS_NONE && (session->authenticated || now - session->started > HANDSHAKE_US))
        return FAIL(error, UNAUTHENTICATED, "%s",
                    session->authenticated ? "the token was withdrawn" : "no token came in time");
    bool stalled =
        session->input.size > 0 && awaits_rest_of_frame(session) && now - session->last_input > service->limits.idle_us;
    return !stalled || FAIL(error, TIMEOUT, "a frame was left half sent");
}

void session_tick(session *session, int64_t now) {
    error error;
    if (!session_is_within_limits(session, now, &error)) session_close(session, &error);
    streams_tick(session, now);
    if (session->input.size == 0 && !session->input.failed) bytes_release(&session->input);
    if (session->arrivals.size == 0) bytes_release(&session->arrivals);
    if (session->output.size == 0 && !session->output.failed) bytes_release(&session->output);
}

size_t session_footprint(const session *session) {
    return session->input.capacity + session->arrivals.capacity + session->output.capacity + session->pending_bytes +
           session->stream_bytes;
}

void session_destroy(session *session) {
    streams_close_all(session);
    bytes_release(&session->arrivals);
    bytes_release(&session->input);
    bytes_release(&session->output);
}
