#include "cluster/router.h"

#include "cluster/declare.h"
#include "cluster/definitions.h"
#include "cluster/split.h"
#include "cluster/trial.h"

enum { GROUP_BYTES = 4 << 20, GROUP_JOBS = 4096 };

typedef struct route {
    node *node;
    arena arena;
    znear_field needed[ZNEAR_MAX_FIELDS]; /* by the write last checked */
    size_t needed_count;
    plan plans[GROUP_JOBS];
    size_t count;
} route;

/* Every wait inside has an end of its own, and a write is not dropped halfway for its client's sake. */
static patience router_patience(const route *self) {
    static const atomic_bool never;
    return (patience){steady_us() + self->node->options.limits.request_us, &never};
}

static bool decode(route *self, plan *plan, error *error) {
    return mutation_decode(plan->job->mutation, plan->job->size, &self->arena, &plan->write) || FAIL_MEMORY(error);
}

static bool vet(route *self, const lease *lease, const mutation *write, error *error) {
    if (!entry_check_type(lease->entry, ENTRY_INDEX, error)) return false;
    znear_info info;
    znear_describe(lease->view, &info);
    znear_batch batch = {write->changes, write->change_count};
    return points_suit_index(&info.config, write->dimension, write->geo, error) &&
           check_status(znear_precheck(lease->view, &batch, self->needed, &self->needed_count), error);
}

static bool check(route *self, plan *plan, error *error) {
    ledger *ledger = &self->node->replica.ledger;
    lease lease = {0};
    pthread_mutex_lock(&ledger->defining);
    plan->version = ledger->mark.version;
    bool good = catalog_lease(ledger->catalog, plan->write.index, LEASE_LONG, &lease, error);
    pthread_mutex_unlock(&ledger->defining);
    if (good) plan->born = lease.entry->born;
    mutation kept = plan->write;
    if (good && plan->left_out != NULL)
        good = split_part(&plan->write, plan->left_out, 0, &self->arena, &kept) || FAIL_MEMORY(error);
    good = good && vet(self, &lease, &kept, error);
    lease_end(&lease);
    return good;
}

static bool needs_declaring(const route *self, const plan *plan) {
    return self->needed_count > 0 || write_lacks_ids(&plan->write);
}

static bool aim(route *self, plan *plan, error *error) {
    uint8_t *homes = split_find_homes(&plan->write, self->node->options.shards, &self->arena, &plan->pending);
    for (size_t row = 0; homes != NULL && plan->left_out != NULL && row < plan->job->rows; row++)
        if (plan->left_out[row]) homes[row] = MAX_SHARDS; /* None has that number. */
    plan->homes = homes;
    return homes != NULL || FAIL_MEMORY(error);
}

/* ---- Jobs that go alone ---- */

/* The name may be a polytope's, which only shard 0 knows. An empty read gets that refusal from it. */
static void explain_absence(node *node, znear_text name, patience patience, error *error) {
    Znear__Request request = ZNEAR__REQUEST__INIT;
    Znear__Get nothing = ZNEAR__GET__INIT;
    request.index = binary_of_text(name);
    request.op_case = ZNEAR__REQUEST__OP_GET;
    request.get = &nothing;
    errand *errands = errands_new(node);
    struct error said;
    if (errands == NULL) return;
    errand_request(errands, &request, 0);
    if (!errands_run(node, errands, only_shard(0), patience, &said) && said.code == CODE(INVALID)) *error = said;
    errands_free(node, errands);
}

