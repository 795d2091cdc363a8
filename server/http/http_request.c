#include "http/http_request.h"

#include "http/prometheus.h"

enum {
    QUICK_BODY_BYTES = 16 << 10, /* take about half a millisecond to translate */
    HUGE_BODY_BYTES = 256 << 10,
    KEPT_BUFFER_BYTES = 64 << 10,
};

static const service *service_of(const http_request *self) {
    return &self->worker->network->service;
}

/* ---- Memory ---- */

/* As for any connection: false if clients are short of memory, and this one is growing past its share. */
static bool count_memory(http_request *self) {
    return network_count_memory(self->worker->network, &self->footprint,
                                self->body.capacity + self->translated.size + self->text.capacity, 0);
}

static void release_buffers(http_request *self) {
    bytes_release(&self->body);
    self->translated.size = 0;
    arena_release(&self->scratch);
    bytes_release(&self->text);
    arena_release(&self->arena);
    count_memory(self);
}

void http_request_fail(http_request *self, const error *error) {
    json_answer_fail(&self->answer, error, &self->text);
    self->stage = ENDED;
}

static void keep_within_memory(http_request *self) {
    if (count_memory(self) && !self->body.failed && !self->text.failed) return;
    error error;
    bool may_be_written = self->stage >= AWAITING && self->request.route != NULL && route_writes(&self->request);
    set_error(&error, may_be_written ? CODE(OUTCOME_UNKNOWN) : CODE(NO_MEMORY),
              "the server has too little memory for this request and its answer");
    http_request_abandon(self);
    release_buffers(self);
    self->answer.begun = self->sent_any;
    http_request_fail(self, &error);
}

void http_request_receive(http_request *self, const char *data, size_t size) {
    error error;
    if (self->stage == ENDED) return;
    if (self->body.size + size > MAX_FRAME_BYTES) {
        release_buffers(self);
        set_error(&error, CODE(LIMIT), "a body has at most %d bytes", MAX_FRAME_BYTES);
        http_request_fail(self, &error);
    } else {
        bytes_append(&self->body, data, size);
        keep_within_memory(self);
    }
}

/* ---- The steps that may run on another thread ---- */

static void translate_request(http_request *self) {
    const service *service = service_of(self);
    error error;
    self->request.body = (znear_text){(const char *)self->body.data, self->body.size};
    size_t budget = frame_unpack_budget(&(frame){.body_size = self->body.size + self->request.query.size});
    budget = MIN(budget, service->limits.most_client_memory);
    arena_reset(&self->arena, budget);
    arena_reset(&self->scratch, budget);
    if (translate(&self->request, &service->database->catalog, &self->arena, &self->scratch, &self->translated,
                  &error)) {
        self->answer.form = self->translated.form;
        self->stage = SENDING;
    } else {
        arena_reset(&self->arena, 0);
        http_request_fail(self, &error);
    }
    arena_reset(&self->scratch, 0);
}

static void run_step(http_request *self) {
    if (self->stage == TRANSLATING) {
        translate_request(self);
    } else {
        expose_metrics(self->worker->network, self->request.patterns, &self->text);
        self->stage = ENDED;
    }
}

/* The memory that a step takes is counted only afterwards, so huge ones run one at a time. */
static void run_step_offloaded(void *context) {
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    http_request *self = context;
    bool huge = self->stage == TRANSLATING && self->body.size > HUGE_BODY_BYTES;
    if (huge) pthread_mutex_lock(&turn);
    run_step(self);
    if (huge) pthread_mutex_unlock(&turn);
}

static void on_offload_done(void *context) {
    http_request *self = context;
    self->offloaded = false;
    keep_within_memory(self);
    self->wake(self);
}

static void take_step(http_request *self, bool quick) {
    if (quick) {
        run_step(self);
        keep_within_memory(self);
    } else {
        self->offloaded = true;
        self->offload = (offload){.run = run_step_offloaded, .done = on_offload_done, .context = self};
        offload_start(&self->offload, &self->worker->loop);
    }
}

/* ---- The relayed connection ---- */

