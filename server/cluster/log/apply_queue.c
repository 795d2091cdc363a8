#include "cluster/log/apply_queue.h"

#include <assert.h>

#include "cluster/log/apply.h"

enum { MAX_DUE_BYTES = 16 << 20, MAX_PREPARING = APPLY_THREADS - 2 };

static const int64_t OVERTAKE_AFTER = MILLISECONDS(20), POLL = MILLISECONDS(10), PROPOSE_EVERY = SECONDS(1);

/* ---- Lists ---- */

static void list_append(task_list *list, task *added) {
    *(list->last != NULL ? &list->last->next : &list->first) = added;
    list->last = added;
    added->next = NULL;
}

static void list_remove(task_list *list, const task *removed) {
    task *before = NULL;
    for (task *each = list->first; each != removed; each = each->next) before = each;
    *(before != NULL ? &before->next : &list->first) = removed->next;
    if (list->last == removed) list->last = before;
}

/* Looks at the tasks before `end`, or with NULL at all. */
static const task *find_overlap(const task_list *list, const task *end, const task_scope *scope) {
    const task *each = list->first;
    while (each != end && !scopes_overlap(&each->scope, scope)) each = each->next;
    return each != end ? each : NULL;
}

static void release_batch(received_batch *batch) {
    if (--batch->holders > 0) return;
    bytes_release(&batch->entries);
    free(batch);
}

static void task_free(task *task) {
    release_batch(task->batch);
    bytes_release(&task->answer);
    free(task->verdict);
    free(task);
}

static bool is_empty(const apply_queue *queue) {
    return queue->due.first == NULL && queue->held.first == NULL;
}

/* ---- What readers wait for ---- */

/* Lists the members of the queue that tell readers about the task, and returns their number. */
static size_t marks_of(apply_queue *queue, const task *task, _Atomic int64_t *marks[3]) {
    size_t count = 0;
    if (task->state == TASK_REJECTED || log_entry_type_of(&task->head) == LOG_ENTRY_TRIAL) return 0;
    if (task->scope.everything) marks[count++] = &queue->everything_due_since;
    for (size_t i = 0; i < COUNT_OF(task->scope.keys); i++)
        if (task->scope.keys[i] != 0) marks[count++] = &queue->due_since[task->scope.keys[i] % READ_BUCKETS];
    if (count > 0 || task->scope.defines) marks[count++] = &queue->anything_due_since;
    return count;
}

static int64_t find_due_since(apply_queue *queue, const _Atomic int64_t *mark) {
    _Atomic int64_t *marks[3];
    for (const task *each = queue->due.first; each != NULL; each = each->next)
        for (size_t i = marks_of(queue, each, marks); i-- > 0;)
            if (marks[i] == mark) return each->due_at;
    return 0;
}

static int64_t or_never(int64_t time) {
    return time != 0 ? time : INT64_MAX;
}

int64_t apply_queue_due_since(const apply_queue *queue, znear_text index) {
    int64_t anything = or_never(queue->anything_due_since);
    if (anything == INT64_MAX || index.size == 0) return anything;
    int64_t own = or_never(queue->due_since[index_key(index) % READ_BUCKETS]);
    int64_t everything = or_never(queue->everything_due_since);
    return MIN(own, everything);
}

/* Another index of the same bucket is not waited for. */
static bool has_finished(apply_queue *queue, znear_text index, int64_t moment) {
    if (moment < apply_queue_due_since(queue, index)) return true;
    if (index.size == 0 || queue->stopped) return false;
    const task *first = find_overlap(&queue->due, NULL, &(task_scope){{index_key(index)}});
    return first == NULL || moment < first->due_at;
}

bool apply_queue_await(apply_queue *queue, znear_text index, int64_t moment, int64_t until) {
    bool finished;
    pthread_mutex_lock(&queue->lock);
    while (!(finished = has_finished(queue, index, moment)) && steady_us() < until)
        cond_wait_until(&queue->progress, &queue->lock, until);
    pthread_mutex_unlock(&queue->lock);
    return finished;
}

