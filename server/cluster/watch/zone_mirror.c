#include "cluster/watch/zone_mirror.h"

#include "api/operations.h"
#include "cluster/read/router.h"
#include "cluster/watch/gateway.h"

/* An unused mirror is kept this long for the next watch, and one that has ended for the feeds that waited for it. */
static const int64_t LINGER = SECONDS(2);

struct zone_mirror {
    node *node;
    znear_index *index;
    uint64_t creation_version; /* of its zone set */
    row_shape shape;
    thread thread;
    char name[MAX_INDEX_NAME_BYTES + 1];

    /* Under the lock of all the mirrors. */
    LIST_ENTRY(zone_mirror) in_all;
    pthread_cond_t changed;
    bool woken;
    size_t holders;
    int64_t used_at;
    int64_t wanted_at;  /* the latest moment that a feed waits for */
    int64_t current_at; /* it has every write acknowledged before this; 0 at first */
    int64_t ended_at;   /* 0 while it can be held */
    error ending;
    bool finished; /* its thread has nothing left to do */

    /* Its thread's. */
    watch_source *gateway;
    workspace workspace;
    int64_t flush_began;  /* 0 between flushes */
    znear_ids asked;      /* of the get under way */
    const uint8_t *kinds; /* of the events that named those */
};

static pthread_mutex_t *lock_of(const zone_mirror *self) {
    return &self->node->mirrors.lock;
}

static void wake_locked(zone_mirror *self) {
    self->woken = true;
    pthread_cond_signal(&self->changed);
}

static void wake(void *context) {
    zone_mirror *self = context;
    pthread_mutex_lock(lock_of(self));
    wake_locked(self);
    pthread_mutex_unlock(lock_of(self));
}

/* ---- Copying zones ---- */

static znear_ids ids_from(znear_ids ids, size_t first) {
    return ids.numbers != NULL ? (znear_ids){ids.numbers + first} : (znear_ids){.texts = ids.texts + first};
}

/* Is given the answer to a get, in place of a reply. An exit deletes the zone whatever the get says, since another
 * node's clock may not yet have seen it expire. If the zone has come back, a later event says so. */
static bool store_zones(reply_target to, const znear_results *found, row_span span, row_shape shape, error *error) {
    (void)shape;
    zone_mirror *self = to.sink->state;
    znear_change *changes = ARENA_ARRAY(&self->workspace.arena, znear_change, span.query_count);
    if (changes == NULL) return FAIL_MEMORY(error);
    for (size_t i = 0, row = 0; i < span.query_count; row += found->counts[i++]) {
        bool exists = found->counts[i] > 0 && self->kinds[i] != ZNEAR_EXIT;
        changes[i] = (znear_change){exists ? ZNEAR_PUT : ZNEAR_DELETE, 1, ids_from(self->asked, i),
                                    .row_regions = exists ? found->regions + row : NULL};
    }
    return check_status(znear_write(self->index, &(znear_batch){changes, span.query_count}, NULL), error);
}

static Znear__Request request_for(const zone_mirror *self, Znear__Request__OpCase op) {
    Znear__Request request = ZNEAR__REQUEST__INIT;
    request.index = binary_of_string(self->name);
    request.op_case = op;
    return request;
}

static bool get_zones(zone_mirror *self, znear_ids ids, size_t count, error *error) {
    static const reply_format storing = {.write_rows = store_zones};
    node *node = self->node;
    Znear__Select select = ZNEAR__SELECT__INIT;
    Znear__Get get = ZNEAR__GET__INIT;
    Znear__Request request = request_for(self, OP(GET));
    select.regions = true;
    get.select = &select;
    request.get = &get;
    arena_reset(&self->workspace.arena, SIZE_MAX);
    if (ids.numbers != NULL) {
        get.ids = (uint64_t *)ids.numbers;
        get.n_ids = count;
    } else {
        get.text_ids = ARENA_ARRAY(&self->workspace.arena, ProtobufCBinaryData, count);
        if (get.text_ids == NULL) return FAIL_MEMORY(error);
        for (; get.n_text_ids < count; get.n_text_ids++)
            get.text_ids[get.n_text_ids] = binary_of_text(ids.texts[get.n_text_ids]);
    }
    self->asked = ids;
    time_budget budget = {.off_loop = true,
                          .threads = 1,
                          .deadline = steady_us() + node->options.limits.request_us,
                          .abandoned = &node->service.closing};
    reply_sink sink = {&storing, .state = self};
    call call = {node->database, &self->workspace, &budget, &request, &sink, operation_of(OP(GET))};
    bool done = read_router_serve(node, &call);
    if (!done) *error = call.error;
    return done;
}

