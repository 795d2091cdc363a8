#include "cluster/write/router.h"

#include <assert.h>

#include "cluster/write/catalog_sync.h"
#include "cluster/write/partition.h"
#include "cluster/write/schema_alloc.h"

enum { GROUP_BYTES = 4 << 20, GROUP_JOBS = 4096 };

typedef struct router_state {
    node *node;
    arena arena;
    znear_field needed[ZNEAR_MAX_FIELDS]; /* the new or wider fields that the write last checked needs */
    size_t needed_count;
    shard_write writes[GROUP_JOBS];
    size_t count;
} router_state;

/* Ignores the client's disconnecting, so that a write is not dropped halfway. Every wait under it has its own time
 * limit. */
static deadline router_deadline(const router_state *self) {
    static const atomic_bool never;
    return (deadline){steady_us() + self->node->options.limits.request_us, &never};
}

static bool decode(router_state *self, shard_write *write, error *error) {
    return mutation_decode(write->job->mutation, write->job->size, &self->arena, &write->mutation) ||
           FAIL_MEMORY(error);
}

static bool precheck(router_state *self, const lease *lease, const mutation *write, error *error) {
    if (!entry_check_type(lease->entry, ENTRY_INDEX, error)) return false;
    znear_info info;
    znear_describe(lease->view, &info);
    znear_batch batch = {write->changes, write->change_count};
    return points_suit_index(&info.config, write->dimension, write->geo, error) &&
           check_status(znear_precheck(lease->view, &batch, self->needed, &self->needed_count), error);
}

static bool check_against_catalog(router_state *self, shard_write *write, error *error) {
    shard_state *shard_state = &self->node->replica.shard_state;
    lease lease = {0};
    pthread_mutex_lock(&shard_state->schema_lock);
    write->version = shard_state->progress.version;
    bool good = catalog_lease(shard_state->catalog, write->mutation.index, LEASE_LONG, &lease, error);
    pthread_mutex_unlock(&shard_state->schema_lock);
    if (good) write->creation_version = lease.entry->creation_version;
    if (good && write->job->only_for != 0 && write->job->only_for != write->creation_version)
        good = FAIL(error, NOT_FOUND, "the index was replaced during the write");
    mutation kept = write->mutation;
    if (good && write->left_out != NULL)
        good = partition_extract(&write->mutation, write->left_out, 0, &self->arena, &kept) || FAIL_MEMORY(error);
    good = good && precheck(self, &lease, &kept, error);
    lease_end(&lease);
    return good;
}

static bool needs_declaring(const router_state *self, const shard_write *write) {
    return self->needed_count > 0 || write_lacks_ids(&write->mutation);
}

static bool assign_shards(router_state *self, shard_write *write, error *error) {
    uint8_t *row_shards = partition_rows(&write->mutation, self->node->options.shards, &self->arena, &write->pending);
    for (size_t row = 0; row_shards != NULL && write->left_out != NULL && row < write->job->rows; row++)
        if (write->left_out[row])
            row_shards[row] = MAX_SHARDS; /* No shard has this number, so the row is sent to none. */
    write->row_shards = row_shards;
    return row_shards != NULL || FAIL_MEMORY(error);
}

/* ---- Jobs that are sent alone ---- */

/* Improves a NOT_FOUND error. The name may be a polytope's, which only shard 0 knows, and an empty read there gets the
 * right message. */
static void explain_absence(node *node, znear_text name, deadline deadline, error *error) {
    Znear__Request request = ZNEAR__REQUEST__INIT;
    Znear__Get nothing = ZNEAR__GET__INIT;
    request.index = binary_of_text(name);
    request.op_case = ZNEAR__REQUEST__OP_GET;
    request.get = &nothing;
    shard_call *fanout = fanout_new(node);
    struct error refusal;
    if (fanout == NULL) return;
    shard_call_begin_read(fanout, &request, 0);
    if (!fanout_run(node, fanout, only_shard(0), deadline, &refusal) && refusal.code == CODE(INVALID)) *error = refusal;
    fanout_free(node, fanout);
}

static bool prepare_write(router_state *self, shard_write *write, deadline deadline, error *error) {
    if (!decode(self, write, error) || !catalog_sync(self->node, false, deadline, error)) return false;
    if (!check_against_catalog(self, write, error)) {
        if (error->code == CODE(NOT_FOUND)) explain_absence(self->node, write->mutation.index, deadline, error);
        return false;
    }
    uint64_t creation_version = write->creation_version;
    if (self->needed_count > 0 && write_may_skip_values(&write->mutation) &&
        !(shard_write_try(self->node, write, &self->arena, deadline, error) &&
          check_against_catalog(self, write, error)))
        return false;
    if (needs_declaring(self, write) &&
        !schema_alloc(self->node, write, self->needed, self->needed_count, &self->arena, deadline, error))
        return false;
    if (self->needed_count > 0 &&
        !(catalog_sync(self->node, false, deadline, error) && check_against_catalog(self, write, error)))
        return false;
    if (write->creation_version != creation_version)
        return FAIL(error, NOT_FOUND, "the index was dropped during the write");
    write->met_drop = self->needed_count > 0;
    if (write->met_drop) return FAIL(error, UNAVAILABLE, "the index's fields were altered during the write");
    return assign_shards(self, write, error);
}

static bool index_is_gone(router_state *self, const shard_write *write) {
    catalog *catalog = &self->node->database->catalog;
    if (!catalog_sync(self->node, false, router_deadline(self), &(error){0})) return false;
    pthread_mutex_lock(&catalog->lock);
    bool is_gone = catalog_find_created(catalog, write->creation_version) == NULL;
    pthread_mutex_unlock(&catalog->lock);
    return is_gone;
}

