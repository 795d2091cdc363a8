#include "resp/resp_protocol.h"

#include "api/request_batch.h"
#include "api/stream_table.h"
#include "resp/command_table.h"
#include "resp/resp_sink.h"

enum {
    INPUT_MARK = 256 << 10,                               /* no more is read above this */
    QUICK_ANSWER_ROWS = BATCH_QUERIES * BATCH_NEIGHBOURS, /* a task with more goes on off the loop */
};

typedef enum progress { ADVANCED, BLOCKED, BLOCKED_ON_LOOP } progress;

/* ---- The input ---- */

static size_t command_limit(const resp_client *self) {
    if (self->session->rights == RIGHTS_NONE) return MAX_FRAME_BYTES_UNAUTHENTICATED;
    return MIN(MAX_FRAME_BYTES, service_client_memory(self->session->service) / 4);
}

static bool has_half_a_command(const resp_client *self) {
    return self->upcoming_state == RESP_PARTIAL && self->received.taken < self->received.bytes.size;
}

/* The connection may move its input at any time, so commands are read from a second buffer, which is filled between
 * tasks. Mostly the two just change places. */
static void refill(resp_client *self) {
    bytes *received = &self->received.bytes;
    bytes_drop_front(received, self->received.taken);
    self->received.taken = 0;
    if (received->size == 0) {
        if (received->capacity > 2 * (size_t)INPUT_MARK) bytes_release(received);
        bytes spent = *received;
        *received = self->input;
        self->input = spent;
    } else {
        bytes_append(received, self->input.data, self->input.size);
        self->input.size = 0;
    }
}

static void refuse_input(resp_client *self) {
    if (self->received.bytes.failed || self->parser.words.failed)
        REFUSE(self, NO_MEMORY, NO_MEMORY_MESSAGE);
    else if (self->upcoming_state == RESP_MALFORMED)
        REFUSE(self, INVALID, "Protocol error: %s", self->parsed.fault);
    else if (self->session->rights == RIGHTS_NONE)
        REFUSE(self, UNAUTHENTICATED, "Authentication required.");
    else
        REFUSE(self, LIMIT, "Protocol error: a command has at most %zu bytes and %d words", self->most_command_bytes,
               RESP_MAX_WORDS);
    client_close(self);
}

/* ---- Tasks ---- */

static progress begin_task(resp_client *self) {
    self->most_command_bytes = command_limit(self);
    const resp_command *command = client_peek(self);
    if (command == NULL && self->transaction.state == EXECUTING && self->upcoming_state == RESP_PARTIAL) {
        transaction_end(&self->transaction);
        return ADVANCED;
    }
    if (self->upcoming_state == RESP_PARTIAL) {
        refill(self);
        command = client_peek(self);
    }
    self->awaits_input = command == NULL;
    if (command == NULL) {
        if (self->upcoming_state != RESP_PARTIAL || self->received.bytes.failed) refuse_input(self);
        return BLOCKED;
    }
    resp_task *task = &self->task;
    size_t size = self->transaction.state == EXECUTING ? self->transaction.queue.bytes.size : self->parsed.size;
    task->command = *command;
    task->is_large = size > QUICK_REQUEST_BYTES;
    task->next = command_start;
    client_take(self);
    return ADVANCED;
}

/* A batch that fails leaves its task to make the requests one by one, as the frame reader does. */
static request_outcome answer_batch(resp_client *self, call *call) {
    static const error failed = {CODE(UNAVAILABLE)};
    call->batch = self->task.batch;
    request_outcome outcome = session_answer_batch(self->session, call);
    if (outcome != MUST_SPLIT) return outcome;
    answer_fail(&self->answer, &failed);
    return ANSWERED;
}

static progress make_request(resp_client *self, workspace *workspace, int64_t now) {
    session *session = self->session;
    resp_task *task = &self->task;
    call call;
    session_new_call(session, workspace, now, &call);
    call.request = &task->request;
    arena_reset(&workspace->arena, SIZE_MAX);
    if (!session_start_call(session, &call, now, self->off_loop)) return BLOCKED;
    request_outcome outcome = task->batch != NULL ? answer_batch(self, &call) : session_answer(session, &call, now);
    if (outcome != ANSWERED) return outcome == MUST_OFFLOAD ? BLOCKED_ON_LOOP : BLOCKED;
    if (session->abandoned && call.job == NULL)
        return BLOCKED; /* It may have had no answer, so its task must not go on. */
    if (call.job != NULL) call.job->joined = task->joined;
    task->has_request = false;
    if (session->closing && !session->abandoned) client_step(self); /* Its error is the connection's last. */
    return ADVANCED;
}

/* The task's stream is the session's only one. */
static progress read_stream(resp_client *self, workspace *workspace, int64_t now) {
    session *session = self->session;
    if (answer_is_complete(&self->answer)) {
        streams_close_all(session);
        return ADVANCED;
    }
    if (!streams_have_credit(session)) streams_add_credit(session, self->task.request.id, STREAM_ROWS);
    if (self->off_loop) {
        streams_run_stuck(session, workspace);
        return ADVANCED;
    }
    if (!session->stuck_on_stream) streams_run(session, workspace, now, now);
    return session->stuck_on_stream ? BLOCKED_ON_LOOP : ADVANCED;
}

