#include "write/scheduler.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* In rows, with a few more for each job. A group is a few milliseconds of work, and no one queue fills it. */
enum { GROUP_WEIGHT = 8192, QUEUE_WEIGHT = 2048, GROUP_BYTES = 1 << 20, EXPIRY_CHECK_US = 5000 };

static size_t weight_of(const job *job) {
    return job->rows + 4;
}

/* ---- Lists of queues ---- */

static void push_back(queue_list *list, job_queue *queue) {
    queue->next = NULL;
    *(list->last != NULL ? &list->last->next : &list->first) = queue;
    list->last = queue;
}

static job_queue *pop_front(queue_list *list) {
    job_queue *first = list->first;
    if (first == NULL) return NULL;
    list->first = first->next;
    if (list->first == NULL) list->last = NULL;
    return first;
}

static void move_to_front(queue_list *list, queue_list *moved) {
    if (moved->first == NULL) return;
    moved->last->next = list->first;
    list->first = moved->first;
    if (list->last == NULL) list->last = moved->last;
    *moved = (queue_list){0};
}

/* ---- Claims. All of this is under the lock. ---- */

static claim **link_to_claim(scheduler *self, znear_text name) {
    claim **link = &self->buckets[XXH3_64bits(name.bytes, name.size) % CLAIM_BUCKETS];
    while (*link != NULL && compare_names((*link)->name, name) != 0) link = &(*link)->next;
    return link;
}

/* A claim on one of the names that the job uses, or NULL. */
static claim *holder_for(scheduler *self, const job *job) {
    claim *holder = *link_to_claim(self, job->index);
    return holder == NULL && job->new_name.size > 0 ? *link_to_claim(self, job->new_name) : holder;
}

/* NULL if another group has the name, or this one has as many as it can. */
static claim *claim_name(scheduler *self, group *group, znear_text name) {
    claim **link = link_to_claim(self, name);
    if (*link == NULL && group->claim_count < GROUP_INDEXES) {
        *link = &group->claims[group->claim_count++];
        **link = (claim){.name = name, .group = group};
    }
    return *link != NULL && (*link)->group == group ? *link : NULL;
}

/* A rename is alone in its group, and has been found to have no holder, so it gets both its names. */
static bool claim_for(scheduler *self, group *group, job *job) {
    const claim *made = claim_name(self, group, job->index);
    if (made == NULL) return false;
    job->claim = (size_t)(made - group->claims);
    if (job->new_name.size > 0) claim_name(self, group, job->new_name);
    return true;
}

/* Puts a queue that has jobs where it will be found once its next one can run. */
static void line_up(scheduler *self, job_queue *queue) {
    claim *holder = holder_for(self, queue->jobs.first);
    queue->active = true;
    push_back(holder != NULL ? &holder->waiting : &self->ready, queue);
}

/* ---- Threads ---- */

static void *work(void *context);

static bool may_start_group(const scheduler *self) {
    return self->ready.first != NULL && !self->paused && !self->log_turn_taken && self->short_groups < self->cores;
}

/* If no thread can be started, the work waits for one that is busy. */
static int call_thread(scheduler *self) {
    if (self->idle_threads > 0) return pthread_cond_signal(&self->work);
    if (self->thread_count == self->cores + MOST_LONG_WRITES) return 0;
    int errnum = pthread_create(&self->threads[self->thread_count], NULL, work, self);
    self->thread_count += errnum == 0;
    return errnum;
}

static void call_thread_if_needed(scheduler *self) {
    if (may_start_group(self)) call_thread(self);
}

/* ---- Groups ---- */

static void clear_group(group *group, bool on_loop) {
    group->jobs = (job_list){0};
    group->queues = (queue_list){0};
    group->claim_count = 0;
    group->is_long = group->has_log_turn = false;
    group->on_loop = on_loop;
}

static void begin_group(scheduler *self, group *group) {
    group->time = wall_ms();
    TAILQ_INSERT_TAIL(&self->running, group, in_running);
    self->long_groups += group->is_long;
    self->short_groups += !group->is_long && !group->on_loop;
    group->has_log_turn = self->logs && !group->is_long;
    self->log_turn_taken |= group->has_log_turn;
}

typedef struct group_size {
    size_t weight, bytes;
} group_size;

static bool is_full(const group *group, group_size size) {
    return group->is_long || size.weight >= GROUP_WEIGHT || size.bytes >= GROUP_BYTES ||
           group->claim_count == GROUP_INDEXES;
}

static void take_from_queue(scheduler *self, group *group, job_queue *queue, group_size *size) {
    size_t most = size->weight + QUEUE_WEIGHT;
    queue->advanced = false;
    push_back(&group->queues, queue);
    for (job *next = queue->jobs.first; next != NULL; next = queue->jobs.first) {
        bool is_first = group->jobs.first == NULL;
        if (size->weight >= most || is_full(group, *size) || (next->takes_long && !is_first)) break;
        if (!claim_for(self, group, next)) break;
        group->is_long = next->takes_long;
        job_list_pop(&queue->jobs);
        job_list_join(&group->jobs, next, next);
        size->weight += weight_of(next);
        size->bytes += next->size;
    }
}