/* Whether a drop, a rename or an alter got in the write's way, and has left no trace of it. It may then be sent again,
 * to whatever has the name now. */
static bool was_overtaken(router_state *self, shard_write *write) {
    if (write->job->only_for != 0) return false;
    if (write->met_drop && !write->is_void) write->is_void = index_is_gone(self, write);
    return write->is_void || (write->met_drop && (write->applied | write->unknown) == 0);
}

static void write_once(router_state *self, shard_write *write) {
    job *job = write->job;
    error error;
    deadline deadline = router_deadline(self);
    job->refused = false;
    job->outcome = (znear_outcome){.fates = job->outcome.fates};
    job->unapplied_rows = job->unknown_rows = 0;
    if (prepare_write(self, write, deadline, &error)) return shard_writes_run(self->node, write, 1, deadline);
    write->met_drop |= error.code == CODE(NOT_FOUND) && write->creation_version != 0;
    job_refuse(job, &error);
}

static void write_alone(router_state *self, job *job) {
    enum { ATTEMPTS = 16 };

    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        shard_write write = {job};
        write_once(self, &write);
        if (!was_overtaken(self, &write)) return;
    }
}

static void define_alone(router_state *self, job *job) {
    shard_write write = {job, .pending = only_shard(0)};
    error cause, unfinished;
    deadline deadline = router_deadline(self);
    if (!catalog_sync(self->node, false, deadline, &cause)) return job_refuse(job, &cause);
    shard_writes_run(self->node, &write, 1, deadline);
    if (write.applied == 0) return;
    bool synced;
    while (!(synced = catalog_sync(self->node, false, deadline, &cause)) && cause.not_ready &&
           replica_is_ready(&self->node->replica, false, &unfinished) && deadline_check(deadline, &unfinished))
        pause_briefly();
    if (synced) return;
    set_error(&unfinished, CODE(OUTCOME_UNKNOWN),
              "the change is logged, and will reach the other shards once they can be reached: %.400s", cause.message);
    job_refuse(job, &unfinished);
}

/* ---- Jobs that are sent as a group ---- */

/* If a write goes to the index that has replaced its own, then so must those after it, to keep their order. */
static void send_again(router_state *self, const shard_write *write) {
    for (shard_write *later = self->writes + self->count - 1; write->is_void && later != write; later--)
        later->is_void |= later->creation_version == write->creation_version;
    write_alone(self, write->job);
}

static void flush(router_state *self) {
    shard_writes_run(self->node, self->writes, self->count, router_deadline(self));
    for (shard_write *write = self->writes; write != self->writes + self->count; write++)
        if (was_overtaken(self, write)) send_again(self, write);
    self->count = 0;
}

static bool join_group(router_state *self, job *job) {
    shard_write write = {job, .creation_version = job->only_for, .pending = only_shard(0)};
    error unused;
    bool joins =
        self->node->options.shards == 1 ||
        (job->type == MUTATION_WRITE && decode(self, &write, &unused) && check_against_catalog(self, &write, &unused) &&
         !needs_declaring(self, &write) && assign_shards(self, &write, &unused));
    /* A group has one catalog version. So either all its writes to an index find it dropped or none does, and retrying
     * keeps their order. */
    if (joins && self->count > 0 && self->writes[0].version != write.version) flush(self);
    assert(self->count < GROUP_JOBS);
    if (joins) self->writes[self->count++] = write;
    return joins;
}

static void route_jobs(router_state *self, job_list jobs) {
    static const error late = {CODE(TIMEOUT), LATE_MESSAGE};
    arena_reset(&self->arena, SIZE_MAX);
    for (job *job = jobs.first; job != NULL; job = job->next) {
        if (job->deadline != 0 && steady_us() > job->deadline) {
            job_refuse(job, &late);
        } else if (!join_group(self, job)) {
            flush(self);
            (job->type == MUTATION_WRITE ? write_alone : define_alone)(self, job);
        }
    }
    flush(self);
    jobs_deliver(jobs);
}

static bool take_jobs(write_router *router, job_list *jobs) {
    pthread_mutex_lock(&router->lock);
    while (router->inbox.first == NULL && !router->closing) pthread_cond_wait(&router->submitted, &router->lock);
    for (size_t size = 0, count = 0; size < GROUP_BYTES && count < GROUP_JOBS && router->inbox.first != NULL; count++) {
        job *next = job_list_pop(&router->inbox);
        job_list_join(jobs, next, next);
        size += next->size;
    }
    pthread_mutex_unlock(&router->lock);
    return jobs->first != NULL;
}

static void *run_router(void *context) {
    router_state *self = context;
    for (job_list jobs = {0}; take_jobs(&self->node->router, &jobs); jobs = (job_list){0}) route_jobs(self, jobs);
    arena_release(&self->arena);
    free(self);
    return NULL;
}

void write_router_submit(write_router *router, job_list jobs) {
    pthread_mutex_lock(&router->lock);
    job_list_join(&router->inbox, jobs.first, jobs.last);
    pthread_mutex_unlock(&router->lock);
    pthread_cond_signal(&router->submitted);
}

bool write_router_start(write_router *router, node *node, error *error) {
    router_state *state = calloc(1, sizeof *state);
    if (state == NULL) return FAIL_MEMORY(error);
    state->node = node;
    if (thread_start(&router->thread, run_router, state, error)) return true;
    free(state);
    return false;
}

void write_router_stop(write_router *router) {
    pthread_mutex_lock(&router->lock);
    router->closing = true;
    pthread_mutex_unlock(&router->lock);
    pthread_cond_signal(&router->submitted);
    thread_join(&router->thread);
}
