#include "cluster/rpc/link.h"

#include <inttypes.h>

#include "cluster/rpc/wire.h"

enum { WINDOW_BYTES = 256 << 10 };

static const int64_t CHECK_EVERY = MILLISECONDS(250), HEARTBEAT = MILLISECONDS(750), SILENCE = SECONDS(3);

struct node_link {
    link_hub *hub;
    id_entry by_id;
    LIST_ENTRY(node_link) in_hub;
    STAILQ_ENTRY(node_link) in_due;
    TAILQ_ENTRY(node_link) in_held;
    uint64_t peer;
    link_owner owner;
    bool is_caller, is_due, is_held;
    bool owes_word; /* the other end needs a message, even if it has no bytes */
    bool closed;    /* by its owner; the sending thread frees it */
    atomic_bool broken;
    int64_t last_heard, last_sent;

    bytes outbox; /* its last `unsent` bytes are still to be sent */
    atomic_size_t unsent;
    uint64_t sent, taken_by_peer;

    bytes inbox;
    atomic_size_t unread;
    uint64_t taken, taken_reported;
};

static nats_name subject_of(const nats_client *nats, uint64_t node) {
    return cluster_subject(nats, "link.%016" PRIx64, node);
}

/* ---- Under the hub's lock ---- */

static void wake_owner(const node_link *self) {
    if (!self->closed) self->owner.wake(self->owner.context);
}

static void make_due(node_link *self) {
    if (self->is_due) return;
    self->is_due = true;
    STAILQ_INSERT_TAIL(&self->hub->due, self, in_due);
    pthread_cond_signal(&self->hub->has_due);
}

static void owe_word(node_link *self) {
    self->owes_word = true;
    make_due(self);
}

static void set_held(node_link *self, bool held) {
    if (held && !self->is_held) TAILQ_INSERT_TAIL(&self->hub->held, self, in_held);
    if (!held && self->is_held) TAILQ_REMOVE(&self->hub->held, self, in_held);
    self->is_held = held;
}

static void break_link(node_link *self) {
    if (self->broken) return;
    self->broken = true;
    bytes_release(&self->outbox);
    bytes_release(&self->inbox);
    self->unsent = 0;
    self->unread = 0;
    set_held(self, false);
    owe_word(self);
    wake_owner(self);
}

static size_t sendable(const node_link *self) {
    return MIN(self->unsent, WINDOW_BYTES - (self->sent - self->taken_by_peer));
}

static node_link *add_link(link_hub *hub, uint64_t id, uint64_t peer, bool is_caller) {
    node_link *self = znear_malloc(sizeof *self);
    if (self == NULL) return NULL;
    *self = (node_link){hub, {.id = id}, .peer = peer, .is_caller = is_caller, .last_heard = steady_us()};
    if (!id_table_add(&hub->by_id[is_caller], &self->by_id)) {
        znear_free(self);
        return NULL;
    }
    LIST_INSERT_HEAD(&hub->links, self, in_hub);
    return self;
}

static void free_link(node_link *self) {
    id_table_remove(&self->hub->by_id[self->is_caller], &self->by_id);
    LIST_REMOVE(self, in_hub);
    znear_free(self);
}

static void close_locked(node_link *self) {
    self->closed = true;
    break_link(self);
    owe_word(self);
}

/* ---- Receiving ---- */

static node_link *find_or_accept(link_hub *hub, const rpc_segment *head) {
    id_entry *found = id_table_find(&hub->by_id[!head->from_caller], head->link);
    if (found != NULL) return CONTAINER_OF(found, node_link, by_id);
    if (!head->from_caller || head->offset != 0 || head->closed || hub->closing) return NULL;
    node_link *made = add_link(hub, head->link, head->sender, false);
    if (made == NULL) return NULL;
    made->owner = hub->accept(hub->context, made);
    if (made->owner.wake == NULL) close_locked(made);
    return made;
}