bool apply_queue_begin_serving(apply_queue *queue) {
    pthread_mutex_lock(&queue->lock);
    queue->serving = true;
    int64_t now = steady_us();
    uint64_t position = queue->latest_position;
    bool caught_up = false;
    while (!queue->stopped && !*queue->shard_state->closing &&
           !(caught_up = has_finished(queue, (znear_text){0}, now) && lease_table_allows(queue->leases, position, now)))
        cond_wait_until(&queue->progress, &queue->lock, steady_us() + POLL);
    pthread_mutex_unlock(&queue->lock);
    return caught_up;
}

int64_t apply_queue_held_since(apply_queue *queue, znear_text index) {
    if (queue->undecided_count == 0) return 0;
    pthread_mutex_lock(&queue->lock);
    const task *first = find_overlap(&queue->held, NULL, &(task_scope){{index_key(index)}});
    int64_t since = first != NULL ? first->received_at : 0;
    pthread_mutex_unlock(&queue->lock);
    return since;
}

/* ---- Choosing a task ---- */

static bool may_show(const apply_queue *queue, const task *task) {
    return !queue->serving || task->state == TASK_REJECTED ||
           lease_table_allows(queue->leases, task->position, task->due_at);
}

static task *find_due(const apply_queue *queue) {
    for (task *each = queue->due.first; each != NULL; each = each->next) {
        if (each->started_at != 0) {
            if (steady_us() - each->started_at < OVERTAKE_AFTER) return NULL;
        } else if (scopes_overlap(&each->scope, &queue->tidied)) {
            if (steady_us() - queue->tidied_since < OVERTAKE_AFTER) return NULL;
        } else if (find_overlap(&queue->due, each, &each->scope) == NULL) {
            return may_show(queue, each) ? each : NULL;
        }
    }
    return NULL;
}

/* Some threads are kept for the due tasks. */
static task *find_undecided(const apply_queue *queue) {
    if (queue->running >= MAX_PREPARING) return NULL;
    for (task *each = queue->held.first; each != NULL; each = each->next)
        if (each->state == TASK_UNDECIDED && each->started_at == 0 && !scopes_overlap(&each->scope, &queue->tidied) &&
            find_overlap(&queue->held, each, &each->scope) == NULL &&
            find_overlap(&queue->due, NULL, &each->scope) == NULL)
            return each;
    return NULL;
}

/* Wakes a thread if one has work, or if none watches the clock for the tasks that must wait. */
static void unlock_and_wake(apply_queue *queue) {
    pthread_cond_t *woken = queue->first_idle == IDLE_NONE ? &queue->spare : &queue->work;
    bool wakes =
        !is_empty(queue) && (queue->first_idle != IDLE_POLLING || queue->held.first != NULL || find_due(queue) != NULL);
    pthread_mutex_unlock(&queue->lock);
    if (wakes) pthread_cond_signal(woken);
}

/* ---- Adding tasks ---- */

static void place(apply_queue *queue, task *task, uint64_t position) {
    bool has_no_effect = task->state == TASK_REJECTED;
    if (task->state == TASK_UNDECIDED || (!has_no_effect && find_overlap(&queue->held, NULL, &task->scope) != NULL))
        return list_append(&queue->held, task);
    _Atomic int64_t *marks[3];
    task->position = queue->latest_position = position;
    task->due_at = steady_us();
    list_append(&queue->due, task);
    queue->due_bytes += task->entries.size;
    for (size_t i = marks_of(queue, task, marks); i-- > 0;)
        if (*marks[i] == 0) *marks[i] = task->due_at;
}

/* The first verdict on an entry stands. A later one finds no undecided task. */
static void follow_verdict(apply_queue *queue, const task *entry, uint64_t position) {
    verdict verdict;
    if (!verdict_read(entry->entries, &verdict)) return;
    task *judged = queue->held.first;
    while (judged != NULL && (judged->batch->position != verdict.position || judged->first != verdict.number))
        judged = judged->next;
    if (judged == NULL || judged->state != TASK_UNDECIDED) return;
    *judged->verdict = verdict.objection;
    judged->state = verdict.objection.code == 0 ? TASK_ACCEPTED : TASK_REJECTED;
    if (judged->state == TASK_REJECTED && judged->started_at == 0) judged->scope = (task_scope){0};
    queue->undecided_count--;
    task *next = queue->held.first;
    queue->held = (task_list){0};
    for (task *each; (each = next) != NULL; place(queue, each, position)) next = each->next;
    pthread_cond_broadcast(&queue->verdicts);
}