/* The session goes on while its text waits, so the sink's state is copied now. */
static void on_replied(relay *relay) {
    http_request *self = (http_request *)relay;
    const json_sink_state *state = self->link->session.sink.state;
    self->link_answer = state->answer;
    if (!self->offloaded) self->wake(self);
}

static void on_closed(relay *relay, const error *cause) {
    (void)cause;
    http_request *self = (http_request *)relay;
    self->link = NULL;
    if (!self->offloaded) self->wake(self);
}

void http_request_abandon(http_request *self) {
    if (self->link != NULL) connection_close(self->link);
}

static void open_link(http_request *self) {
    self->link = connection_open_relayed(self->worker, &self->relay);
    self->link_credential = self->credential;
    if (self->link != NULL && service_of(self)->tokens->required)
        session_authenticate(&self->link->session, self->credential);
}

static void send_request(http_request *self) {
    static const error no_memory = {CODE(NO_MEMORY), NO_MEMORY_MESSAGE};
    if (self->link != NULL &&
        (self->link->session.closing || memcmp(&self->link_credential, &self->credential, sizeof(credential)) != 0))
        http_request_abandon(self);
    if (self->link == NULL) open_link(self);
    if (self->link == NULL) return http_request_fail(self, &no_memory);
    if (self->body.capacity > KEPT_BUFFER_BYTES && self->answer.form.layout != AS_NOTHING) bytes_release(&self->body);
    session *session = &self->link->session;
    json_sink_state *state = session->sink.state;
    state->answer = self->answer;
    session_submit(session, self->translated.request, self->translated.size, &self->arena);
    self->translated.size = 0;
    self->stage = AWAITING;
    count_memory(self);
    connection_advance(self->link);
}

static bool take_replies(http_request *self) {
    if (self->link == NULL) {
        error error;
        set_error(&error, route_writes(&self->request) ? CODE(OUTCOME_UNKNOWN) : CODE(UNAVAILABLE),
                  "the request was cut off: its client left or stalled, or the server is stopping or full");
        http_request_fail(self, &error);
        return true;
    }
    if (!self->link->writing) return false;
    bytes spent = self->text;
    self->text = self->link->wire;
    self->link->wire = spent;
    self->answer = self->link_answer;
    if (self->answer.ended && !self->answer.failed && self->answer.form.layout == AS_NOTHING) {
        self->text.size = 0;
        self->answer = (json_answer){0};
        self->request.looked_up = true;
        self->stage = TRANSLATING;
    } else if (self->answer.ended) {
        self->stage = ENDED;
    }
    connection_relayed(self->link);
    connection_advance(self->link);
    keep_within_memory(self);
    return true;
}

bool http_request_advance(http_request *self) {
    while (!self->offloaded) {
        if (self->stage == ENDED || self->text.size > 0) return self->sent_any = true;
        switch (self->stage) {
        case TRANSLATING: take_step(self, self->body.size <= QUICK_BODY_BYTES); break;
        case SENDING: send_request(self); break;
        case SCRAPING: take_step(self, false); break;
        default:
            if (!take_replies(self)) return false;
        }
    }
    return false;
}

/* ---- Between requests ---- */

void http_request_init(http_request *self, worker *worker, void (*wake)(http_request *http_request)) {
    relay relay = {&decoded_requests, &json_format, sizeof(json_sink_state), .replied = on_replied,
                   .closed = on_closed};
    *self = (http_request){.relay = relay, .worker = worker, .wake = wake};
}

void http_request_finish(http_request *self) {
    if (self->stage != ENDED || self->answer.failed) http_request_abandon(self); /* It may have more to say. */
    self->stage = IDLE;
    self->answer = (json_answer){0};
    self->request = (api_request){0};
    self->sent_any = false;
    self->body.size = self->text.size = 0;
    if (self->footprint > KEPT_BUFFER_BYTES || self->text.failed) release_buffers(self);
}

void http_request_trim(http_request *self) {
    if (self->stage != IDLE) return;
    if (self->link != NULL && self->link->session.closing) http_request_abandon(self);
    release_buffers(self);
}

void http_request_destroy(http_request *self) {
    http_request_abandon(self);
    release_buffers(self);
    grant_release(self->grant);
}
