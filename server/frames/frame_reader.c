#include "frames/frame_reader.h"

#include "api/request_batch.h"
#include "api/stream_table.h"
#include "base/metrics.h"

enum { INPUT_MARK = 256 << 10 }; /* no more is read above this, except to complete a frame */

/* ---- The input ---- */

static frame_state next_frame(const frame_reader *self, size_t at, frame *found) {
    size_t limit = self->session->rights == RIGHTS_NONE ? MAX_FRAME_BYTES_UNAUTHENTICATED : MAX_FRAME_BYTES;
    found->size = 0;
    return at == self->input.size ? FRAME_PARTIAL
                                  : frame_find(self->input.data + at, self->input.size - at, limit, found);
}

static bool awaits_rest_of_frame(const frame_reader *self) {
    return next_frame(self, 0, &(frame){0}) == FRAME_PARTIAL;
}

static void drop_input(frame_reader *self, size_t size) {
    bytes_drop_front(&self->input, size);
    self->sent_ahead -= MIN(self->sent_ahead, size);
    if (self->input.size == 0 && self->input.capacity > INPUT_MARK) bytes_release(&self->input);
    if (awaits_rest_of_frame(self)) {
        self->arrivals.size = 0; /* A request arrives with its last byte. */
    } else {
        arrivals_drop(&self->arrivals, size);
        arrivals_note(&self->arrivals, (arrival){self->input.size, self->session->last_input});
    }
}

static void skip_input(frame_reader *self) {
    size_t size = MIN(self->skipping, self->input.size);
    self->skipping -= size;
    drop_input(self, size);
}

/* ---- One frame ---- */

/* Large frames are unpacked one at a time, and between them hold no more than clients may. */
static pthread_mutex_t unpacking = PTHREAD_MUTEX_INITIALIZER;
static atomic_size_t unpacked_bytes;

static const Znear__Request *unpack(const frame_reader *self, const frame *frame, call *call) {
    workspace *workspace = call->workspace;
    size_t budget = frame_unpack_budget(frame);
    bool large = frame->size > QUICK_REQUEST_BYTES;
    if (large) {
        pthread_mutex_lock(&unpacking);
        budget = MIN(budget, self->session->service->limits.most_client_memory - unpacked_bytes);
    }
    arena_reset(&workspace->arena, budget);
    call->request = frame_unpack_beside(frame, &znear__request__descriptor, &workspace->arena, &call->unknown);
    if (large) {
        unpacked_bytes += workspace->unpacked = budget - workspace->arena.budget;
        pthread_mutex_unlock(&unpacking);
    }
    return call->request;
}

static request_outcome refuse_undecoded(session *session, const frame *frame, const arena *arena) {
    static const error not_a_request = {CODE(INVALID), "the frame is not a znear.Request"};
    if (session->pending_writes > 0) return MUST_WAIT;
    if (arena->failed) {
        error error;
        refuse_decoding(arena, &error);
        session_refuse(session, frame_id(frame), &error);
    } else {
        session_refuse(session, 0, &not_a_request); /* An error without an id is about the connection. */
        session->closing = true;
        streams_close_all(session);
    }
    return ANSWERED;
}

/* A request that was sent to the shards must lead the same batch as it did then. */
static size_t most_in_batch(frame_reader *self, const call *call) {
    batching batching = call->operation->batching;
    bool has_shards = service_has_shards(self->session->service);
    if (call->resumed != NULL) return call->resumed->requests;
    if (batching == NOT_BATCHED || call->unknown != NULL || (call->time_budget->off_loop && !has_shards)) return 1;
    if (batching == BATCHED_WRITES && call->database->backend != NULL) return 1; /* Shards fail one by one. */
    if (self->batch_backoff == 0) return batch_limit(call->request, has_shards);
    self->batch_backoff--;
    return 1;
}

static bool form_batch(frame_reader *self, const call *call, const frame *frame, request_batch *batch) {
    size_t most = most_in_batch(self, call);
    size_t behind = (size_t)(self->input.data + self->input.size - (frame->body + frame->body_size));
    return most > 1 && batch_form(batch, call->request, frame, behind, most, &call->workspace->arena);
}

