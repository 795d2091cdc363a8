#include "cluster/write/intake.h"

enum { GROUP_BYTES = 4 << 20, MAX_SLOW_TURNS = ROUTER_THREADS - 2 };

static const int64_t SLOW_AFTER = MILLISECONDS(50), POLL = MILLISECONDS(10);

/* ---- Choosing jobs ---- */

static bool is_late(const job *job, int64_t now) {
    return job->deadline != 0 && now > job->deadline;
}

static bool has_quick_turn(const intake *self, int64_t now) {
    for (const intake_turn *turn = self->turns; turn != self->turns + ROUTER_THREADS; turn++)
        if (turn->started_at != 0 && turn->slow_key == 0 && now - turn->started_at < SLOW_AFTER) return true;
    return false;
}

typedef enum job_pace { JOB_QUICK, JOB_SLOW, JOB_BLOCKED } job_pace;

/* A job stays in the inbox, where it can time out, while a slow write that came before it has its index. */
static job_pace pace_of(const intake *self, const job *job, int64_t now) {
    if (is_late(job, now)) return JOB_QUICK;
    uint32_t key = index_key(job->index);
    size_t slow_turns = 0;
    for (const intake_turn *turn = self->turns; turn != self->turns + ROUTER_THREADS; turn++) {
        if (turn->slow_key == key) return JOB_BLOCKED;
        slow_turns += turn->slow_key != 0;
    }
    int64_t held_since = self->closing ? 0 : apply_queue_held_since(self->queue, job->index);
    if (held_since == 0 && !job->takes_long && !job->searches && job->type != MUTATION_POLYTOPE) return JOB_QUICK;
    bool waits = held_since != 0 && held_since < job->began && job->deadline != 0;
    return waits || slow_turns >= MAX_SLOW_TURNS ? JOB_BLOCKED : JOB_SLOW;
}

/* A queue is `active` while a turn has some of its jobs, `advanced` if that is the turn being filled, and `deferring`
 * once that has passed one over. */
static bool is_next_of_its_queue(const job *job) {
    const job_queue *queue = job->queue;
    return queue == NULL || (!queue->deferring && (!queue->active || queue->advanced));
}

static void clear_marks(job_list jobs) {
    for (const job *each = jobs.first; each != NULL; each = each->next)
        if (each->queue != NULL) each->queue->advanced = each->queue->deferring = false;
}

/* The first job that is taken decides whether the turn has quick jobs, or slow ones of one index. */
static void fill(intake *self, intake_turn *turn) {
    int64_t now = steady_us();
    bool takes_quick = !has_quick_turn(self, now);
    uint32_t slow_key = 0;
    job_list passed = {0};
    for (size_t size = 0, count = 0; size < GROUP_BYTES && count < GROUP_JOBS && self->inbox.first != NULL;) {
        job *next = job_list_pop(&self->inbox);
        job_pace pace = is_next_of_its_queue(next) ? pace_of(self, next, now) : JOB_BLOCKED;
        if (pace == JOB_SLOW && count == 0) slow_key = index_key(next->index);
        bool joins = slow_key != 0 ? pace != JOB_BLOCKED && index_key(next->index) == slow_key
                                   : pace == JOB_QUICK && takes_quick;
        job_list_join(joins ? &turn->jobs : &passed, next, next);
        if (next->queue != NULL && joins) next->queue->active = next->queue->advanced = true;
        if (next->queue != NULL && !joins) next->queue->deferring = true;
        size += joins ? next->size : 0;
        count += joins;
    }
    clear_marks(passed);
    clear_marks(turn->jobs);
    job_list_join(&passed, self->inbox.first, self->inbox.last);
    self->inbox = passed;
    if (turn->jobs.first == NULL) return;
    turn->started_at = now;
    turn->slow_key = slow_key;
}

/* ---- Turns ---- */

/* The jobs are delivered under the lock, since a queue may be freed after that, and its next jobs must come later. */
static void end_turn(intake_turn *turn) {
    for (const job *each = turn->jobs.first; each != NULL; each = each->next)
        if (each->queue != NULL) each->queue->active = false;
    jobs_deliver(turn->jobs);
    *turn = (intake_turn){0};
}

static void await_change(intake *self) {
    if (self->inbox.first == NULL || self->is_watched) {
        pthread_cond_wait(&self->changed, &self->lock);
        return;
    }
    self->is_watched = true;
    cond_wait_until(&self->changed, &self->lock, steady_us() + POLL);
    self->is_watched = false;
}

bool intake_next(intake *self, intake_turn *turn) {
    pthread_mutex_lock(&self->lock);
    end_turn(turn);
    for (fill(self, turn); turn->jobs.first == NULL && !(self->closing && self->inbox.first == NULL); fill(self, turn))
        await_change(self);
    if (self->closing || (self->inbox.first != NULL && !self->is_watched)) pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
    return turn->jobs.first != NULL;
}

/* The thread of a quick turn takes what has come meanwhile. */
void intake_submit(intake *self, job_list jobs) {
    pthread_mutex_lock(&self->lock);
    job_list_join(&self->inbox, jobs.first, jobs.last);
    bool wakes = !self->is_watched || !has_quick_turn(self, steady_us());
    pthread_mutex_unlock(&self->lock);
    if (wakes) pthread_cond_signal(&self->changed);
}

void intake_close(intake *self) {
    pthread_mutex_lock(&self->lock);
    self->closing = true;
    pthread_mutex_unlock(&self->lock);
    pthread_cond_broadcast(&self->changed);
}
