#include "index/audit/auditor.h"

#include "base/background_thread.h"
#include "base/random.h"

enum {
    QUERIES_PER_DRAW = 64,
    EARLY_SAMPLES = 8, /* the first of an index, which need not be earned */
    QUEUE_SAMPLES = 16,
    RECENT_QUERIES = 256,
};

static const double share_of_time = 0.02;
static const double overhead_seconds = 1e-4; /* generous for a sample's copy, thread and snapshot */

typedef struct queued_sample {
    audit_sample *sample;
    double paid; /* the seconds taken from the balance for it; 0 if it is an early one */
} queued_sample;

typedef struct outcome {
    double asked, found;
} outcome;

struct auditor {
    /* Every search reads these, so they have a cache line of their own. */
    atomic_int level;
    atomic_int early; /* samples still to take; written under the lock */
    bool starts_in_tidy;

    ALIGNED atomic_size_t holders;
    atomic_bool stopping;
    _Atomic double recall, recall_asked;
    atomic_size_t audited; /* written after the two means, and read before them */

    pthread_mutex_t lock; /* guards this group */
    queued_sample queue[QUEUE_SAMPLES];
    size_t queued;
    double balance; /* seconds earned and not spent; negative after a check that cost more than was paid */
    double cost;    /* of a check lately, in seconds; 0 before the first */
    pthread_t thread;
    bool started; /* and not yet joined */
    bool closed;

    /* The thread owns these. */
    znear_view *snapshot;
    caution caution;
    outcome recent[RECENT_QUERIES]; /* a ring */
    size_t outcomes;                /* ever */
};

znear_status auditor_new(bool starts_in_tidy, auditor **out) {
    auditor *self = allocate_large(sizeof *self);
    if (self == NULL) return FAIL_MEMORY();
    *self = (auditor){
        .early = EARLY_SAMPLES, .starts_in_tidy = starts_in_tidy, .holders = 1, .lock = PTHREAD_MUTEX_INITIALIZER};
    *out = self;
    return ZNEAR_OK;
}

auditor *auditor_retain(auditor *self) {
    if (self != NULL) self->holders++;
    return self;
}

void auditor_release(auditor *self) {
    if (self == NULL || atomic_fetch_sub(&self->holders, 1) != 1) return;
    assert(!self->started);
    for (size_t i = 0; i < self->queued; i++) znear_free(self->queue[i].sample);
    pthread_mutex_destroy(&self->lock);
    znear_free(self);
}

/* ---- The thread ---- */

static void record_outcome(auditor *self, outcome latest) {
    caution_observe(&self->caution, latest.asked, latest.found);
    if (self->level != self->caution.level) self->level = self->caution.level;
    self->recent[self->outcomes % RECENT_QUERIES] = latest;
    self->outcomes++;
    size_t count = MIN(self->outcomes, RECENT_QUERIES);
    outcome sum = {0};
    for (size_t i = 0; i < count; i++) {
        sum.asked += self->recent[i].asked;
        sum.found += self->recent[i].found;
    }
    self->recall = sum.found / (double)count;
    self->recall_asked = sum.asked / (double)count;
    self->audited = count;
}

static bool is_stopping(void *context) {
    const auditor *self = context;
    return self->stopping;
}

/* A check that fails tells nothing: memory ran out, say, or the filter names a field that the snapshot lacks. */
static void check(auditor *self, const audit_sample *sample) {
    double found;
    znear_status status =
        sample_measure(sample, self->snapshot, self->caution.level, (znear_watch){is_stopping, self}, &found);
    if (status == ZNEAR_OK && !isnan(found)) record_outcome(self, (outcome){sample->limits.recall, found});
}

static bool dequeue(auditor *self, queued_sample *next) {
    pthread_mutex_lock(&self->lock);
    bool any = self->queued > 0;
    if (any) {
        *next = self->queue[0];
        self->queued--;
        memmove(self->queue, self->queue + 1, self->queued * sizeof *self->queue);
    }
    pthread_mutex_unlock(&self->lock);
    return any;
}

static void settle_cost(auditor *self, double paid, double seconds) {
    pthread_mutex_lock(&self->lock);
    if (paid > 0) self->balance += paid - seconds;
    self->cost = self->cost > 0 ? self->cost + (seconds - self->cost) / 4 : seconds;
    pthread_mutex_unlock(&self->lock);
}

/* It ends after one queue's worth even if more have come, so that its snapshot is never old. */
static void *check_queue(void *context) {
    auditor *self = context;
    background_thread_lower_priority();
    queued_sample next;
    for (int i = 0; i < QUEUE_SAMPLES && dequeue(self, &next); i++) {
        double began = thread_seconds();
        if (!self->stopping) check(self, next.sample);
        znear_free(next.sample);
        settle_cost(self, next.paid, thread_seconds() - began + overhead_seconds);
    }
    znear_snapshot_release(self->snapshot);
    return NULL;
}

/* ---- Starting and stopping it ---- */

/* The caller holds the lock. */
static bool is_due(auditor *self) {
    if (self->closed) return false;
    if (self->started && pthread_tryjoin_np(self->thread, NULL) == 0) self->started = false;
    return !self->started && self->queued > 0;
}

