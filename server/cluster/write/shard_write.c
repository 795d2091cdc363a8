#include "cluster/write/shard_write.h"

#include <assert.h>
#include <stdio.h>

#include "cluster/write/catalog_sync.h"
#include "cluster/write/gate_calls.h"
#include "cluster/write/partition.h"

typedef struct write_group {
    node *node;
    shard_write *writes, *end;
    shard_call *fanout;
    arena arena;
    bool is_gated; /* it has rows for a cluster of several shards */
    group_head head;
    /* Of the latest round: the shards whose gates refused it for each reason, and what they said. */
    shard_set outdated, held, stale;
    gate_status statuses[MAX_SHARDS];
} write_group;

static void fail_in(shard_write *write, shard_set shards, const error *error) {
    shards &= write->pending;
    if (shards == 0) return;
    bool unknown = error->code == CODE(OUTCOME_UNKNOWN);
    if (!write->job->refused || unknown) job_refuse(write->job, error);
    write->pending &= ~shards;
    *(unknown ? &write->unknown : &write->refused) |= shards;
}

static void fail_all(write_group *self, const error *error) {
    for (shard_write *write = self->writes; write != self->end; write++) fail_in(write, write->pending, error);
}

static shard_set all_pending(const write_group *self) {
    shard_set pending = 0;
    for (const shard_write *write = self->writes; write != self->end; write++) pending |= write->pending;
    return pending;
}

/* A write that one of its shards plainly cannot take goes to none of them. */
static void refuse_for_unready_shards(write_group *self) {
    FOR_EACH_SHARD (shard, all_pending(self) | only_shard(self->node->options.shard)) {
        error error;
        if (shard_is_ready(self->node, shard, &error)) continue;
        for (shard_write *write = self->writes; write != self->end; write++)
            if (shard == self->node->options.shard || (write->pending & only_shard(shard)))
                fail_in(write, write->pending, &error);
    }
}

/* 0 for none. */
static uint64_t time_limit_ms(const job *job) {
    int64_t left_us = job->deadline - steady_us();
    return (uint64_t)(job->deadline != 0 ? MAX(left_us, 1000) : job->time_limit_us) / 1000;
}

static void add_log_entry(write_group *self, const shard_write *write, size_t shard, bytes *entries) {
    const job *job = write->job;
    log_entry_head head = {0,          LOG_ENTRY_MUTATION, write->version, write->creation_version, time_limit_ms(job),
                           job->growth};
    mutation part;
    arena_reset(&self->arena, SIZE_MAX);
    if (write->row_shards == NULL) {
        item_append(entries, &head, sizeof head, job->mutation, job->size);
    } else if (partition_extract(&write->mutation, write->row_shards, shard, &self->arena, &part)) {
        head.type = write->is_trial ? LOG_ENTRY_TRIAL : LOG_ENTRY_PART;
        if (job->growth != GROWTH_OF_RESTORE)
            head.growth = job_growth(&part, job->size * mutation_rows(&part) / MAX(job->rows, 1));
        item_append_mutation(entries, &head, sizeof head, &part);
    } else {
        entries->failed = true;
    }
}

/* The writes of a group were all checked against one version of the catalog. */
static void add_group_entry(const write_group *self, size_t shard, bytes *entries) {
    log_entry_head head = {0, LOG_ENTRY_GROUP, self->writes->version};
    for (const shard_write *write = self->writes; write != self->end; write++)
        head.rows += (write->pending & only_shard(shard)) != 0;
    item_append(entries, &head, sizeof head, &self->head, sizeof self->head);
}

/* Sets the status of each of the job's rows in this shard: the next of `fates`, or `fate` once those run out. */
static void set_row_statuses(const shard_write *write, size_t shard, bytes fates, uint8_t fate) {
    for (size_t row = 0, taken = 0; row < write->job->rows; row++)
        if (write->row_shards == NULL || write->row_shards[row] == shard)
            write->job->outcome.fates[row] = taken < fates.size ? fates.data[taken++] : fate;
}

