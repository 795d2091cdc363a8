#include "cluster/watch/feed.h"

#include "api/ops/watch.h"
#include "api/reply.h"
#include "api/session_watches.h"
#include "cluster/read/router.h"
#include "cluster/watch/basis.h"
#include "cluster/watch/router.h"
#include "frames/frame_sink.h"

typedef struct feed {
    feeds *feeds;
    node_link *link;
    atomic_bool tick_due;
    atomic_bool parked; /* its next order waits for a zone mirror, whose own watch needs these threads */

    /* Under the lock of `feeds`. */
    LIST_ENTRY(feed) in_all;
    STAILQ_ENTRY(feed) in_ready;
    bool woken, running;

    /* For the thread that runs it. */
    session session;
    link_input input;
    int64_t arrived; /* by steady_us(), and no earlier than any order in `input` did */
    rpc_order order; /* the one under way */
    bool flushing;
    size_t counted; /* its share of feeds->bytes */
} feed;

/* ---- Taking turns ---- */

static void wake_locked(feed *self) {
    if (!self->woken && !self->running) {
        STAILQ_INSERT_TAIL(&self->feeds->ready, self, in_ready);
        pthread_cond_signal(&self->feeds->has_ready);
    }
    self->woken = true;
}

static void wake(void *context) {
    feed *self = context;
    pthread_mutex_lock(&self->feeds->lock);
    wake_locked(self);
    pthread_mutex_unlock(&self->feeds->lock);
}

/* ---- Orders ---- */

static bool is_over_memory(const feeds *feeds) {
    return feeds->bytes > service_client_memory(&feeds->service);
}

static bool start_watch(call *call) {
    feed *self = CONTAINER_OF(call->session, feed, session);
    znear_text zones = text_of_binary(call->request->watch->zones);
    if (zones.size == 0) return watch_start(call, (znear_origin)self->order.origin, NULL);
    zone_mirror *mirror = NULL;
    self->parked = true; /* Set first, so that a mirror that catches up meanwhile wakes it. */
    bool good = zone_mirror_hold(self->feeds->node, zones, self->arrived, &mirror, &call->error);
    self->parked = good && mirror == NULL;
    if (mirror == NULL) return good;
    good = watch_start(call, ZNEAR_ORIGIN_STORED, zone_mirror_index(mirror));
    zone_mirror_release(mirror);
    return good;
}

/* The basis may change while the watch starts. Its events are not sent before the second check. */
static bool start_on_basis(call *call) {
    feed *self = CONTAINER_OF(call->session, feed, session);
    watch_basis basis = {self->order.basis, self->order.basis_fields};
    if (!watch_check_basis(call, basis) || !start_watch(call)) return false;
    lease_end(&call->workspace->lease);
    if (self->parked || watch_check_basis(call, basis)) return true;
    self->session.watches->remove(self->session.watches, call->request->id);
    return false;
}

static bool open_watch(call *call) {
    if (is_over_memory(CONTAINER_OF(call->session, feed, session)->feeds))
        return FAIL(&call->error, NO_MEMORY, "the watches that a shard serves use up its --client-memory");
    return watch_with_current_catalog(call, start_on_basis);
}

static bool begin_flush(call *call) {
    CONTAINER_OF(call->session, feed, session)->flushing = true;
    return true;
}

static bool run_order(feed *self, call *call, bytes body) {
    node *node = self->feeds->node;
    frame packed = {body.data, body.size, body.size};
    Znear__Request *request = frame_unpack(&packed, &znear__request__descriptor, &call->workspace->arena);
    if (request == NULL) return refuse_decoding(&call->workspace->arena, &call->error);
    request->id = self->order.watch;
    call->request = request;
    if (self->order.action == ORDER(FLUSH)) return read_locally_with(node, call, begin_flush);
    if (request->op_case != OP(WATCH)) return FAIL(&call->error, UNSUPPORTED, "a node was sent an order with no watch");
    if (self->order.action == ORDER(OPEN)) return read_locally_with(node, call, open_watch);
    return !session_watches_have(&self->session, request->id) || watch_move(call);
}

static void follow_order(feed *self, workspace *workspace, bytes body) {
    session *session = &self->session;
    uint64_t id = self->order.watch;
    if (self->order.action == ORDER(CLOSE)) {
        if (session->watches != NULL) session->watches->remove(session->watches, id);
        return;
    }
    int64_t now = steady_us();
    call call;
    session_new_call(session, workspace, now, &call);
    session_set_budget(session, now, 0, true);
    call.operation = operation_of(OP(WATCH));
    call.arrived = self->arrived;
    bool done = run_order(self, &call, body);
    lease_end(&workspace->lease);
    if (!done && !session_watches_fail(session, id, &call.error))
        reply_error((reply_target){.sink = &session->sink, .id = id}, &call.error);
}

/* Sets self->order, and points *body at its body. False if it has not all come. */
static bool find_order(feed *self, bytes *body) {
    for (;;) {
        bytes rest = link_input_rest(&self->input);
        if (rest.size >= RPC_HEADER_BYTES) {
            bool readable = rpc_open(&znear__rpc__order__descriptor, rest, &self->order.base, body) &&
                            self->order.size <= 2 * (size_t)MAX_FRAME_BYTES;
            self->session.closing |= !readable;
            if (!readable) return false;
            if (body->size >= self->order.size) break;
        }
        if (!link_receive(self->link, &self->input)) return false;
        self->arrived = steady_us();
    }
    body->size = self->order.size;
    return true;
}

static session_need follow_orders(feed *self, workspace *workspace, int64_t until) {
    bytes body;
    while (session_has_room(&self->session) && find_order(self, &body)) {
        self->parked = false;
        follow_order(self, workspace, body);
        if (self->parked) break;
        self->input.offset += RPC_HEADER_BYTES + body.size;
        if (steady_us() > until) return NEEDS_TURN;
    }
    return NEEDS_NOTHING;
}

