#include "index/watch/queue.h"

void watcher_release(znear_watcher *self) {
    if (self == NULL || atomic_fetch_sub(&self->holders, 1) != 1) return;
    pthread_mutex_destroy(&self->lock);
    pthread_cond_destroy(&self->has_ready);
    znear_free(self);
}

static size_t part_bytes(const part *queued) {
    enum { ALLOCATOR_BYTES = 128 };

    return sizeof *queued + ALLOCATOR_BYTES + queued->events.size;
}

/* ---- Under the lock ---- */

static void make_ready(watch *self) {
    znear_watcher *watcher = self->watcher;
    if (self->ready) return;
    bool is_first = TAILQ_EMPTY(&watcher->ready);
    self->ready = true;
    TAILQ_INSERT_TAIL(&watcher->ready, self, in_ready);
    if (!is_first) return;
    pthread_cond_signal(&watcher->has_ready);
    if (watcher->notify != NULL) watcher->notify(watcher->context);
}

static void make_unready(watch *self) {
    if (self->ready) TAILQ_REMOVE(&self->watcher->ready, self, in_ready);
    self->ready = false;
}

static part *pop_part(watch *self) {
    part *first = STAILQ_FIRST(&self->queue);
    if (first == NULL) return NULL;
    STAILQ_REMOVE_HEAD(&self->queue, in_queue);
    self->watcher->backlog -= part_bytes(first);
    return first;
}

static void drop_parts(watch *self) {
    self->ended = true;
    while (!STAILQ_EMPTY(&self->queue)) part_free(pop_part(self));
}

/* Parts are joined only while they stay small, so that one is given in pieces only if it is a single large write. */
static bool join_newest(watch *self, const field_list *fields) {
    enum { JOINED_BYTES = 32 << 10, JOINED_EVENTS = 256 };

    part *newest = self->newest;
    const event_list *staged = &self->staged;
    return !STAILQ_EMPTY(&self->queue) && !newest->synced && newest->fields == fields &&
           newest->events.size + staged->size <= JOINED_BYTES &&
           newest->events.count + staged->count <= JOINED_EVENTS &&
           event_append_encoded(&newest->events, staged->bytes.data, staged->size, staged->count) == ZNEAR_OK;
}

static bool enqueue_staged(watch *self, field_list *fields, bool synced) {
    if (!synced && join_newest(self, fields)) {
        znear_free(self->staged.bytes.data);
    } else {
        part *made = znear_malloc(sizeof *made);
        if (made == NULL) return false;
        *made = (part){.events = self->staged, .fields = field_list_retain(fields), .synced = synced};
        STAILQ_INSERT_TAIL(&self->queue, made, in_queue);
        self->newest = made;
        self->watcher->backlog += part_bytes(made) - made->events.size;
    }
    self->staged = (event_list){0};
    make_ready(self);
    return true;
}

/* ---- For either side ---- */

void watch_end_locked(watch *self, znear_status ending, const char *reason) {
    if (self->ended) return;
    self->ending = ending;
    self->reason = reason;
    drop_parts(self);
    make_ready(self);
}

void watch_end(watch *self, znear_status ending, const char *reason) {
    pthread_mutex_lock(&self->watcher->lock);
    watch_end_locked(self, ending, reason);
    pthread_mutex_unlock(&self->watcher->lock);
}

void watch_end_for_memory(watch *self) {
    watch_end(self, ZNEAR_ENOMEM, "there was no memory for the watch's events");
}

/* ---- For the writer ---- */

void queue_count_staged(watch *self, size_t size_before) {
    znear_watcher *watcher = self->watcher;
    size_t added = self->staged.size - size_before;
    if (atomic_fetch_add(&watcher->backlog, added) + added <= watcher->max_backlog) return;
    watch_end(self, ZNEAR_ELIMIT, FELL_BEHIND);
    queue_drop_staged(self);
}

void queue_drop_staged(watch *self) {
    self->watcher->backlog -= self->staged.size;
    znear_free(self->staged.bytes.data);
    self->staged = (event_list){0};
}

void queue_publish(watch *self, field_list *fields, bool synced) {
    if (self->staged.count == 0 && !synced) return;
    pthread_mutex_lock(&self->watcher->lock);
    bool queued = !self->ended && enqueue_staged(self, fields, synced);
    pthread_mutex_unlock(&self->watcher->lock);
    if (queued) return;
    watch_end_for_memory(self);
    queue_drop_staged(self);
}

/* ---- For the reader ---- */

void queue_give_turn(watch *self) {
    pthread_mutex_lock(&self->watcher->lock);
    make_ready(self);
    pthread_mutex_unlock(&self->watcher->lock);
}

watch *queue_take(znear_watcher *watcher, part **taken) {
    pthread_mutex_lock(&watcher->lock);
    watch *next = TAILQ_FIRST(&watcher->ready);
    *taken = NULL;
    if (next != NULL) {
        make_unready(next);
        if (next->first_answer == NULL) *taken = pop_part(next);
        if (!STAILQ_EMPTY(&next->queue)) {
            next->ready = true;
            TAILQ_INSERT_TAIL(&watcher->ready, next, in_ready);
        }
    }
    pthread_mutex_unlock(&watcher->lock);
    return next;
}

void queue_close(watch *self) {
    pthread_mutex_lock(&self->watcher->lock);
    drop_parts(self);
    make_unready(self);
    pthread_mutex_unlock(&self->watcher->lock);
}
