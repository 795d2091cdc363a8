#include "cluster/write/cut.h"

#include "cluster/write/gate_calls.h"

enum { FIRST_HOLD_MS = 1000, MAX_FAILURES = 3 };

static const int64_t AWAIT_GROUPS = MILLISECONDS(250);

/* A router's latest group in any shard. */
typedef struct latest_group {
    group_id id;
    shard_set missing; /* its shards that do not have it */
    bool is_over;      /* its router no longer works on it */
} latest_group;

typedef struct cut {
    node *node;
    shard_call *fanout;
    deadline deadline;
    uint32_t hold_ms;
    bytes groups;                     /* latest_groups */
    gate_status statuses[MAX_SHARDS]; /* when the groups were last listed */
    error *error;
} cut;

#define FOR_EACH_GROUP(group, cut)                                                                                     \
    for (latest_group *group = (latest_group *)(cut)->groups.data; /* NOLINT(bugprone-macro-parentheses) */            \
         (cut)->groups.size > 0 && (uint8_t *)(group) != (cut)->groups.data + (cut)->groups.size; (group)++)

static bool call_gates(cut *self, gate_call call, gate_status *statuses) {
    return gates_call(self->node, self->fanout, all_shards(self->node), call, statuses, self->deadline, self->error);
}

/* ---- Unfinished groups ---- */

static void note_group(cut *self, group_id seen, size_t shard) {
    latest_group added = {seen, seen.shards & ~only_shard(shard)};
    FOR_EACH_GROUP(known, self) {
        if (known->id.router != seen.router) continue;
        if (known->id.number < seen.number) *known = added;
        if (known->id.number == seen.number) known->missing &= added.missing;
        return;
    }
    bytes_append(&self->groups, &added, sizeof added);
}

static bool is_unfinished(const latest_group *group) {
    return group->missing != 0 && !group->is_over;
}

static bool has_unfinished(const cut *self) {
    FOR_EACH_GROUP(group, self)
    if (is_unfinished(group)) return true;
    return false;
}

/* Gives the groups that have begun a moment to end. */
static bool hold(cut *self) {
    int64_t start = steady_us();
    do {
        if (!call_gates(self, (gate_call){{GATE_HOLD, self->hold_ms}}, self->statuses)) return false;
        FOR_EACH_SHARD (shard, all_shards(self->node)) {
            const bytes *listed = &self->fanout[shard].body;
            for (size_t i = 0; i < listed->size / sizeof(group_id); i++)
                note_group(self, ((const group_id *)listed->data)[i], shard);
        }
    } while (has_unfinished(self) && steady_us() - start < AWAIT_GROUPS);
    return !self->groups.failed || FAIL_MEMORY(self->error);
}

/* Also false if the router's node is gone, or is silent. */
static bool router_works_on(const cut *self, group_id group) {
    if (group.router == self->node->nats.node) return self->node->service.group_under_way == group.number;
    rpc_request head = {.method = RPC(GROUP_UNDER_WAY)};
    _Alignas(8) rpc_header header = rpc_pack(&znear__rpc__request__descriptor, &head.base);
    bytes request = {(uint8_t *)&header, sizeof header}, response = {0}, body;
    outbound_call outbound;
    rpc_response answer;
    rpc_send(&self->node->rpc, group.router, &request, &outbound, &response);
    bool works = rpc_await(&self->node->rpc, &outbound, self->deadline) == OUTBOUND_ANSWERED &&
                 rpc_open(&znear__rpc__response__descriptor, response, &answer.base, &body) &&
                 body.size == sizeof group.number && memcmp(body.data, &group.number, body.size) == 0;
    bytes_release(&response);
    return works;
}

/* No write is held meanwhile. */
static bool await_routers(cut *self) {
    FOR_EACH_GROUP(group, self)
    while (is_unfinished(group)) {
        group->is_over = !router_works_on(self, group->id);
        if (!deadline_check(self->deadline, self->error)) return false;
        if (!group->is_over) pause_briefly();
    }
    return true;
}

/* ---- Attempts ---- */

static bool seal(cut *self, uint64_t least_version, bool *is_intact) {
    gate_call call = {{GATE_SEAL}, .least_version = least_version};
    gate_status statuses[MAX_SHARDS];
    FOR_EACH_GROUP(group, self) bytes_append(&call.groups, &group->id, sizeof group->id);
    bool sealed = call.groups.failed ? FAIL_MEMORY(self->error) : call_gates(self, call, statuses);
    bytes_release(&call.groups);
    if (!sealed) return false;
    *is_intact = true;
    FOR_EACH_SHARD (shard, all_shards(self->node))
        *is_intact &= statuses[shard].admitted == self->statuses[shard].admitted;
    return true;
}

/* A hold that this does not reach ends by itself. */
static void release(cut *self) {
    gate_status unused[MAX_SHARDS];
    gates_call(self->node, self->fanout, all_shards(self->node), (gate_call){{GATE_RELEASE}}, unused, self->deadline,
               &(error){0});
}

static bool attempt(cut *self, const cut_task *task, bool *is_intact) {
    FOR_EACH_SHARD (shard, all_shards(self->node))
        if (!shard_is_ready(self->node, shard, self->error)) return false;
    int64_t start = steady_us();
    bool good = hold(self);
    if (good && !has_unfinished(self)) {
        good = task->observe(task->context, self->error) && seal(self, task->least_version, is_intact);
        if (good && steady_us() - start > MILLISECONDS(self->hold_ms))
            self->hold_ms = MIN(2 * self->hold_ms, MAX_HOLD_MS);
    }
    if (*is_intact && task->conclude != NULL) good = task->conclude(task->context, self->error);
    release(self);
    return good;
}

static bool repeat_attempts(cut *self, const cut_task *task) {
    for (int failures = 0;;) {
        bool is_intact = false;
        bool good = attempt(self, task, &is_intact);
        if (is_intact) return good;
        if (!good && (!self->error->not_ready || ++failures == MAX_FAILURES)) return false;
        if ((good && !await_routers(self)) || !deadline_check(self->deadline, self->error)) return false;
        /* The writes that were held go first. At random, so that two cuts do not spoil each other in step. */
        usleep((useconds_t)(MILLISECONDS(10) + random_id() % MILLISECONDS(80)));
    }
}

bool cut_run(node *node, const cut_task *task, deadline deadline, error *error) {
    cut self = {node, fanout_new(node), deadline, FIRST_HOLD_MS, .error = error};
    bool done = self.fanout != NULL ? repeat_attempts(&self, task) : FAIL_MEMORY(error);
    bytes_release(&self.groups);
    fanout_free(node, self.fanout);
    return done;
}