/* Takes over the snapshot. The caller holds the lock. If no thread starts, the samples wait for the next try. */
static void start(auditor *self, znear_view *snapshot) {
    self->snapshot = snapshot;
    self->stopping = false;
    self->started = background_thread_start(&self->thread, check_queue, self);
    if (!self->started) znear_snapshot_release(snapshot);
}

/* The caller holds index->lock too. A write that is prepared and not committed allows no snapshot. */
static void start_on_index(auditor *self, znear_index *index) {
    znear_view *snapshot;
    if (index->before.store == NULL && snapshot_take_locked(index, &snapshot) == ZNEAR_OK) start(self, snapshot);
}

static void start_on_view(auditor *self, const znear_view *view) {
    if (view->index == NULL) return start(self, znear_snapshot_retain((znear_view *)view));
    if (pthread_rwlock_tryrdlock(&view->index->lock) != 0) return;
    start_on_index(self, view->index);
    pthread_rwlock_unlock(&view->index->lock);
}

void auditor_poll(znear_index *index) {
    auditor *self = index->live.store->auditor;
    if (self == NULL || pthread_mutex_trylock(&self->lock) != 0) return;
    if (is_due(self)) start_on_index(self, index);
    pthread_mutex_unlock(&self->lock);
}

void auditor_interrupt(auditor *self) {
    if (self != NULL) self->stopping = true;
}

void auditor_close(auditor *self) {
    if (self == NULL) return;
    pthread_mutex_lock(&self->lock);
    self->closed = true; /* From here on no other thread looks at `started`. */
    self->stopping = true;
    self->early = 0;
    pthread_mutex_unlock(&self->lock);
    if (self->started) pthread_join(self->thread, NULL);
    self->started = false;
}

/* ---- Sampling ---- */

/* Draws are random, since a count could fall in step with a pattern in the queries. */
static rng *own_rng(void) {
    static _Atomic uint64_t threads;
    static _Thread_local rng own;
    if (UNLIKELY(own.seed == 0)) own.seed = ++threads;
    return &own;
}

int auditor_caution(const auditor *self) {
    return atomic_load_explicit(&self->level, memory_order_relaxed);
}

audit_ticket auditor_draw(const auditor *self, size_t count) {
    if (count == 0) return (audit_ticket){0};
    if (count >= QUERIES_PER_DRAW || atomic_load_explicit(&self->early, memory_order_relaxed) > 0)
        return (audit_ticket){1, thread_seconds()};
    if (rng_below(own_rng(), QUERIES_PER_DRAW) >= count) return (audit_ticket){0};
    return (audit_ticket){QUERIES_PER_DRAW / (double)count, thread_seconds()};
}

static double expected_cost(const auditor *self) {
    return MAX(self->cost, overhead_seconds);
}

static size_t affordable_samples(const auditor *self) {
    if (self->early > 0) return (size_t)self->early;
    return self->balance > 0 ? (size_t)(self->balance / expected_cost(self)) : 0;
}

static void enqueue_samples(auditor *self, const answered_call *call) {
    size_t affordable = affordable_samples(self);
    size_t samples = MIN(affordable, MIN(call->count, QUEUE_SAMPLES - self->queued));
    for (size_t i = 0; i < samples; i++) {
        double paid = self->early > 0 ? 0 : expected_cost(self);
        if (self->early > 0) self->early--; /* Even if it cannot be copied, or every query would be drawn for ever. */
        audit_sample *sample = sample_new(call, rng_sample(own_rng(), i, samples, call->count));
        if (sample == NULL) return;
        self->balance -= paid;
        self->queue[self->queued++] = (queued_sample){sample, paid};
    }
}

void auditor_offer(const answered_call *call, audit_ticket ticket) {
    auditor *self = call->view->store->auditor;
    double earned = (thread_seconds() - ticket.began) * ticket.weight * share_of_time;
    if (pthread_mutex_trylock(&self->lock) != 0) return;
    /* A call spends only what earlier ones earned, or slow queries would be sampled more often than fast ones. */
    if (!self->closed) enqueue_samples(self, call);
    self->balance = MIN(self->balance + earned, QUEUE_SAMPLES * expected_cost(self));
    if (!self->starts_in_tidy && is_due(self)) start_on_view(self, call->view);
    pthread_mutex_unlock(&self->lock);
}

/* ---- Reporting ---- */

void auditor_explain(const auditor *self, znear_method *method) {
    if (self == NULL) return;
    method->audited = self->audited;
    method->recall = method->audited > 0 ? self->recall : 0;
    method->recall_asked = method->audited > 0 ? self->recall_asked : 0;
    int level = auditor_caution(self);
    size_t used = strlen(method->text);
    char *end = method->text + used;
    size_t room = sizeof method->text - used;
    if (level == CAUTION_EXACT)
        snprintf(end, room, "; audits fell short, so searches are exact for now");
    else if (level > 0)
        snprintf(end, room, "; audits fell short, so searches allow 1/%d of the misses for now", 1 << level);
}