/* Handles a request together with those like it that follow, and extends the frame over them. If anything goes wrong
 * they are taken one by one, so that each gets its own error or its own thread. */
static request_outcome answer_in_batch(frame_reader *self, call *call, frame *frame) {
    arena *arena = &call->workspace->arena;
    size_t budget = arena->budget;
    request_batch batch;
    if (form_batch(self, call, frame, &batch)) {
        call->batch = &batch;
        request_outcome outcome = session_answer_batch(self->session, call);
        call->batch = NULL;
        if (outcome != MUST_SPLIT) {
            frame->size += batch.bytes_behind;
            return outcome;
        }
        self->batch_backoff = 8 * batch.count;
    }
    arena->budget = budget; /* What a failed batch took is not this request's to pay for. */
    arena->failed = false;
    arena->lacked_memory = false;
    return MUST_SPLIT;
}

static bool start_call(const frame_reader *self, const frame *frame, call *call, int64_t now, bool off_loop) {
    session *session = self->session;
    size_t end = (size_t)(frame->body + frame->body_size - self->input.data);
    int64_t since = call->request->timeout_ms != 0 ? arrivals_find(&self->arrivals, end, session->last_input) : now;
    return session_start_call(session, call, since, off_loop);
}

static request_outcome take_frame(frame_reader *self, frame *frame, workspace *workspace, int64_t now, bool off_loop) {
    session *session = self->session;
    call call;
    session_new_call(session, workspace, now, &call);
    if (frame->size > QUICK_REQUEST_BYTES && !off_loop) return MUST_OFFLOAD;
    if (unpack(self, frame, &call) == NULL) return refuse_undecoded(session, frame, &workspace->arena);
    if (!start_call(self, frame, &call, now, off_loop)) return MUST_WAIT;
    request_outcome outcome = answer_in_batch(self, &call, frame);
    return outcome != MUST_SPLIT ? outcome : session_answer(session, &call, now);
}

/* ---- Reads across shards ---- */

/* Extends the frame as answer_in_batch() does. */
static bool send_frame_ahead(frame_reader *self, frame *frame, workspace *workspace, int64_t now) {
    call call;
    request_batch batch;
    session_new_call(self->session, workspace, now, &call);
    call.resumed = NULL;
    if (frame->size > QUICK_REQUEST_BYTES || unpack(self, frame, &call) == NULL ||
        !start_call(self, frame, &call, now, false))
        return false;
    if (form_batch(self, &call, frame, &batch)) {
        call.batch = &batch;
        frame->size += batch.bytes_behind;
    }
    return session_send_ahead(self->session, &call);
}

/* While a read waits for the shards, sends the reads that follow it, up to the first request of another kind. */
static session_need send_frames_ahead(frame_reader *self, workspace *workspace, int64_t start) {
    const session *session = self->session;
    frame frame;
    while (shard_reads_take_more(&session->shard_reads) && !self->next_must_wait && session_has_room(session) &&
           next_frame(self, self->sent_ahead, &frame) == FRAME_WHOLE) {
        if (steady_us() > start + TURN_US) return NEEDS_TURN;
        self->next_must_wait = !send_frame_ahead(self, &frame, workspace, start);
        if (!self->next_must_wait) self->sent_ahead += frame.size;
    }
    return NEEDS_NOTHING;
}

/* ---- Large frames ---- */

/* A write is held twice: as a frame, and as a job. */
static bool make_room_for(frame_reader *self, const frame *large, error *error) {
    bytes *input = &self->input;
    size_t most = service_client_memory(self->session->service) / 2, whole = large->size + 2 * (size_t)INPUT_MARK;
    if (large->size > most)
        return FAIL(error, NO_MEMORY,
                    "the request has %zu bytes, and --client-memory has room for one of %zu; send it in smaller parts",
                    large->size, most);
    if (input->capacity >= MIN(whole, input->size + 2 * (size_t)INPUT_MARK)) return true;
    size_t doubled = 2 * (input->size + INPUT_MARK);
    return bytes_resize(input, 2 * doubled > whole ? whole : doubled) || FAIL_MEMORY(error);
}