static progress advance_task(resp_client *self, workspace *workspace, int64_t now) {
    const resp_task *task = &self->task;
    session *session = self->session;
    if (!task->has_request && !task->pipelines && session->pending_writes > 0) return BLOCKED;
    if (shard_reads_block(&session->shard_reads)) return BLOCKED;
    bool is_large = task->is_large || row_count(&self->answer.list) > QUICK_ANSWER_ROWS;
    if (is_large && !self->off_loop) return BLOCKED_ON_LOOP;
    if (task->has_request) return make_request(self, workspace, now);
    if (session->streams != NULL) return read_stream(self, workspace, now);
    client_step(self);
    return ADVANCED;
}

static bool may_advance(const resp_client *self) {
    return session_has_room(self->session) && !self->session->abandoned;
}

static session_need run(void *reader, workspace *workspace) {
    enum { MOVES_PER_LOOK = 8 }; /* at the clock */

    resp_client *self = reader;
    int64_t start = steady_us();
    session_need need = NEEDS_NOTHING;
    self->session->finished = 0;
    for (size_t moves = 1; need == NEEDS_NOTHING && may_advance(self); moves++) {
        progress made = self->task.next != NULL ? advance_task(self, workspace, start) : begin_task(self);
        if (made == BLOCKED) break;
        bool looks = moves % MOVES_PER_LOOK == 0 || self->session->streams != NULL;
        if (made == BLOCKED_ON_LOOP)
            need = NEEDS_THREAD;
        else if (looks && steady_us() > start + TURN_US)
            need = NEEDS_TURN;
    }
    lease_end(&workspace->lease);
    return need;
}

static void run_off_loop(void *reader) {
    resp_client *self = reader;
    workspace workspace = {0};
    self->off_loop = true;
    while (self->task.next != NULL && may_advance(self) && advance_task(self, &workspace, steady_us()) == ADVANCED)
        lease_end(&workspace.lease);
    self->off_loop = false;
    workspace_release(&workspace);
}

/* ---- Limits ---- */

static bool wants_input(const void *reader) {
    const resp_client *self = reader;
    return !self->session->closing && self->input.size < INPUT_MARK;
}

static bool is_idle(const void *reader) {
    const resp_client *self = reader;
    const session *session = self->session;
    if (session->closing) return session->pending_writes == 0;
    return self->task.next == NULL && self->awaits_input && self->input.size == 0;
}

static void release_buffers(resp_client *self) {
    bytes_release(&self->input);
    bytes_release(&self->received.bytes);
    self->received.taken = 0;
    bytes_release(&self->parser.words);
    arena_release(&self->task.memory);
    self->task.memory.budget = SIZE_MAX;
    row_list_release(&self->answer.list);
    row_list_release(&self->kept_rows);
}

static void tick(void *reader, int64_t now) {
    resp_client *self = reader;
    session *session = self->session;
    bool was_closing = session->closing;
    session_tick(session, now);
    if (session->closing && !was_closing) session->wake(session->wake_context); /* No output would bring a turn. */
    if (session->closing || !is_idle(self)) return;
    if (!has_half_a_command(self)) {
        release_buffers(self);
    } else if (now - session->last_input > session->service->limits.idle_us) {
        REFUSE(self, TIMEOUT, "a command was left half sent");
        client_close(self);
    }
}

static size_t footprint(const void *reader) {
    const resp_client *self = reader;
    return self->input.capacity + self->received.bytes.capacity + self->parser.words.capacity +
           self->transaction.queue.bytes.capacity + (SIZE_MAX - self->task.memory.budget) +
           row_list_bytes(&self->answer.list) + row_list_bytes(&self->kept_rows) + session_footprint(self->session);
}

/* ---- Opening and closing ---- */

static bytes *open_client(void *reader, session *session) {
    static _Atomic uint64_t clients;
    resp_client *self = reader;
    self->session = session;
    self->writer.out = &session->output;
    self->id = ++clients;
    self->task.memory.budget = SIZE_MAX;
    session->sink.state = self;
    return &self->input;
}

static void destroy(void *reader) {
    resp_client *self = reader;
    release_buffers(self);
    transaction_end(&self->transaction);
    bytes_release(&self->name);
}

static void write_refusal(bytes *out, const error *error) {
    struct error refusal;
    set_error(&refusal, CODE(LIMIT), "max number of clients reached: %.400s", error->message);
    resp_error(&(resp_writer){out}, &refusal);
}

const protocol resp_protocol = {
    .name = "the Redis protocol",
    .format = &resp_format,
    .reader_size = sizeof(resp_client),
    .open = open_client,
    .destroy = destroy,
    .run = run,
    .run_off_loop = run_off_loop,
    .wants_input = wants_input,
    .is_idle = is_idle,
    .tick = tick,
    .footprint = footprint,
    .write_refusal = write_refusal,
};