/* Whatever needs memory is done for an entry that the gate has let pass, which it would do again. NULL if memory ran
 * out, or else `rest` starts after the task. */
static task *make_task(apply_queue *queue, bytes *rest, arena *arena) {
    task *made = calloc(1, sizeof *made);
    if (made == NULL) return NULL;
    log_entry_head head;
    bytes after = *rest, payload;
    item_take(&(bytes){rest->data, rest->size}, &head, sizeof head, &payload);
    uint64_t logged_version = shard_state_logged_version(queue->shard_state);
    shard_state_pass_gate(queue->shard_state, &head, payload, &made->answer);
    task_take(&after, arena, made);
    task_follow_version(made, logged_version);
    if (arena->failed || (made->state == TASK_UNDECIDED && (made->verdict = calloc(1, sizeof(error))) == NULL)) {
        free(made);
        return NULL;
    }
    *rest = after;
    return made;
}

static bool has_entry(bytes rest) {
    return item_take(&rest, &(log_entry_head){0}, sizeof(log_entry_head), &(bytes){0});
}

/* Adds the tasks of `rest` until it is empty or memory runs out, and returns which. */
static bool add_tasks(apply_queue *queue, received_batch *batch, bytes *rest, size_t *number) {
    arena arena = {.budget = SIZE_MAX};
    pthread_mutex_lock(&queue->lock);
    for (task *added; has_entry(*rest) && (added = make_task(queue, rest, &arena)) != NULL;) {
        added->batch = batch;
        added->first = *number;
        added->received_at = steady_us();
        batch->holders++;
        *number += added->count;
        queue->undecided_count += added->state == TASK_UNDECIDED;
        if (added->head.type == LOG_ENTRY_VERDICT) follow_verdict(queue, added, batch->position);
        bool is_needed = added->answer.size > 0 ? batch->own_number != 0 : added->head.type != LOG_ENTRY_VERDICT;
        if (is_needed)
            place(queue, added, batch->position);
        else
            task_free(added);
    }
    bool has_memory = !has_entry(*rest);
    if (has_memory) release_batch(batch);
    unlock_and_wake(queue);
    arena_release(&arena);
    return has_memory;
}

bool apply_queue_add(apply_queue *queue, received_batch given, error *error) {
    received_batch *batch;
    while ((batch = malloc(sizeof *batch)) == NULL)
        if (!await_memory(queue->shard_state, error)) {
            bytes_release(&given.entries);
            return false;
        }
    *batch = given;
    batch->holders = 1;
    bytes rest = batch->entries;
    for (size_t number = 0; !add_tasks(queue, batch, &rest, &number);)
        if (!await_memory(queue->shard_state, error)) {
            pthread_mutex_lock(&queue->lock);
            release_batch(batch);
            pthread_mutex_unlock(&queue->lock);
            return false;
        }
    return true;
}

/* Held tasks do not count, since only a later message can release them. */
bool apply_queue_await_room(apply_queue *queue) {
    pthread_mutex_lock(&queue->lock);
    if (queue->due_bytes > MAX_DUE_BYTES) wait_briefly(&queue->progress, &queue->lock);
    bool has_room = queue->due_bytes <= MAX_DUE_BYTES;
    pthread_mutex_unlock(&queue->lock);
    return has_room;
}

bool apply_queue_await_empty(apply_queue *queue, int64_t until) {
    pthread_mutex_lock(&queue->lock);
    while (!is_empty(queue) && steady_us() < until) cond_wait_until(&queue->progress, &queue->lock, until);
    bool empty = is_empty(queue);
    pthread_mutex_unlock(&queue->lock);
    return empty;
}

int64_t apply_queue_earliest_time(apply_queue *queue, int64_t log_time) {
    pthread_mutex_lock(&queue->lock);
    if (queue->held.first != NULL) log_time = MIN(log_time, queue->held.first->batch->time);
    for (const task *each = queue->due.first; each != NULL; each = each->next)
        log_time = MIN(log_time, each->batch->time);
    pthread_mutex_unlock(&queue->lock);
    return log_time;
}

/* ---- Upkeep ---- */