static bool prepare_write(route *self, plan *plan, patience patience, error *error) {
    if (!decode(self, plan, error) || !definitions_settle(self->node, false, patience, error)) return false;
    if (!check(self, plan, error)) {
        if (error->code == CODE(NOT_FOUND)) explain_absence(self->node, plan->write.index, patience, error);
        return false;
    }
    uint64_t born = plan->born;
    if (self->needed_count > 0 && write_may_skip_values(&plan->write) &&
        !(plan_try(self->node, plan, &self->arena, patience, error) && check(self, plan, error)))
        return false;
    if (needs_declaring(self, plan) &&
        !declare_for(self->node, plan, self->needed, self->needed_count, &self->arena, patience, error))
        return false;
    if (self->needed_count > 0 && !(definitions_settle(self->node, false, patience, error) && check(self, plan, error)))
        return false;
    if (plan->born != born) return FAIL(error, NOT_FOUND, "the index was dropped during the write");
    return aim(self, plan, error);
}

static void write_alone(route *self, job *job) {
    plan plan = {job};
    error error;
    patience patience = router_patience(self);
    job->refused = false;
    if (prepare_write(self, &plan, patience, &error))
        plans_carry_out(self->node, &plan, 1, patience);
    else
        job_refuse(job, &error);
}

static void define_alone(route *self, job *job) {
    plan plan = {job, .pending = only_shard(0)};
    error cause, unfinished;
    patience patience = router_patience(self);
    if (!definitions_settle(self->node, false, patience, &cause)) return job_refuse(job, &cause);
    plans_carry_out(self->node, &plan, 1, patience);
    if (plan.applied == 0) return;
    bool settled;
    while (!(settled = definitions_settle(self->node, false, patience, &cause)) && cause.not_ready &&
           replica_is_ready(&self->node->replica, false, &unfinished) && patience_lasts(patience, &unfinished))
        pause_briefly();
    if (settled) return;
    set_error(&unfinished, CODE(OUTCOME_UNKNOWN),
              "the change is logged, and will reach the other shards once they can be reached: %.400s", cause.message);
    job_refuse(job, &unfinished);
}

/* ---- Jobs that go together ---- */

static void flush(route *self) {
    plans_carry_out(self->node, self->plans, self->count, router_patience(self));
    /* This node may not have heard yet that the index was dropped and made again. */
    for (const plan *plan = self->plans; plan != self->plans + self->count; plan++)
        if (plan->met_drop && (plan->applied | plan->unknown) == 0) write_alone(self, plan->job);
    self->count = 0;
}

static bool join_group(route *self, job *job) {
    plan plan = {job, .pending = only_shard(0)};
    error unused;
    bool joins = self->node->options.shards == 1 ||
                 (job->type == MUTATION_WRITE && decode(self, &plan, &unused) && check(self, &plan, &unused) &&
                  !needs_declaring(self, &plan) && aim(self, &plan, &unused));
    /* Within one version, all the writes to an index meet a drop or none does, so trying again keeps their order. */
    if (joins && self->count > 0 && self->plans[0].version != plan.version) flush(self);
    if (joins) self->plans[self->count++] = plan;
    return joins;
}

static void route_jobs(route *self, job_list jobs) {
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

static bool take_jobs(router *router, job_list *jobs) {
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

static void *run(void *context) {
    route *self = context;
    for (job_list jobs = {0}; take_jobs(&self->node->router, &jobs); jobs = (job_list){0}) route_jobs(self, jobs);
    arena_release(&self->arena);
    free(self);
    return NULL;
}

void router_submit(router *router, job_list jobs) {
    pthread_mutex_lock(&router->lock);
    job_list_join(&router->inbox, jobs.first, jobs.last);
    pthread_mutex_unlock(&router->lock);
    pthread_cond_signal(&router->submitted);
}

bool router_start(router *router, node *node, error *error) {
    route *state = calloc(1, sizeof *state);
    if (state == NULL) return FAIL_MEMORY(error);
    state->node = node;
    return thread_start(&router->thread, run, state, error) || (free(state), false);
}

void router_stop(router *router) {
    pthread_mutex_lock(&router->lock);
    router->closing = true;
    pthread_mutex_unlock(&router->lock);
    pthread_cond_signal(&router->submitted);
    thread_join(&router->thread);
}