static bool take_group(scheduler *self, group *group) {
    group_size size = {0};
    clear_group(group, false);
    while (may_start_group(self) && !is_full(group, size)) {
        const job *next = self->ready.first->jobs.first;
        claim *holder = holder_for(self, next);
        if (holder != NULL && (holder->group != group || next->takes_long))
            push_back(&holder->waiting, pop_front(&self->ready));
        else if (next->takes_long && (self->long_groups == MOST_LONG_WRITES || self->pausing))
            push_back(&self->awaiting_thread, pop_front(&self->ready));
        else if (next->takes_long && group->jobs.first != NULL)
            break;
        else
            take_from_queue(self, group, pop_front(&self->ready), &size);
    }
    if (group->jobs.first != NULL) begin_group(self, group);
    return group->jobs.first != NULL;
}

/* Returns the finished jobs, and leaves the deferred ones in the group. */
static job_list end_group(scheduler *self, group *group) {
    job_list finished = {0}, all = job_list_take(&group->jobs);
    for (job *each; (each = job_list_pop(&all)) != NULL;) {
        job_list_join(each->deferred ? &group->jobs : &finished, each, each);
        each->queue->advanced |= !each->deferred;
        each->deferred = each->queue->deferring = false;
    }
    for (claim *each = group->claims; each != group->claims + group->claim_count; each++) {
        *link_to_claim(self, each->name) = each->next;
        move_to_front(&self->ready, &each->waiting);
    }
    TAILQ_REMOVE(&self->running, group, in_running);
    self->long_groups -= group->is_long;
    self->short_groups -= !group->is_long && !group->on_loop;
    self->log_turn_taken &= !group->has_log_turn;
    if (group->is_long) move_to_front(&self->ready, &self->awaiting_thread);
    if (self->paused || self->closing) pthread_cond_broadcast(&self->idle);
    return finished;
}

/* One that got nowhere goes first next time, and so is not held back by the same jobs again. */
static void return_queues(scheduler *self, group *group) {
    queue_list held_back = {0};
    for (job_queue *queue; (queue = pop_front(&group->queues)) != NULL;) {
        job_list again = {0};
        while (group->jobs.first != NULL && group->jobs.first->queue == queue) {
            job *deferred = job_list_pop(&group->jobs);
            job_list_join(&again, deferred, deferred);
        }
        job_list_join(&again, queue->jobs.first, queue->jobs.last);
        queue->jobs = again;
        queue->active = again.first != NULL;
        if (queue->active && queue->advanced) line_up(self, queue);
        if (queue->active && !queue->advanced) push_back(&held_back, queue);
    }
    move_to_front(&self->ready, &held_back);
}

/* ---- Deadlines that pass behind a long write ---- */

static void refuse_late_jobs(scheduler *self, queue_list *waiting, int64_t now) {
    queue_list all = *waiting;
    job_list late = {0};
    error error;
    *waiting = (queue_list){0};
    for (job_queue *queue; (queue = pop_front(&all)) != NULL;) {
        job *next = queue->jobs.first;
        if (job_is_in_time(next, now, &error)) {
            push_back(waiting, queue);
            continue;
        }
        job_refuse(job_list_pop(&queue->jobs), &error);
        job_list_join(&late, next, next);
        queue->active = queue->jobs.first != NULL;
        if (queue->active) push_back(&self->ready, queue);
    }
    jobs_deliver(late);
}

static void check_deadlines(scheduler *self) {
    int64_t now = self->long_groups > 0 ? steady_us() : 0;
    if (now <= self->next_expiry_check) return;
    self->next_expiry_check = now + EXPIRY_CHECK_US;
    refuse_late_jobs(self, &self->awaiting_thread, now);
    for (group *each = TAILQ_FIRST(&self->running); each != NULL; each = TAILQ_NEXT(each, in_running))
        for (size_t i = 0; each->is_long && i < each->claim_count; i++)
            refuse_late_jobs(self, &each->claims[i].waiting, now);
}

/* ---- Working ---- */

static void wait_for_work(scheduler *self) {
    self->idle_threads++;
    if (self->long_groups > 0)
        cond_wait_until(&self->work, &self->lock, steady_us() + EXPIRY_CHECK_US);
    else
        pthread_cond_wait(&self->work, &self->lock);
    self->idle_threads--;
}

static bool is_drained(const scheduler *self) {
    return self->ready.first == NULL && self->awaiting_thread.first == NULL && TAILQ_EMPTY(&self->running);
}