static bool runs_in_scope(const task_list *list, const task_scope *scope) {
    for (const task *each = list->first; each != NULL; each = each->next)
        if (each->started_at != 0 && scopes_overlap(&each->scope, scope)) return true;
    return false;
}

void apply_queue_end_upkeep(void *context) {
    apply_queue *queue = context;
    pthread_mutex_lock(&queue->lock);
    queue->tidied = (task_scope){0};
    unlock_and_wake(queue);
}

bool apply_queue_begin_upkeep(void *context, const entry *entry) {
    apply_queue *queue = context;
    size_t renames = entry->renames;
    name_buffer name = entry_present_name(entry);
    pthread_mutex_lock(&queue->lock);
    queue->tidied = (task_scope){{index_key(name_text(&name))}};
    queue->tidied_since = steady_us();
    int64_t until = queue->tidied_since + OVERTAKE_AFTER;
    bool is_free = !runs_in_scope(&queue->held, &queue->tidied);
    while (is_free && runs_in_scope(&queue->due, &queue->tidied)) {
        is_free = steady_us() < until;
        if (is_free) cond_wait_until(&queue->progress, &queue->lock, until);
    }
    pthread_mutex_unlock(&queue->lock);
    is_free &= entry->renames == renames;
    if (!is_free) apply_queue_end_upkeep(queue);
    return is_free;
}

/* ---- Verdicts ---- */

/* Objects to what has run out of time, and repeats the proposals that the log has not brought back. */
static void propose_verdicts(apply_queue *queue) {
    static const error late = {CODE(TIMEOUT), LATE_MESSAGE};
    int64_t now = steady_us();
    for (task *each = queue->held.first; each != NULL && queue->serving; each = each->next) {
        if (each->state != TASK_UNDECIDED) continue;
        uint64_t limit_ms = each->head.rows;
        if (!each->has_proposal && limit_ms != 0 && (uint64_t)(now - each->received_at) / 1000 >= limit_ms) {
            *each->verdict = late;
            each->has_proposal = true;
        }
        if (!each->has_proposal || (each->proposed_at != 0 && now - each->proposed_at < PROPOSE_EVERY)) continue;
        each->proposed_at = now;
        queue->handlers.propose(queue->handlers.context, each);
    }
}

typedef struct running_task {
    apply_queue *queue;
    task *task;
} running_task;

static bool is_given_up(void *context) {
    const running_task *self = context;
    return self->task->state == TASK_REJECTED || self->queue->stopped;
}

static bool await_verdict(void *context, const error *objection, error *error) {
    apply_queue *queue = ((running_task *)context)->queue;
    task *task = ((running_task *)context)->task;
    pthread_mutex_lock(&queue->lock);
    if (task->state == TASK_UNDECIDED && !task->has_proposal && !queue->stopped) {
        if (objection != NULL) *task->verdict = *objection;
        task->has_proposal = true;
        propose_verdicts(queue);
    }
    while (!queue->stopped && (task->state == TASK_UNDECIDED || !may_show(queue, task)))
        cond_wait_until(&queue->verdicts, &queue->lock, steady_us() + POLL);
    bool accepted = !queue->stopped && task->state == TASK_ACCEPTED;
    if (!accepted) *error = *task->verdict;
    pthread_mutex_unlock(&queue->lock);
    return accepted;
}

/* ---- Running tasks ---- */

static void finish(apply_queue *queue, task *task, bytes results) {
    _Atomic int64_t *marks[3];
    list_remove(&queue->due, task);
    queue->due_bytes -= task->entries.size;
    for (size_t i = marks_of(queue, task, marks); i-- > 0;) *marks[i] = find_due_since(queue, marks[i]);
    if (task->batch->own_number != 0) queue->handlers.deliver(queue->handlers.context, task, results);
    task_free(task);
}