static void take_result(shard_write *write, size_t shard, const rpc_result *head, bytes payload) {
    znear_outcome *outcome = &write->job->outcome;
    assert(write->pending & only_shard(shard));
    if (head->code == RESULT_OUTDATED || head->code == RESULT_HELD || head->code == RESULT_STALE)
        return; /* It stays pending. */
    if (head->code == RESULT_DONE) {
        write->pending &= ~only_shard(shard);
        write->applied |= only_shard(shard);
        outcome->applied += head->applied;
        outcome->skipped += head->skipped;
        outcome->missing += head->missing;
        if (write->row_shards == NULL) outcome->first_id = head->first_id;
        if (payload.size > 0) set_row_statuses(write, shard, payload, ZNEAR_APPLIED);
        return;
    }
    error error;
    write->met_drop |= head->code == RESULT_DROPPED;
    set_error(&error, head->code == RESULT_DROPPED ? CODE(NOT_FOUND) : (Znear__Error__Code)head->code, "%.*s",
              (int)payload.size, (const char *)payload.data);
    fail_in(write, only_shard(shard), &error);
}

static bool take_group_result(write_group *self, size_t shard) {
    uint32_t code;
    if (!gate_result_take(&self->fanout[shard].body, &code, &self->statuses[shard], &(bytes){0})) return false;
    if (code == RESULT_DONE) self->head.standing = GROUP_HAS_BEGUN;
    if (code == RESULT_OUTDATED) self->outdated |= only_shard(shard);
    if (code == RESULT_HELD) self->held |= only_shard(shard);
    if (code == RESULT_STALE) self->stale |= only_shard(shard);
    return true;
}

static void take_results(write_group *self, size_t shard) {
    static const error garbled = {CODE(OUTCOME_UNKNOWN), "a shard's answer to the write cannot be read"};
    shard_call *shard_call = &self->fanout[shard];
    bool is_readable = !shard_call->failed && (!self->is_gated || take_group_result(self, shard));
    for (shard_write *write = self->writes; write != self->end; write++) {
        rpc_result head;
        bytes payload;
        if (!(write->pending & only_shard(shard))) continue;
        if (is_readable && result_take(&shard_call->body, &head, &payload))
            take_result(write, shard, &head, payload);
        else
            fail_in(write, only_shard(shard), shard_call->failed ? &shard_call->error : &garbled);
    }
}

static void send_pending(write_group *self, deadline deadline) {
    shard_set pending = all_pending(self);
    self->outdated = self->held = self->stale = 0;
    FOR_EACH_SHARD (shard, pending) {
        bytes *entries = shard_call_begin(&self->fanout[shard], (rpc_request){.method = RPC(SUBMIT)});
        if (self->is_gated) add_group_entry(self, shard, entries);
        for (const shard_write *write = self->writes; write != self->end; write++)
            if (write->pending & only_shard(shard)) add_log_entry(self, write, shard, entries);
    }
    fanout_run(self->node, self->fanout, pending, deadline, &(error){0});
    FOR_EACH_SHARD (shard, pending) take_results(self, shard);
}

/* A field may have widened since the writes were checked. No shard has taken them, so the router checks them again. */
static bool hand_back(write_group *self, deadline deadline, error *error) {
    uint64_t version = self->statuses[__builtin_ctzll(self->stale)].least_version;
    if (!catalog_sync_advance(self->node, version, deadline, error)) return false;
    for (shard_write *write = self->writes; write != self->end; write++) write->met_drop |= write->pending != 0;
    return FAIL(error, NOT_FOUND, ALTERED_MESSAGE);
}

/* False if the parts that are pending are not to be sent again. */
static bool prepare_next_round(write_group *self, deadline deadline, error *error) {
    if (!deadline_check(deadline, error)) return false;
    if (!self->is_gated || self->outdated != 0) return catalog_sync(self->node, false, deadline, error);
    if (self->head.standing == GROUP_HAS_BEGUN) return true;
    if (self->held == 0) return self->stale == 0 || hand_back(self, deadline, error);
    size_t shard = (size_t)__builtin_ctzll(self->held);
    self->head.standing = GROUP_HAS_WAITED;
    return gate_await_release(self->node, self->fanout, shard, self->statuses[shard].hold, deadline, error);
}