static bool awaits_large_frame(const frame_reader *self, frame *large) {
    enum { ID_BYTES = 16 };

    return self->input.size >= ID_BYTES && !self->session->closing && next_frame(self, 0, large) == FRAME_PARTIAL &&
           large->size > INPUT_MARK;
}

bool frame_reader_refuse_large(frame_reader *self, const error *error) {
    frame large;
    if (!awaits_large_frame(self, &large)) return false;
    self->session->waiting = self->session->pending_writes > 0; /* Its error must follow their replies. */
    if (self->session->waiting) return true;
    large.body_size = self->input.size - (large.size - large.body_size);
    count_error(0, error->code);
    reply_error((reply_target){.sink = &self->session->sink, .id = frame_id(&large)}, error);
    self->session->closing = frame_id(&large) == 0; /* An error without an id is about the connection. */
    self->skipping = large.size;
    skip_input(self);
    return true;
}

/* ---- Running ---- */

/* A web page can make a browser send an HTTP request here, with frames in its body. So a connection that starts like
 * one is closed unheard. A frame that starts so would be a request with neither id nor index. */
static bool starts_like_http(const bytes *input) {
    for (size_t i = 0; i < 3; i++)
        if (i == input->size || input->data[i] < 'A' || input->data[i] > 'Z') return false;
    return true;
}

static void refuse_connection(session *session, frame_state state) {
    error error;
    if (state != FRAME_TOO_LARGE)
        set_error(&error, CODE(INVALID), "this port speaks the znear protocol, not HTTP");
    else if (session->rights == RIGHTS_NONE)
        set_error(&error, CODE(UNAUTHENTICATED), "this server needs a token");
    else
        set_error(&error, CODE(LIMIT), "a frame has at most %d bytes", MAX_FRAME_BYTES);
    session_close(session, &error);
}

static session_need take_frames(frame_reader *self, workspace *workspace, int64_t start, size_t *at) {
    enum { FRAMES_PER_LOOK = 4 }; /* at the clock */

    session *session = self->session;
    for (size_t taken = 1; session_is_ready(session); taken++) {
        frame frame;
        frame_state state = next_frame(self, *at, &frame);
        if ((state == FRAME_TOO_LARGE && session->pending_writes == 0) ||
            (!self->seen_frame && starts_like_http(&self->input)))
            refuse_connection(session, state);
        if (state != FRAME_WHOLE || session->closing) break;
        self->seen_frame = true;
        request_outcome outcome = take_frame(self, &frame, workspace, start, false);
        session->waiting = outcome == MUST_WAIT;
        if (outcome == ANSWERED) *at += frame.size;
        if (outcome == AWAITS_SHARDS) {
            self->sent_ahead = *at + frame.size;
            self->next_must_wait = false;
            break;
        }
        if (outcome == MUST_OFFLOAD || session->stuck_on_stream) return NEEDS_THREAD;
        bool looks = taken % FRAMES_PER_LOOK == 0 || session->time_budget.slice_end != 0;
        if (looks && steady_us() > start + TURN_US) return NEEDS_TURN;
    }
    return NEEDS_NOTHING;
}

session_need frame_reader_run(frame_reader *self, workspace *workspace) {
    int64_t start = steady_us();
    size_t taken = 0;
    self->session->finished = 0;
    if (self->skipping > 0) skip_input(self);
    session_need need = take_frames(self, workspace, start, &taken);
    drop_input(self, taken);
    if (need == NEEDS_NOTHING) need = send_frames_ahead(self, workspace, start);
    frame large;
    error error;
    if (awaits_large_frame(self, &large) && !make_room_for(self, &large, &error))
        frame_reader_refuse_large(self, &error);
    lease_end(&workspace->lease);
    if (need == NEEDS_THREAD) return need;
    session_need streams_need = session_run(self->session, workspace, start);
    return MAX(need, streams_need);
}

void frame_reader_run_off_loop(frame_reader *self) {
    session *session = self->session;
    frame frame;
    if (session->stuck_on_stream) {
        session_run_off_loop(session);
    } else if (next_frame(self, 0, &frame) == FRAME_WHOLE) {
        workspace workspace = {0};
        session->waiting = take_frame(self, &frame, &workspace, steady_us(), true) == MUST_WAIT;
        if (!session->waiting) drop_input(self, frame.size);
        workspace_release(&workspace);
        unpacked_bytes -= workspace.unpacked;
    }
}