/* The lock is let go of meanwhile. Once the queue has stopped, a task stays in it, so that readers keep waiting. */
static void run(apply_queue *queue, task *task, arena *arena, bytes *results) {
    running_task running = {queue, task};
    verdict_source verdicts = {{is_given_up, &running}, await_verdict};
    error error;
    bool is_undecided = task->state == TASK_UNDECIDED;
    task->started_at = steady_us();
    queue->running++;
    bool leaves_work = queue->held.first != NULL || queue->due.first != queue->due.last;
    if (leaves_work && queue->first_idle != IDLE_POLLING)
        pthread_cond_signal(queue->first_idle == IDLE_NONE ? &queue->spare : &queue->work);
    pthread_mutex_unlock(&queue->lock);
    bool applied = apply_task(queue->shard_state, task, is_undecided ? &verdicts : NULL, arena, results, &error);
    pthread_mutex_lock(&queue->lock);
    queue->running--;
    if (!applied && !queue->stopped) {
        queue->stopped = true;
        queue->handlers.halt(queue->handlers.context, &error);
    }
    if (!queue->stopped) finish(queue, task, *results);
    pthread_cond_broadcast(&queue->progress);
}

/* While there are tasks, and just after the last, the first idle thread watches the clock. */
static void await_work(apply_queue *queue, bool has_just_run) {
    if (queue->first_idle != IDLE_NONE) {
        pthread_cond_wait(&queue->spare, &queue->lock);
        return;
    }
    queue->first_idle = has_just_run || !is_empty(queue) ? IDLE_POLLING : IDLE_ASLEEP;
    if (queue->first_idle == IDLE_POLLING)
        cond_wait_until(&queue->work, &queue->lock, steady_us() + POLL);
    else
        pthread_cond_wait(&queue->work, &queue->lock);
    queue->first_idle = IDLE_NONE;
}

static void *work(void *context) {
    enum { KEPT_BYTES = 64 << 10 };

    apply_queue *queue = context;
    arena arena = {0};
    bytes results = {0};
    pthread_mutex_lock(&queue->lock);
    for (bool has_just_run = false; !*queue->shard_state->closing;) {
        task *next = NULL;
        if (!queue->stopped) {
            propose_verdicts(queue);
            if ((next = find_due(queue)) == NULL) next = find_undecided(queue);
        }
        if (next == NULL) {
            await_work(queue, has_just_run);
            has_just_run = false;
            continue;
        }
        has_just_run = true;
        run(queue, next, &arena, &results);
        arena_reset(&arena, 0);
        if (results.failed || results.capacity > KEPT_BYTES) bytes_release(&results);
    }
    pthread_mutex_unlock(&queue->lock);
    arena_release(&arena);
    bytes_release(&results);
    return NULL;
}

void apply_queue_wake(void *context) {
    apply_queue *queue = context;
    pthread_mutex_lock(&queue->lock);
    unlock_and_wake(queue);
    pthread_cond_broadcast(&queue->verdicts);
}

/* ---- Starting and stopping ---- */

static void list_clear(task_list *list) {
    for (task *each = list->first, *next; each != NULL; each = next) {
        next = each->next;
        task_free(each);
    }
    *list = (task_list){0};
}

void apply_queue_discard(apply_queue *queue) {
    pthread_mutex_lock(&queue->lock);
    queue->stopped = true;
    queue->everything_due_since = queue->anything_due_since = 1;
    while (queue->running > 0) pthread_cond_wait(&queue->progress, &queue->lock);
    list_clear(&queue->held);
    list_clear(&queue->due);
    queue->due_bytes = 0;
    queue->undecided_count = 0;
    queue->generation++;
    pthread_mutex_unlock(&queue->lock);
}

void apply_queue_resume(apply_queue *queue) {
    pthread_mutex_lock(&queue->lock);
    assert(is_empty(queue));
    for (size_t i = 0; i < READ_BUCKETS; i++) queue->due_since[i] = 0;
    queue->everything_due_since = queue->anything_due_since = 0;
    queue->stopped = false;
    pthread_cond_broadcast(&queue->progress);
    pthread_mutex_unlock(&queue->lock);
}

bool apply_queue_start(apply_queue *queue, error *error) {
    for (size_t i = 0; i < APPLY_THREADS; i++)
        if (!thread_start(&queue->threads[i], work, queue, error)) return false;
    return true;
}

void apply_queue_stop(apply_queue *queue) {
    apply_queue_discard(queue);
    pthread_cond_broadcast(&queue->work);
    pthread_cond_broadcast(&queue->spare);
    for (size_t i = 0; i < APPLY_THREADS; i++) thread_join(&queue->threads[i]);
}