/* Writes the numbers of the first few rows with this status as text, and returns how many rows have it. */
static size_t format_rows(const job *job, uint8_t fate, char *text, size_t size) {
    enum { SHOWN = 5 };

    size_t count = 0;
    int used = 0;
    for (size_t row = 0; row < job->rows; row++)
        if (job->outcome.fates[row] == fate && count++ < SHOWN)
            used += snprintf(text + used, size - (size_t)used, count == 1 ? " (%zu" : ", %zu", row);
    snprintf(text + used, size - (size_t)used, "%s", count > SHOWN ? ", ...)" : count > 0 ? ")" : "");
    return count;
}

static void report_partial(shard_write *write) {
    job *job = write->job;
    char unapplied[80], unknown[80];
    FOR_EACH_SHARD (shard, write->refused) set_row_statuses(write, shard, (bytes){0}, ROW_UNAPPLIED);
    FOR_EACH_SHARD (shard, write->unknown) set_row_statuses(write, shard, (bytes){0}, ROW_UNKNOWN);
    job->unapplied_rows = format_rows(job, ROW_UNAPPLIED, unapplied, sizeof unapplied);
    job->unknown_rows = format_rows(job, ROW_UNKNOWN, unknown, sizeof unknown);
    error partial;
    set_error(&partial, CODE(OUTCOME_UNKNOWN),
              "the write took effect in %d of its %d shards: %zu rows were not applied%s, and %zu may have "
              "been%s, because %.300s",
              __builtin_popcountll(write->applied),
              __builtin_popcountll(write->applied | write->refused | write->unknown), job->unapplied_rows, unapplied,
              job->unknown_rows, unknown, job->error != NULL ? job->error->message : "memory ran out");
    job_refuse(job, &partial);
}

/* Takes a lane that is free, and returns the group's number. */
static uint64_t begin_group(node *node) {
    _Static_assert((int)ROUTER_THREADS <= (int)GROUP_LANES, "each thread finds a lane");
    _Atomic uint64_t *lanes = node->service.groups_under_way;
    uint64_t lane = 0;
    while (!atomic_compare_exchange_strong(&lanes[lane], &(uint64_t){0}, UINT64_MAX)) lane = (lane + 1) % GROUP_LANES;
    uint64_t number = lane << LANE_SHIFT | ++node->router.groups_sent;
    lanes[lane] = number;
    return number;
}

void shard_writes_run(node *node, shard_write *writes, size_t count, deadline deadline) {
    if (count == 0) return;
    write_group self = {node, writes, writes + count, fanout_new(node)};
    error error;
    for (shard_write *write = writes; write != self.end; write++)
        if (write->left_out == NULL) memset(write->job->outcome.fates, ZNEAR_APPLIED, write->job->rows);
    if (self.fanout == NULL && !FAIL_MEMORY(&error)) fail_all(&self, &error);
    refuse_for_unready_shards(&self);
    self.is_gated = writes->row_shards != NULL && !writes->is_trial;
    self.head.id = (group_id){node->nats.node, begin_group(node), all_pending(&self)};
    while (self.fanout != NULL && all_pending(&self) != 0) {
        send_pending(&self, deadline);
        if (all_pending(&self) != 0 && !prepare_next_round(&self, deadline, &error)) fail_all(&self, &error);
    }
    node->service.groups_under_way[self.head.id.number >> LANE_SHIFT] = 0;
    for (shard_write *write = writes; write != self.end; write++)
        if (write->job->refused && write->row_shards != NULL && !write->is_trial &&
            (write->applied | write->unknown) != 0)
            report_partial(write);
    fanout_free(node, self.fanout);
    arena_release(&self.arena);
}