/* Asks for fewer at a time if their polygons are too much for one reply. */
static bool copy_zones(zone_mirror *self, const znear_events *events, error *error) {
    const znear_results *named = &events->rows;
    znear_ids ids = {named->ids, named->text_ids};
    for (size_t done = 0, step = named->count; done < named->count;) {
        step = MIN(step, named->count - done);
        self->kinds = events->kinds + done;
        if (get_zones(self, ids_from(ids, done), step, error))
            done += step;
        else if (error->code == CODE(LIMIT) && step > 1)
            step /= 2;
        else
            return false;
    }
    return true;
}

/* ---- The thread ---- */

static bool watch_zone_set(zone_mirror *self, error *error) {
    znear_watcher_config config = {self->node->options.limits.client_memory / 4, wake, self};
    Znear__Select select = ZNEAR__SELECT__INIT;
    Znear__Watch whole = ZNEAR__WATCH__INIT;
    Znear__Request request = request_for(self, OP(WATCH));
    select.expiry = true; /* A get may have missed a zone just before its life was lengthened. */
    whole.select = &select;
    whole.moves = true;
    request.watch = &whole;
    self->gateway = gateway_new(self->node->database, &config);
    if (self->gateway == NULL) return FAIL_MEMORY(error);
    return gateway_connect(self->gateway, error) &&
           gateway_add(self->gateway, &request, self->shape, 0, watch_basis_of_index(self->creation_version), error);
}

/* All the feeds that are waiting share one flush. */
static void serve_waiting(zone_mirror *self) {
    if (gateway_is_flushing(self->gateway)) return;
    bool has_caught_up = self->flush_began != 0;
    pthread_mutex_lock(lock_of(self));
    if (has_caught_up) self->current_at = self->flush_began;
    self->flush_began = self->wanted_at >= self->current_at ? steady_us() : 0;
    pthread_mutex_unlock(lock_of(self));
    if (has_caught_up) feeds_wake_parked(&self->node->feeds);
    if (self->flush_began != 0) gateway_begin_flush(self->gateway);
}

/* False if the mirror is no longer needed, and has so ended. */
static bool await_work(zone_mirror *self) {
    enum { TIDIED_ROWS = 1024 };

    size_t tidied;
    znear_advance(self->index);
    znear_tidy(self->index, 0, TIDIED_ROWS, &tidied); /* If that fails, the mirror is merely larger. */
    pthread_mutex_lock(lock_of(self));
    if (!self->woken) cond_wait_until(&self->changed, lock_of(self), steady_us() + LINGER / 2);
    self->woken = false;
    bool is_needed = self->holders > 0 || steady_us() - self->used_at < LINGER || znear_is_watched(self->index);
    if (!is_needed) self->ended_at = self->used_at; /* No feed that asks later is given its ending. */
    pthread_mutex_unlock(lock_of(self));
    return is_needed;
}

static void follow_zone_set(zone_mirror *self, error *error) {
    znear_events events;
    while (!self->node->service.closing) {
        serve_waiting(self);
        watch_step step = self->gateway->next(self->gateway, &events, error);
        if (step == STEP_NONE && !await_work(self)) break;
        if (step == STEP_ENDED || (step == STEP_EVENTS && !copy_zones(self, &events, error))) return;
    }
    (void)FAIL_FOR_NOW(error, WATCH_INTERRUPTED);
}

/* Returns once no watch can be starting on it. */
static void refuse_holders(zone_mirror *self, const error *ending) {
    pthread_mutex_lock(lock_of(self));
    self->ending = *ending;
    if (self->ended_at == 0) self->ended_at = steady_us();
    while (self->holders > 0) wait_briefly(&self->changed, lock_of(self));
    pthread_mutex_unlock(lock_of(self));
}

static void *run_mirror(void *context) {
    zone_mirror *self = context;
    error ending;
    memory_set_priority(MEMORY_REQUEST);
    if (watch_zone_set(self, &ending)) follow_zone_set(self, &ending);
    refuse_holders(self, &ending);
    feeds_wake_parked(&self->node->feeds);
    znear_end_watches(self->index, ZNEAR_ESTOPPED, ending.code == CODE(NOT_FOUND) ? WATCH_DROPPED : WATCH_INTERRUPTED);
    znear_index_free(self->index);
    if (self->gateway != NULL) self->gateway->free(self->gateway);
    workspace_release(&self->workspace);
    pthread_mutex_lock(lock_of(self));
    self->finished = true;
    pthread_mutex_unlock(lock_of(self));
    return NULL;
}