static void take_segment(node_link *self, const rpc_segment *head, const bytes *piece) {
    bool follows = head->offset == self->taken + self->inbox.size && self->inbox.size + piece->size <= WINDOW_BYTES &&
                   head->taken >= self->taken_by_peer && head->taken <= self->sent;
    if (follows) bytes_append(&self->inbox, piece->data, piece->size);
    if (!follows || head->closed || self->inbox.failed) return break_link(self);
    self->last_heard = steady_us();
    self->taken_by_peer = head->taken;
    self->unread = self->inbox.size;
    if (sendable(self) > 0) make_due(self);
    if (piece->size > 0) wake_owner(self);
}

static void deliver(link_hub *hub, bytes message) {
    rpc_segment head;
    bytes piece;
    if (!rpc_open(&znear__rpc__segment__descriptor, message, &head.base, &piece)) return;
    memory_priority before = memory_set_priority(MEMORY_REQUEST);
    pthread_mutex_lock(&hub->lock);
    node_link *link = find_or_accept(hub, &head);
    if (link != NULL && !link->broken) take_segment(link, &head, &piece);
    pthread_mutex_unlock(&hub->lock);
    memory_set_priority(before);
}

static void on_message(natsConnection *connection, natsSubscription *unused, natsMsg *message, void *hub) {
    (void)connection;
    (void)unused;
    deliver(hub, rpc_data_of(message));
    natsMsg_Destroy(message);
}

/* ---- Sending ---- */

static void drop_sent(node_link *self, size_t size) {
    self->sent += size;
    self->unsent -= size;
    if (self->unsent == 0) {
        bytes_release(&self->outbox);
        if (!self->is_caller) wake_owner(self);
    } else if (self->unsent < self->outbox.size / 2) {
        bytes_drop_front(&self->outbox, self->outbox.size - self->unsent);
    }
}

static void fill_message(node_link *self, size_t size, bytes *message) {
    const nats_client *nats = self->hub->nats;
    rpc_segment head = {.link = self->by_id.id,
                        .sender = nats->node,
                        .from_caller = self->is_caller,
                        .offset = self->sent,
                        .taken = self->taken,
                        .closed = self->broken};
    rpc_header header = rpc_pack(&znear__rpc__segment__descriptor, &head.base);
    bytes_append(message, &header, sizeof header);
    if (size > 0) {
        bytes_append(message, self->outbox.data + self->outbox.size - self->unsent, size);
        drop_sent(self, size);
    }
    self->taken_reported = self->taken;
    self->last_sent = steady_us();
    self->owes_word = false;
}

/* How many bytes the link's next message may carry. It is held if it has some, and the pacer has no room. */
static size_t reserve_piece(node_link *self) {
    const link_hub *hub = self->hub;
    size_t left = sendable(self);
    if (left == 0 || self->peer == hub->nats->node) return left;
    size_t size = self->is_held ? 0 : pacer_try(hub->pacer, self->peer, left);
    set_held(self, size == 0);
    return size;
}

/* A message that cannot be sent counts as lost, which the other end notices. */
static void send_next(link_hub *hub) {
    node_link *link = STAILQ_FIRST(&hub->due);
    uint64_t peer = link->peer;
    bytes message = {0};
    STAILQ_REMOVE_HEAD(&hub->due, in_due);
    link->is_due = false;
    size_t size = reserve_piece(link);
    if (size == 0 && !link->owes_word) return;
    fill_message(link, size, &message);
    if (link->closed)
        free_link(link);
    else if (sendable(link) > 0)
        make_due(link);
    pthread_mutex_unlock(&hub->lock);
    if (!message.failed && peer == hub->nats->node)
        deliver(hub, message);
    else if (!message.failed)
        nats_publish(hub->nats, subject_of(hub->nats, peer).text, NULL, message.data, message.size);
    if (size > 0 && peer != hub->nats->node) pacer_sent(hub->pacer, peer, size);
    bytes_release(&message);
    pthread_mutex_lock(&hub->lock);
}

void link_hub_resume(void *context) {
    link_hub *hub = context;
    pthread_mutex_lock(&hub->lock);
    for (node_link *first; (first = TAILQ_FIRST(&hub->held)) != NULL;) {
        set_held(first, false);
        make_due(first);
    }
    pthread_mutex_unlock(&hub->lock);
}

static void check_links(link_hub *hub, int64_t now) {
    for (node_link *each = LIST_FIRST(&hub->links); each != NULL; each = LIST_NEXT(each, in_hub)) {
        if (now - each->last_heard > SILENCE) break_link(each);
        if (!each->broken && now - each->last_sent > HEARTBEAT) owe_word(each);
    }
}

