#include "cluster/plan.h"

#include <stdio.h>

#include "cluster/definitions.h"
#include "cluster/split.h"

typedef struct campaign {
    node *node;
    plan *plans, *end;
    errand *errands;
    arena arena;
} campaign;

static void fail_in(plan *plan, shard_set shards, const error *error) {
    shards &= plan->pending;
    if (shards == 0) return;
    bool unknown = error->code == CODE(OUTCOME_UNKNOWN);
    if (!plan->job->refused || unknown) job_refuse(plan->job, error);
    plan->pending &= ~shards;
    *(unknown ? &plan->unknown : &plan->refused) |= shards;
}

static void fail_all(campaign *self, const error *error) {
    for (plan *plan = self->plans; plan != self->end; plan++) fail_in(plan, plan->pending, error);
}

static shard_set all_pending(const campaign *self) {
    shard_set pending = 0;
    for (const plan *plan = self->plans; plan != self->end; plan++) pending |= plan->pending;
    return pending;
}

/* A write that one of its shards plainly cannot take goes to none of them. */
static void refuse_hopeless(campaign *self) {
    FOR_EACH_SHARD (shard, all_pending(self) | only_shard(self->node->options.shard)) {
        error error;
        if (shard_is_ready(self->node, shard, &error)) continue;
        for (plan *plan = self->plans; plan != self->end; plan++)
            if (shard == self->node->options.shard || (plan->pending & only_shard(shard)))
                fail_in(plan, plan->pending, &error);
    }
}

static void add_order(campaign *self, const plan *plan, size_t shard, bytes *orders) {
    const job *job = plan->job;
    order_head head = {0, ORDER_MUTATION, plan->version, plan->born, job->rows, job->growth};
    mutation part;
    arena_reset(&self->arena, SIZE_MAX);
    if (plan->homes == NULL) {
        item_append(orders, &head, sizeof head, job->mutation, job->size);
    } else if (split_part(&plan->write, plan->homes, shard, &self->arena, &part)) {
        head.type = plan->is_trial ? ORDER_TRIAL : ORDER_PART;
        head.rows = mutation_rows(&part);
        head.growth = job_growth(&part, job->size * head.rows / MAX(job->rows, 1));
        item_append_mutation(orders, &head, sizeof head, &part);
    } else {
        orders->failed = true;
    }
}

/* Gives the shard's rows of the job the fates listed, or else `fate`. */
static void set_fates(const plan *plan, size_t shard, bytes fates, uint8_t fate) {
    for (size_t row = 0, taken = 0; row < plan->job->rows; row++)
        if (plan->homes == NULL || plan->homes[row] == shard)
            plan->job->outcome.fates[row] = taken < fates.size ? fates.data[taken++] : fate;
}

static void take_result(plan *plan, size_t shard, const result_head *head, bytes payload) {
    znear_outcome *outcome = &plan->job->outcome;
    if (head->code == RESULT_OUTDATED) return;
    if (head->code == RESULT_DONE) {
        plan->pending &= ~only_shard(shard);
        plan->applied |= only_shard(shard);
        outcome->applied += head->applied;
        outcome->skipped += head->skipped;
        outcome->missing += head->missing;
        if (plan->homes == NULL) outcome->first_id = head->first_id;
        if (payload.size > 0) set_fates(plan, shard, payload, ZNEAR_APPLIED);
        return;
    }
    error error;
    plan->met_drop |= head->code == RESULT_DROPPED;
    set_error(&error, head->code == RESULT_DROPPED ? CODE(NOT_FOUND) : (Znear__Error__Code)head->code, "%.*s",
              (int)payload.size, (const char *)payload.data);
    fail_in(plan, only_shard(shard), &error);
}

static void take_results(campaign *self, size_t shard) {
    static const error garbled = {CODE(OUTCOME_UNKNOWN), "a shard's answer to the write cannot be read"};
    errand *errand = &self->errands[shard];
    for (plan *plan = self->plans; plan != self->end; plan++) {
        result_head head;
        bytes payload;
        if (!(plan->pending & only_shard(shard))) continue;
        if (!errand->failed && item_take(&errand->body, &head, sizeof head, &payload))
            take_result(plan, shard, &head, payload);
        else
            fail_in(plan, only_shard(shard), errand->failed ? &errand->error : &garbled);
    }
}

static void send_pending(campaign *self, patience patience) {
    shard_set pending = all_pending(self);
    FOR_EACH_SHARD (shard, pending) {
        bytes *orders = errand_begin(&self->errands[shard], (question_head){ASK_SUBMIT});
        for (const plan *plan = self->plans; plan != self->end; plan++)
            if (plan->pending & only_shard(shard)) add_order(self, plan, shard, orders);
    }
    errands_run(self->node, self->errands, pending, patience, &(error){0});
    FOR_EACH_SHARD (shard, pending) take_results(self, shard);
}

/* The first few rows with this fate, and how many there are. */
static size_t spell_rows(const job *job, uint8_t fate, char *text, size_t size) {
    enum { SHOWN = 5 };

    size_t count = 0;
    int used = 0;
    for (size_t row = 0; row < job->rows; row++)
        if (job->outcome.fates[row] == fate && count++ < SHOWN)
            used += snprintf(text + used, size - (size_t)used, count == 1 ? " (%zu" : ", %zu", row);
    snprintf(text + used, size - (size_t)used, "%s", count > SHOWN ? ", ...)" : count > 0 ? ")" : "");
    return count;
}

static void report_partial(plan *plan) {
    job *job = plan->job;
    char unapplied[80], unknown[80];
    FOR_EACH_SHARD (shard, plan->refused) set_fates(plan, shard, (bytes){0}, ROW_UNAPPLIED);
    FOR_EACH_SHARD (shard, plan->unknown) set_fates(plan, shard, (bytes){0}, ROW_UNKNOWN);
    job->unapplied_rows = spell_rows(job, ROW_UNAPPLIED, unapplied, sizeof unapplied);
    job->unknown_rows = spell_rows(job, ROW_UNKNOWN, unknown, sizeof unknown);
    error partial;
    set_error(&partial, CODE(OUTCOME_UNKNOWN),
              "the write took effect in %d of its %d shards: %zu rows were not applied%s, and %zu may have "
              "been%s, because %.300s",
              __builtin_popcountll(plan->applied), __builtin_popcountll(plan->applied | plan->refused | plan->unknown),
              job->unapplied_rows, unapplied, job->unknown_rows, unknown,
              job->error != NULL ? job->error->message : "memory ran out");
    job_refuse(job, &partial);
}

void plans_carry_out(node *node, plan *plans, size_t count, patience patience) {
    if (count == 0) return;
    campaign self = {node, plans, plans + count, errands_new(node)};
    error error;
    for (plan *plan = plans; plan != self.end; plan++)
        if (plan->left_out == NULL) memset(plan->job->outcome.fates, ZNEAR_APPLIED, plan->job->rows);
    if (self.errands == NULL && !FAIL_MEMORY(&error)) fail_all(&self, &error);
    refuse_hopeless(&self);
    while (self.errands != NULL && all_pending(&self) != 0) {
        send_pending(&self, patience);
        if (all_pending(&self) != 0 &&
            !(patience_lasts(patience, &error) && definitions_settle(node, false, patience, &error)))
            fail_all(&self, &error);
    }
    for (plan *plan = plans; plan != self.end; plan++)
        if (plan->job->refused && plan->homes != NULL && !plan->is_trial && (plan->applied | plan->unknown) != 0)
            report_partial(plan);
    errands_free(node, self.errands);
    arena_release(&self.arena);
}
