/* The public calls of a watcher, all made by its reader. */
#include <time.h>

#include "index/watch/first_answer.h"
#include "index/watch/queue.h"
#include "index/watch/watched_zones.h"

znear_status znear_watcher_new(const znear_watcher_config *config, znear_watcher **out) {
    enum { DEFAULT_BACKLOG = 256 << 20 };

    hash_start();
    znear_watcher_config given = config != NULL ? *config : (znear_watcher_config){0};
    znear_watcher *self = *out = znear_malloc(sizeof *self);
    if (self == NULL) return FAIL_MEMORY();
    *self = (znear_watcher){.holders = 1,
                            .max_backlog = given.max_backlog != 0 ? given.max_backlog : DEFAULT_BACKLOG,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .has_ready = PTHREAD_COND_INITIALIZER,
                            .notify = given.notify,
                            .context = given.context};
    TAILQ_INIT(&self->ready);
    return ZNEAR_OK;
}

/* ---- Its watches ---- */

static watch *find_watch(const znear_watcher *self, uint64_t id) {
    chain_link *link = hash_chains_first(&self->by_id, hash_number(id));
    while (link != NULL && OWNER_OF(link, watch, by_id)->id != id) link = hash_chains_next(link);
    return link != NULL ? OWNER_OF(link, watch, by_id) : NULL;
}

static void drop_current(znear_watcher *self) {
    part_free(self->current);
    self->current = NULL;
    self->reading = NULL;
}

static void drop_first_answer(watch *watch) {
    watch->watcher->watch_bytes -= first_answer_bytes(watch->first_answer);
    first_answer_free(watch->first_answer);
    watch->first_answer = NULL;
}

static void forget_watch(znear_watcher *self, watch *watch) {
    if (self->reading == watch) drop_current(self);
    queue_close(watch);
    drop_first_answer(watch);
    hash_chains_remove(&self->by_id, &watch->by_id);
}

static void close_watch(znear_watcher *self, watch *watch) {
    forget_watch(self, watch);
    self->watch_bytes -= watch->bytes;
    watch_set_close(watch);
    watch_release(watch);
}

/* Lets go of the sets of freed indexes as well. There is room for one more. */
static void note_set(znear_watcher *self, watch_set *noted) {
    watch_set **sets = self->sets.data;
    size_t kept = 0;
    for (size_t i = 0; i < self->set_count; i++)
        if (sets[i] == noted) return;
    for (size_t i = 0; i < self->set_count; i++) {
        if (sets[i]->index != NULL)
            sets[kept++] = sets[i];
        else
            watch_set_release(sets[i]);
    }
    sets[kept] = watch_set_retain(noted);
    self->set_count = kept + 1;
}

static znear_status add_locked(znear_watcher *self, uint64_t id, znear_index *index, const znear_watch_query *query) {
    watch *made;
    watch_set *set;
    TRY(watch_new(&index->live, query, &made));
    made->id = id;
    made->watcher = self;
    self->holders++;
    znear_status status = watch_set_open(index, &set);
    if (status == ZNEAR_OK) status = hash_chains_add(&self->by_id, &made->by_id, hash_number(id));
    if (status == ZNEAR_OK) {
        status = watch_set_add(set, made, query);
        self->watch_bytes += first_answer_bytes(made->first_answer);
        if (status != ZNEAR_OK) forget_watch(self, made);
    }
    if (status != ZNEAR_OK) {
        watch_release(made);
        return status;
    }
    self->watch_bytes += made->bytes;
    if (made->zones != NULL) note_set(self, made->zones->source);
    note_set(self, set);
    queue_give_turn(made);
    return ZNEAR_OK;
}

/* It is asked before any lock is taken, so that an index of points is only ever locked before a zone set. */
static bool is_zone_set(znear_index *index) {
    znear_info info;
    znear_describe(znear_live(index), &info);
    return info.config.zones;
}

znear_status znear_watcher_add(znear_watcher *self, uint64_t id, znear_index *index, const znear_watch_query *query) {
    if (find_watch(self, id) != NULL) return FAIL(ZNEAR_EINVAL, "another watch has this id");
    if (query->zones != NULL && !is_zone_set(query->zones))
        return FAIL(ZNEAR_EINVAL, "`zones` is an index of points, and not a zone set");
    TRY(buffer_reserve(&self->sets, self->set_count + 2, sizeof(watch_set *)));
    pthread_rwlock_wrlock(&index->lock);
    znear_status status = add_locked(self, id, index, query);
    pthread_rwlock_unlock(&index->lock);
    return status;
}

static znear_status move_locked(watch *moved, znear_index *index, const double *centre) {
    watch_set *set;
    if (centre != NULL) TRY(space_check_point(view_space(&index->live), centre));
    TRY(watch_set_open(index, &set));
    if (!moved->ended) watch_set_move(moved, centre);
    return ZNEAR_OK;
}

znear_status znear_watcher_move(znear_watcher *self, uint64_t id, znear_index *index, const double *centre) {
    watch *found = find_watch(self, id);
    if (found == NULL || found->set->index != index) return ZNEAR_OK;
    if (!found->origin_given) return FAIL(ZNEAR_EINVAL, "only a watch with ZNEAR_ORIGIN_GIVEN can be moved");
    pthread_rwlock_wrlock(&index->lock);
    znear_status status = move_locked(found, index, centre);
    pthread_rwlock_unlock(&index->lock);
    return status;
}