static void *send_messages(void *context) {
    link_hub *hub = context;
    pthread_mutex_lock(&hub->lock);
    for (int64_t check_at = 0; !hub->closing || !STAILQ_EMPTY(&hub->due);) {
        int64_t now = steady_us();
        if (now >= check_at) {
            check_links(hub, now);
            check_at = now + CHECK_EVERY;
        }
        if (STAILQ_EMPTY(&hub->due))
            cond_wait_until(&hub->has_due, &hub->lock, check_at);
        else
            send_next(hub);
    }
    pthread_mutex_unlock(&hub->lock);
    return NULL;
}

/* ---- For the owner ---- */

node_link *link_open(link_hub *hub, uint64_t node, link_owner owner) {
    uint64_t id = random_id();
    pthread_mutex_lock(&hub->lock);
    node_link *self = add_link(hub, id, node, true);
    if (self != NULL) self->owner = owner;
    pthread_mutex_unlock(&hub->lock);
    return self;
}

void link_close(node_link *self) {
    if (self == NULL) return;
    link_hub *hub = self->hub;
    pthread_mutex_lock(&hub->lock);
    close_locked(self);
    pthread_mutex_unlock(&hub->lock);
}

void link_send(node_link *self, const bytes *data) {
    if (data->size == 0 && !data->failed) return;
    pthread_mutex_lock(&self->hub->lock);
    if (!self->broken) {
        bytes_append(&self->outbox, data->data, data->size);
        self->unsent += data->size;
        if (data->failed || self->outbox.failed) break_link(self);
        if (sendable(self) > 0) make_due(self);
    }
    pthread_mutex_unlock(&self->hub->lock);
}

bool link_receive(node_link *self, link_input *input) {
    if (input->offset == input->data.size)
        bytes_release(&input->data);
    else if (input->offset > 0)
        bytes_drop_front(&input->data, input->offset);
    input->offset = 0;
    if (self->unread == 0) return false;
    pthread_mutex_lock(&self->hub->lock);
    bytes_append(&input->data, self->inbox.data, self->inbox.size);
    self->taken += self->inbox.size;
    bytes_release(&self->inbox);
    self->unread = 0;
    if (input->data.failed) break_link(self);
    if (self->taken - self->taken_reported >= WINDOW_BYTES / 4) owe_word(self);
    pthread_mutex_unlock(&self->hub->lock);
    return !self->broken;
}

bool link_is_broken(const node_link *self) {
    return self->broken;
}

size_t link_unsent(const node_link *self) {
    return self->unsent;
}

size_t link_unread(const node_link *self) {
    return self->unread;
}

/* ---- Starting and stopping ---- */

bool link_hub_start(link_hub *hub, pacer *pacer, link_acceptor *accept, void *context, error *error) {
    const nats_client *nats = pacer->nats;
    hub->nats = nats;
    hub->pacer = pacer;
    hub->accept = accept;
    hub->context = context;
    pthread_mutex_lock(&hub->lock); /* The pacer is already running. */
    STAILQ_INIT(&hub->due);
    TAILQ_INIT(&hub->held);
    pthread_mutex_unlock(&hub->lock);
    hub->listener = (nats_listener){subject_of(nats, nats->node), on_message, hub};
    nats_listen(nats, &hub->listener);
    return thread_start(&hub->sender, send_messages, hub, error);
}

void link_hub_stop(link_hub *hub) {
    nats_stop_listening(hub->nats, &hub->listener, 1, 0);
    pthread_mutex_lock(&hub->lock);
    hub->closing = true;
    pthread_cond_signal(&hub->has_due);
    pthread_mutex_unlock(&hub->lock);
    thread_join(&hub->sender);
}

void link_hub_destroy(link_hub *hub) {
    for (node_link *each = LIST_FIRST(&hub->links), *next; each != NULL; each = next) {
        next = LIST_NEXT(each, in_hub);
        free_link(each);
    }
    for (size_t i = 0; i < COUNT_OF(hub->by_id); i++) znear_free(hub->by_id[i].buckets);
}