/* Jobs are delivered under the lock, so that no later job of their queue can overtake them. */
static void run_group(scheduler *self, group *group) {
    if (group->is_long || may_start_group(self)) call_thread(self);
    pthread_mutex_unlock(&self->lock);
    self->run(self->context, group);
    pthread_mutex_lock(&self->lock);
    job_list finished = end_group(self, group);
    return_queues(self, group);
    jobs_deliver(finished);
}

static void *work(void *context) {
    scheduler *self = context;
    group group;
    pthread_mutex_lock(&self->lock);
    while (!self->closing || !is_drained(self)) {
        check_deadlines(self);
        if (take_group(self, &group))
            run_group(self, &group);
        else if (!self->closing || !is_drained(self))
            wait_for_work(self);
    }
    pthread_cond_broadcast(&self->work);
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

void scheduler_submit(scheduler *self, job_list jobs) {
    jobs.last->next = NULL;
    pthread_mutex_lock(&self->lock);
    for (job *next; (next = job_list_pop(&jobs)) != NULL;) {
        job_list_join(&next->queue->jobs, next, next);
        if (!next->queue->active) line_up(self, next->queue);
    }
    bool wakes = may_start_group(self) && self->idle_threads > 0;
    if (!wakes) call_thread_if_needed(self);
    pthread_mutex_unlock(&self->lock);
    if (wakes) pthread_cond_signal(&self->work); /* After the unlock, or the thread would wake just to wait. */
}

void scheduler_pass_log_turn(scheduler *self, group *group) {
    if (self->cores == 1) return; /* No other group could start yet. */
    pthread_mutex_lock(&self->lock);
    self->log_turn_taken = group->has_log_turn = false;
    call_thread_if_needed(self);
    pthread_mutex_unlock(&self->lock);
}

/* ---- On the sender's thread ---- */

/* They are so few that the sender's other work does not wait long, and overtake no job that could run. */
static void take_few(scheduler *self, group *group, job_list *jobs) {
    clear_group(group, true);
    if (self->paused || self->ready.first != NULL) return;
    for (size_t weight = 0; jobs->first != NULL;) {
        job *next = jobs->first;
        weight += weight_of(next);
        if (weight > QUEUE_WEIGHT || next->type != MUTATION_WRITE || next->takes_long) break;
        if (!claim_for(self, group, next)) break;
        job_list_pop(jobs);
        job_list_join(&group->jobs, next, next);
    }
    if (group->jobs.first != NULL) begin_group(self, group);
}

job_list scheduler_try_here(scheduler *self, job_list *jobs) {
    group group;
    pthread_mutex_lock(&self->lock);
    take_few(self, &group, jobs);
    pthread_mutex_unlock(&self->lock);
    if (group.jobs.first == NULL) return (job_list){0};
    self->run(self->context, &group);
    pthread_mutex_lock(&self->lock);
    job_list finished = end_group(self, &group);
    call_thread_if_needed(self);
    pthread_mutex_unlock(&self->lock);
    job_list_join(&group.jobs, jobs->first, jobs->last);
    *jobs = group.jobs;
    return finished;
}

/* ---- From outside ---- */

int64_t scheduler_earliest_time(scheduler *self) {
    pthread_mutex_lock(&self->lock);
    int64_t time = TAILQ_EMPTY(&self->running) ? wall_ms() : TAILQ_FIRST(&self->running)->time;
    pthread_mutex_unlock(&self->lock);
    return time;
}

bool scheduler_pause(scheduler *self) {
    pthread_mutex_lock(&self->lock);
    self->pausing = true;
    self->paused = self->long_groups == 0;
    while (self->paused && !TAILQ_EMPTY(&self->running)) pthread_cond_wait(&self->idle, &self->lock);
    bool paused = self->paused;
    pthread_mutex_unlock(&self->lock);
    return paused;
}

void scheduler_resume(scheduler *self) {
    pthread_mutex_lock(&self->lock);
    self->paused = self->pausing = false;
    move_to_front(&self->ready, &self->awaiting_thread);
    call_thread_if_needed(self);
    pthread_mutex_unlock(&self->lock);
}

bool scheduler_start(scheduler *self, error *error) {
    TAILQ_INIT(&self->running);
    self->cores = MIN(self->cores, MOST_SHORT_GROUPS);
    pthread_mutex_lock(&self->lock);
    int errnum = call_thread(self);
    pthread_mutex_unlock(&self->lock);
    return errnum == 0 || FAIL(error, UNAVAILABLE, "cannot start a thread: %s", strerror(errnum));
}

void scheduler_stop(scheduler *self) {
    pthread_mutex_lock(&self->lock);
    self->closing = true;
    while (!is_drained(self)) cond_wait_until(&self->idle, &self->lock, steady_us() + EXPIRY_CHECK_US);
    pthread_cond_broadcast(&self->work);
    pthread_mutex_unlock(&self->lock);
    for (size_t i = 0; i < self->thread_count; i++) pthread_join(self->threads[i], NULL);
}
