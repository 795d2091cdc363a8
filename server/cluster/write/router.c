#include "cluster/write/router.h"

#include <assert.h>

#include "cluster/write/catalog_sync.h"
#include "cluster/write/partition.h"
#include "cluster/write/schema_alloc.h"

typedef struct router_state {
    node *node;
    intake_turn *turn;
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
        good = FAIL(error, NOT_FOUND, REPLACED_MESSAGE);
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

/* ---- Preparing a write that is sent alone ---- */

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
    fanout_begin_read(fanout, only_shard(0), (rpc_request){0}, &request);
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
    if (write->creation_version != creation_version) return FAIL(error, NOT_FOUND, REPLACED_MESSAGE);
    write->met_drop = self->needed_count > 0;
    if (write->met_drop) return FAIL(error, UNAVAILABLE, ALTERED_MESSAGE);
    return assign_shards(self, write, error);
}

/* ---- Writes that a drop, a rename or an alter got in the way of ---- */

static bool index_is_gone(catalog *catalog, const shard_write *write) {
    pthread_mutex_lock(&catalog->lock);
    bool is_gone = catalog_find_created(catalog, write->creation_version) == NULL;
    pthread_mutex_unlock(&catalog->lock);
    return is_gone;
}

/* If a write goes again to the index that has replaced its own, then so must those after it, to keep their order. */
static void mark_void_writes(router_state *self, shard_write *writes, size_t count) {
    bool synced = false;
    for (shard_write *write = writes; write != writes + count; write++) {
        if (!write->met_drop || write->is_void) continue;
        if (!synced && !catalog_sync(self->node, false, router_deadline(self), &(error){0})) return;
        synced = true;
        if (!index_is_gone(&self->node->database->catalog, write)) continue;
        for (shard_write *later = write; later != writes + count; later++)
            later->is_void |= later->creation_version == write->creation_version;
    }
}

/* It may if it has left no trace, unless it is only for the index that it met. */
static bool may_send_again(const shard_write *write) {
    static const error replaced = {CODE(NOT_FOUND), REPLACED_MESSAGE};
    if (write->job->only_for == 0) return write->is_void || (write->met_drop && (write->applied | write->unknown) == 0);
    if (write->is_void) job_refuse(write->job, &replaced);
    return false;
}

static void forget_outcome(job *job) {
    job->refused = false;
    job->outcome = (znear_outcome){.fates = job->outcome.fates};
    job->unapplied_rows = job->unknown_rows = 0;
}

/* ---- Jobs that are sent alone ---- */

static void write_once(router_state *self, shard_write *write) {
    error error;
    deadline deadline = router_deadline(self);
    if (prepare_write(self, write, deadline, &error)) return shard_writes_run(self->node, write, 1, deadline);
    write->met_drop |= error.code == CODE(NOT_FOUND) && write->creation_version != 0;
    job_refuse(write->job, &error);
}

static void write_alone(router_state *self, job *job) {
    enum { ATTEMPTS = 16 };

    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        shard_write write = {job};
        forget_outcome(job);
        write_once(self, &write);
        mark_void_writes(self, &write, 1);
        if (!may_send_again(&write)) return;
    }
}

static void define_alone(router_state *self, job *job) {
    shard_write write = {job, .pending = only_shard(0)};
    error cause, unfinished;
    deadline deadline = router_deadline(self);
    if (!catalog_sync(self->node, false, deadline, &cause) ||
        (job->type == MUTATION_ALTER && !catalog_sync_before_alter(self->node, deadline, &cause)))
        return job_refuse(job, &cause);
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

/* Whether the write can go in a group, by this node's catalog as it is. */
static bool plan_for_group(router_state *self, job *job, shard_write *write) {
    error unused;
    *write = (shard_write){job, .creation_version = job->only_for, .pending = only_shard(0)};
    return self->node->options.shards == 1 || (job->type == MUTATION_WRITE && decode(self, write, &unused) &&
                                               check_against_catalog(self, write, &unused) &&
                                               !needs_declaring(self, write) && assign_shards(self, write, &unused));
}

/* Sends the group, and leaves in it just the writes that are to be sent again. */
static void send_group(router_state *self) {
    size_t kept = 0;
    shard_writes_run(self->node, self->writes, self->count, router_deadline(self));
    mark_void_writes(self, self->writes, self->count);
    for (size_t i = 0; i < self->count; i++)
        if (may_send_again(&self->writes[i])) self->writes[kept++] = self->writes[i];
    self->count = kept;
}

/* Whether those can be one group again, as a stream of writes that met a replacement can. */
static bool regroup(router_state *self) {
    for (shard_write *write = self->writes; write != self->writes + self->count; write++) {
        forget_outcome(write->job);
        if (!plan_for_group(self, write->job, write) || write->version != self->writes[0].version) return false;
    }
    return true;
}

static void flush(router_state *self) {
    send_group(self);
    if (regroup(self)) send_group(self);
    for (size_t i = 0; i < self->count; i++) write_alone(self, self->writes[i].job);
    self->count = 0;
}

static bool join_group(router_state *self, job *job) {
    shard_write write;
    bool joins = plan_for_group(self, job, &write);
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
        } else if (store_reserve_admits(&self->node->replica.reserve, job) && !join_group(self, job)) {
            flush(self);
            (job->type == MUTATION_WRITE ? write_alone : define_alone)(self, job);
        }
    }
    flush(self);
    arena_reset(&self->arena, 0);
}

static void *run_router(void *context) {
    router_state *self = context;
    while (intake_next(&self->node->router.intake, self->turn)) route_jobs(self, self->turn->jobs);
    arena_release(&self->arena);
    free(self);
    return NULL;
}

void write_router_submit(write_router *router, job_list jobs) {
    intake_submit(&router->intake, jobs);
}

bool write_router_start(write_router *router, node *node, error *error) {
    router->intake.queue = &node->replica.queue;
    for (size_t i = 0; i < ROUTER_THREADS; i++) {
        router_state *state = calloc(1, sizeof *state);
        if (state == NULL) return FAIL_MEMORY(error);
        state->node = node;
        state->turn = &router->intake.turns[i];
        if (thread_start(&router->threads[i], run_router, state, error)) continue;
        free(state);
        return false;
    }
    return true;
}

void write_router_stop(write_router *router) {
    intake_close(&router->intake);
    for (size_t i = 0; i < ROUTER_THREADS; i++) thread_join(&router->threads[i]);
}