/* ---- Batches across connections ---- */

static bool has_lone_request(const frame_reader *self) {
    const session *session = self->session;
    frame frame;
    return self->seen_frame && session->rights != RIGHTS_NONE && session->pending_writes == 0 && session->began == 0 &&
           self->batch_backoff == 0 && self->skipping == 0 && self->input.size <= TEMPLATE_BYTES &&
           session_has_room(session) && next_frame(self, 0, &frame) == FRAME_WHOLE && frame.size == self->input.size;
}

/* `frames` has each member's request in turn. */
static void answer_together(frame_reader *const *members, const reply_sink *const *sinks, const bytes *frames,
                            workspace *workspace) {
    session *leader = members[0]->session;
    int64_t now = steady_us();
    frame first;
    request_batch batch;
    call call;
    session_new_call(leader, workspace, now, &call);
    frame_find(frames->data, frames->size, TEMPLATE_BYTES, &first);
    const Znear__Request *request = unpack(members[0], &first, &call);
    if (request == NULL || request->timeout_ms != 0 || !session_start_call(leader, &call, now, false) ||
        call.operation->batching != BATCHED_QUERIES ||
        !batch_form(&batch, request, &first, frames->size - first.size, BATCH_QUERIES, &workspace->arena))
        return;
    for (size_t i = 1; i < batch.count; i++) /* The leader's session checks only its own token. */
        if (!session_covers(members[i]->session, request, &call.error)) return;
    leader->last_input = now; /* In a cluster, the batch must see what was acknowledged before its last member came. */
    batch.sinks = sinks;
    call.batch = &batch;
    bool answered = session_answer_batch(leader, &call) == ANSWERED;
    for (size_t i = 0; i < batch.count; i++)
        if (answered)
            drop_input(members[i], members[i]->input.size);
        else
            members[i]->batch_backoff = BATCH_QUERIES;
    lease_end(&workspace->lease);
}

void frame_readers_pool_queries(void *const *readers, size_t count, workspace *workspace) {
    frame_reader *members[BATCH_QUERIES];
    const reply_sink *sinks[BATCH_QUERIES];
    bytes *frames = &workspace->scratch;
    size_t joined = 0;
    frames->size = 0;
    for (size_t i = 0; i < count && joined < BATCH_QUERIES; i++) {
        frame_reader *reader = readers[i];
        if (!has_lone_request(reader)) continue;
        bytes_append(frames, reader->input.data, reader->input.size);
        sinks[joined] = &reader->session->sink;
        members[joined++] = reader;
    }
    const backend *cluster = joined > 0 ? members[0]->session->service->database->backend : NULL;
    if (frames->failed) {
        bytes_release(frames);
    } else if (joined > 1 && (cluster == NULL || cluster->shards == 1)) {
        answer_together(members, sinks, frames, workspace);
        members[0]->session->began = 0;
    }
}

/* ---- Limits ---- */

bool frame_reader_wants_input(const frame_reader *self) {
    return !self->session->closing &&
           (self->input.size < INPUT_MARK || (!self->session->waiting && awaits_rest_of_frame(self)));
}

bool frame_reader_is_idle(const frame_reader *self) {
    return session_is_idle(self->session) && (self->session->closing || awaits_rest_of_frame(self));
}

void frame_reader_tick(frame_reader *self, int64_t now) {
    static const error stalled = {CODE(TIMEOUT), "a frame was left half sent"};
    session *session = self->session;
    session_tick(session, now);
    if (self->input.size > 0 && awaits_rest_of_frame(self) &&
        now - session->last_input > session->service->limits.idle_us)
        session_close(session, &stalled);
    if (self->input.size == 0 && !self->input.failed) bytes_release(&self->input);
    if (self->arrivals.size == 0) bytes_release(&self->arrivals);
}

size_t frame_reader_footprint(const frame_reader *self) {
    return self->input.capacity + self->arrivals.capacity + session_footprint(self->session);
}

void frame_reader_destroy(frame_reader *self) {
    bytes_release(&self->arrivals);
    bytes_release(&self->input);
}