/* ---- One turn ---- */

static void count_memory(feed *self, size_t bytes) {
    self->feeds->bytes += bytes - self->counted;
    self->counted = bytes;
}

static session_need send_events(feed *self) {
    session *session = &self->session;
    session_need need = session->watches != NULL ? session_watches_run(session, steady_us() + TURN_US) : NEEDS_NOTHING;
    if (!session_has_room(session)) return NEEDS_TURN; /* The link may have room by then. */
    if (self->flushing && need == NEEDS_NOTHING) {
        reply_done((reply_target){.sink = &session->sink});
        self->flushing = false;
    }
    return need;
}

/* False if the feed is over. */
static bool run_feed(feed *self, workspace *workspace) {
    session *session = &self->session;
    if (link_is_broken(self->link) || session->abandoned) return false;
    session->unsent = link_unsent(self->link);
    bool had_room = session_has_room(session); /* If not, the link wakes it. */
    if (atomic_exchange(&self->tick_due, false)) {
        session_watches_shed(session, !had_room && is_over_memory(self->feeds));
        session_watches_check_ready(session);
    }
    if (had_room) {
        session_need orders_need = follow_orders(self, workspace, steady_us() + TURN_US);
        if (send_events(self) == NEEDS_TURN || orders_need == NEEDS_TURN) wake(self);
    }
    link_send(self->link, &session->output);
    bytes_release(&session->output);
    count_memory(self, sizeof *self + session_footprint(session) + self->input.data.capacity + link_unsent(self->link) +
                           link_unread(self->link));
    return !session->closing;
}

/* It is marked as running, so waking it meanwhile does nothing. */
static void free_feed(feed *self) {
    session_destroy(&self->session);
    link_close(self->link);
    bytes_release(&self->input.data);
    count_memory(self, 0);
    pthread_mutex_lock(&self->feeds->lock);
    LIST_REMOVE(self, in_all);
    pthread_mutex_unlock(&self->feeds->lock);
    znear_free(self);
}

static void *run_feeds(void *context) {
    feeds *feeds = context;
    workspace workspace = {0};
    memory_set_priority(MEMORY_REQUEST);
    pthread_mutex_lock(&feeds->lock);
    while (!feeds->closing || !STAILQ_EMPTY(&feeds->ready)) {
        feed *next = STAILQ_FIRST(&feeds->ready);
        if (next == NULL) {
            pthread_cond_wait(&feeds->has_ready, &feeds->lock);
            continue;
        }
        STAILQ_REMOVE_HEAD(&feeds->ready, in_ready);
        next->woken = false;
        next->running = true;
        pthread_mutex_unlock(&feeds->lock);
        bool goes_on = run_feed(next, &workspace);
        if (!goes_on) free_feed(next);
        arena_reset(&workspace.arena, 0);
        pthread_mutex_lock(&feeds->lock);
        if (!goes_on) continue;
        next->running = false;
        if (next->woken) STAILQ_INSERT_TAIL(&feeds->ready, next, in_ready);
    }
    pthread_mutex_unlock(&feeds->lock);
    workspace_release(&workspace);
    return NULL;
}

/* ---- All the feeds ---- */

link_owner feeds_accept(void *context, node_link *link) {
    feeds *feeds = context;
    pthread_mutex_lock(&feeds->lock);
    feed *self = feeds->closing ? NULL : znear_calloc(1, sizeof *self);
    if (self != NULL) {
        self->feeds = feeds;
        self->link = link;
        session_init(&self->session, &feeds->service, &frame_format, steady_us());
        self->session.relays = true;
        self->session.wake = wake;
        self->session.wake_context = self;
        LIST_INSERT_HEAD(&feeds->all, self, in_all);
    }
    pthread_mutex_unlock(&feeds->lock);
    return (link_owner){self != NULL ? wake : NULL, self};
}

void feeds_tick(feeds *feeds) {
    pthread_mutex_lock(&feeds->lock);
    for (feed *each = LIST_FIRST(&feeds->all); each != NULL; each = LIST_NEXT(each, in_all)) {
        each->tick_due = true;
        wake_locked(each);
    }
    pthread_mutex_unlock(&feeds->lock);
}

void feeds_wake_parked(feeds *feeds) {
    pthread_mutex_lock(&feeds->lock);
    for (feed *each = LIST_FIRST(&feeds->all); each != NULL; each = LIST_NEXT(each, in_all))
        if (each->parked) wake_locked(each);
    pthread_mutex_unlock(&feeds->lock);
}

bool feeds_start(feeds *feeds, node *node, error *error) {
    feeds->node = node;
    feeds->service = (service){node->database, &feeds->no_tokens, node->options.limits};
    STAILQ_INIT(&feeds->ready);
    feeds->closing = node->options.shards == 1; /* One shard's watches need no feeds. */
    for (size_t i = 0; i < FEED_THREADS && node->options.shards > 1; i++)
        if (!thread_start(&feeds->threads[i], run_feeds, feeds, error)) return false;
    return true;
}

void feeds_stop(feeds *feeds) {
    pthread_mutex_lock(&feeds->lock);
    feeds->closing = true;
    for (feed *each = LIST_FIRST(&feeds->all); each != NULL; each = LIST_NEXT(each, in_all)) {
        each->session.abandoned = true;
        wake_locked(each);
    }
    pthread_cond_broadcast(&feeds->has_ready);
    pthread_mutex_unlock(&feeds->lock);
    for (size_t i = 0; i < FEED_THREADS; i++) thread_join(&feeds->threads[i]);
}