bool znear_watcher_remove(znear_watcher *self, uint64_t id) {
    watch *found = find_watch(self, id);
    if (found != NULL) close_watch(self, found);
    return found != NULL;
}

bool znear_watcher_has(const znear_watcher *self, uint64_t id) {
    return find_watch(self, id) != NULL;
}

void znear_watcher_each(znear_watcher *self, void (*visit)(void *context, uint64_t id), void *context) {
    for (size_t i = 0; i < self->by_id.bucket_count; i++) {
        for (chain_link *link = LIST_FIRST(&self->by_id.buckets[i]), *next; link != NULL; link = next) {
            next = LIST_NEXT(link, in_bucket);
            visit(context, OWNER_OF(link, watch, by_id)->id);
        }
    }
}

static void remove_visited(void *self, uint64_t id) {
    znear_watcher_remove(self, id);
}

void znear_watcher_free(znear_watcher *self) {
    if (self == NULL) return;
    znear_watcher_each(self, remove_visited, self);
    for (size_t i = 0; i < self->set_count; i++) watch_set_release(((watch_set **)self->sets.data)[i]);
    znear_free(self->sets.data);
    znear_free(self->by_id.buckets);
    znear_free(self->decoded.data);
    watcher_release(self);
}

znear_watcher_info znear_watcher_describe(const znear_watcher *self) {
    size_t backlog = self->backlog + (self->current != NULL ? self->current->events.size : 0);
    size_t own = sizeof *self + self->by_id.bucket_count * sizeof(chain) + self->decoded.capacity;
    return (znear_watcher_info){self->by_id.count, own + self->watch_bytes + backlog, backlog};
}

/* A watch that has a first answer or events is always on the list of those that are ready. */
void znear_watcher_shed(znear_watcher *self, size_t max_backlog, size_t max_pinned) {
    pthread_mutex_lock(&self->lock);
    for (watch *each = TAILQ_FIRST(&self->ready); each != NULL; each = TAILQ_NEXT(each, in_ready)) {
        bool pins = each->first_answer != NULL && first_answer_pinned(each->first_answer) > max_pinned;
        if (pins || (self->backlog > max_backlog && !STAILQ_EMPTY(&each->queue)))
            watch_end_locked(each, ZNEAR_ELIMIT, FELL_BEHIND);
        if (each->ended) drop_first_answer(each);
    }
    pthread_mutex_unlock(&self->lock);
}

/* ---- Reading ---- */

static part *next_of_first_answer(watch *watch) {
    part *made = NULL;
    if (first_answer_next(watch->first_answer, watch, &made) != ZNEAR_OK)
        watch_end_for_memory(watch);
    else if (made->synced)
        drop_first_answer(watch);
    else
        queue_give_turn(watch);
    return made;
}

static bool has_more_of_current(const znear_watcher *self) {
    return self->current != NULL && self->position.count < self->current->events.count;
}

/* Sets `reading`, and `current` unless that watch has ended. False if no watch has anything to give. */
static bool take_turn(znear_watcher *self) {
    drop_current(self);
    self->position = (event_position){0};
    while (self->current == NULL && (self->reading = queue_take(self, &self->current)) != NULL) {
        if (self->reading->ended) break;
        if (self->reading->first_answer != NULL) self->current = next_of_first_answer(self->reading);
    }
    return self->reading != NULL;
}

bool znear_watcher_next(znear_watcher *self, znear_events *events) {
    if (!has_more_of_current(self) && !take_turn(self)) return false;
    watch *watch = self->reading;
    const part *current = self->current;
    *events = (znear_events){.watch = watch->id, .dimension = watch->format.dimension, .geo = watch->set->geo};
    if (!watch->ended && events_decode(&current->events, &watch->format, current->fields, &self->position,
                                       &self->decoded, events) == ZNEAR_OK) {
        events->partial = has_more_of_current(self);
        events->synced = current->synced && !events->partial;
        return true;
    }
    watch_end_for_memory(watch); /* It takes the lock, so the ending can be read below. */
    events->ending = FAIL(watch->ending, "%s", watch->reason);
    close_watch(self, watch);
    return true;
}

/* ---- Waiting ---- */

static void advance_sets(const znear_watcher *self) {
    watch_set *const *sets = self->sets.data;
    for (size_t i = 0; i < self->set_count; i++) {
        pthread_mutex_lock(&sets[i]->lifetime);
        if (sets[i]->index != NULL && znear_advance_is_due(sets[i]->index)) znear_advance(sets[i]->index);
        pthread_mutex_unlock(&sets[i]->lifetime);
    }
}

static bool wait_until_ready(znear_watcher *self, double deadline) {
    struct timespec until = {(time_t)deadline, (long)(fmod(deadline, 1) * 1e9)};
    pthread_mutex_lock(&self->lock);
    if (TAILQ_EMPTY(&self->ready)) pthread_cond_clockwait(&self->has_ready, &self->lock, CLOCK_MONOTONIC, &until);
    bool is_ready = !TAILQ_EMPTY(&self->ready);
    pthread_mutex_unlock(&self->lock);
    return is_ready;
}

bool znear_watcher_wait(znear_watcher *self, int timeout_ms) {
    const double period = 0.01;
    double deadline = steady_seconds() + timeout_ms * 1e-3;
    do {
        advance_sets(self);
        if (has_more_of_current(self) || wait_until_ready(self, fmin(deadline, steady_seconds() + period))) return true;
    } while (steady_seconds() < deadline);
    return false;
}