/* ---- All the mirrors ---- */

static zone_mirror *start_mirror(node *node, znear_text name, const entry *set, const znear_config *original,
                                 error *error) {
    znear_config config = {original->dimension, original->metric, original->p, .text_ids = original->text_ids,
                           .zones = true};
    zone_mirror *self = znear_calloc(1, sizeof *self);
    if (self == NULL) {
        (void)FAIL_MEMORY(error);
        return NULL;
    }
    self->node = node;
    self->creation_version = set->creation_version;
    self->shape = row_shape_of((size_t)config.dimension, config.metric == ZNEAR_GEO, NULL);
    memcpy(self->name, name.bytes, name.size);
    if (!check_status(znear_index_new(&config, &self->index), error) ||
        !thread_start(&self->thread, run_mirror, self, error)) {
        znear_index_free(self->index);
        znear_free(self);
        return NULL;
    }
    LIST_INSERT_HEAD(&node->mirrors.all, self, in_all);
    return self;
}

/* One that has ended is found only by the feeds that were waiting for it, which so learn why. */
static zone_mirror *find_mirror(const zone_mirrors *mirrors, znear_text name, const entry *set, int64_t moment) {
    for (zone_mirror *each = LIST_FIRST(&mirrors->all); each != NULL; each = LIST_NEXT(each, in_all)) {
        if (each->creation_version != set->creation_version || compare_names(znear_text_of(each->name), name) != 0)
            continue;
        return each->ended_at == 0 || (each->ending.code != 0 && moment < each->ended_at) ? each : NULL;
    }
    return NULL;
}

static bool hold_locked(zone_mirror *self, int64_t moment, zone_mirror **held, error *error) {
    if (self->ended_at != 0) {
        *error = self->ending;
        return false;
    }
    self->used_at = steady_us();
    if (self->current_at > moment) {
        self->holders++;
        *held = self;
    } else if (moment > self->wanted_at) {
        self->wanted_at = moment;
        wake_locked(self);
    }
    return true;
}

static bool hold_mirror_of(node *node, znear_text name, entry *set, int64_t moment, zone_mirror **held, error *error) {
    if (!entry_check_type(set, ENTRY_INDEX, error)) return false;
    znear_config config = set->fixed_config;
    if (!config.zones) return FAIL(error, INVALID, "'%.*s' is not a zone set", TEXT_ARGS(name));
    pthread_mutex_lock(&node->mirrors.lock);
    zone_mirror *found = find_mirror(&node->mirrors, name, set, moment);
    if (found == NULL) found = start_mirror(node, name, set, &config, error);
    bool good = found != NULL && hold_locked(found, moment, held, error);
    pthread_mutex_unlock(&node->mirrors.lock);
    return good;
}

bool zone_mirror_hold(node *node, znear_text name, int64_t moment, zone_mirror **held, error *error) {
    entry *set = catalog_hold(&node->database->catalog, name);
    *held = NULL;
    bool good = set != NULL ? hold_mirror_of(node, name, set, moment, held, error) : refuse_unknown_index(name, error);
    entry_release(set);
    return good;
}

znear_index *zone_mirror_index(const zone_mirror *held) {
    return held->index;
}

void zone_mirror_release(zone_mirror *held) {
    pthread_mutex_lock(lock_of(held));
    held->holders--;
    pthread_mutex_unlock(lock_of(held));
}

/* Returns whether any are left. */
static bool free_finished(zone_mirrors *mirrors, int64_t ended_by) {
    pthread_mutex_lock(&mirrors->lock);
    for (zone_mirror *each = LIST_FIRST(&mirrors->all), *next; each != NULL; each = next) {
        next = LIST_NEXT(each, in_all);
        if (each->node->service.closing) wake_locked(each);
        if (!each->finished || each->ended_at > ended_by) continue;
        LIST_REMOVE(each, in_all);
        thread_join(&each->thread);
        znear_free(each);
    }
    bool any_left = !LIST_EMPTY(&mirrors->all);
    pthread_mutex_unlock(&mirrors->lock);
    return any_left;
}

void zone_mirrors_tick(zone_mirrors *mirrors) {
    free_finished(mirrors, steady_us() - LINGER);
}

void zone_mirrors_stop(zone_mirrors *mirrors) {
    while (free_finished(mirrors, INT64_MAX)) pause_briefly();
}
