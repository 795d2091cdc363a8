#include "cluster/write/schema_alloc.h"

#include "cluster/write/catalog_sync.h"
#include "cluster/write/cut.h"
#include "cluster/write/partition.h"

/* ---- Trials ---- */

bool write_may_skip_values(const mutation *write) {
    for (const znear_change *change = write->changes; change != write->changes + write->change_count; change++)
        if (change->column_count > 0 && (!znear_action_inserts(change->action) || change_has_conditions(change)))
            return true;
    return false;
}

bool shard_write_try(node *node, shard_write *write, arena *arena, deadline deadline, error *error) {
    job *job = write->job;
    shard_write trial = *write;
    trial.is_trial = true;
    trial.row_shards = partition_rows(&write->mutation, node->options.shards, arena, &trial.pending);
    uint8_t *left_out = ARENA_ARRAY(arena, uint8_t, job->rows + 1);
    if (trial.row_shards == NULL || left_out == NULL) return FAIL_MEMORY(error);
    shard_writes_run(node, &trial, 1, deadline);
    if (job->refused) {
        if (job->error == NULL) return FAIL_MEMORY(error);
        *error = *job->error;
        return error->code == CODE(OUTCOME_UNKNOWN) && FAIL_FOR_NOW(error, "a shard did not confirm the write's trial");
    }
    for (size_t row = 0; row < job->rows; row++) left_out[row] = job->outcome.fates[row] != ZNEAR_APPLIED;
    job->outcome.applied = 0;
    write->left_out = left_out;
    return true;
}

/* ---- Fields and ids ---- */

static size_t count_rows_without_ids(const mutation *write) {
    size_t count = 0;
    for (size_t i = 0; i < write->change_count; i++)
        count += change_lacks_ids(&write->changes[i]) ? write->changes[i].count : 0;
    return count;
}

bool write_lacks_ids(const mutation *write) {
    return count_rows_without_ids(write) > 0;
}

/* The least id that may be generated: above every explicit id that the write puts before its last rows without ids. */
static uint64_t floor_within(const mutation *write) {
    uint64_t floor = 0, next = 0;
    for (const znear_change *change = write->changes; change != write->changes + write->change_count; change++) {
        if (change_lacks_ids(change)) floor = next;
        for (size_t row = 0; znear_action_inserts(change->action) && change->ids.numbers != NULL && row < change->count;
             row++)
            next = MAX(next, change->ids.numbers[row] + (change->ids.numbers[row] < UINT64_MAX));
    }
    return floor;
}

typedef struct declaration {
    node *node;
    shard_write *write;
    mutation wanted;
    shard_call *fanout;
    arena *arena;
    deadline deadline;
    bool widens;
    uint64_t first_id;
} declaration;

/* A field must widen in every shard or in none, so each is asked first. */
static bool check_widening(declaration *self, const definition *held, error *error) {
    const znear_config *config = &held->create.config;
    for (size_t slot = 0; slot < config->field_count; slot++) {
        if (!field_widens(config, slot, &self->wanted.config)) continue;
        self->widens = true;
        if (held->head.wide_ints[slot / 64] >> slot % 64 & 1)
            return FAIL(error, INVALID, "field '%.*s' holds an int beyond 2^53, and cannot become double",
                        TEXT_ARGS(config->fields[slot].name));
    }
    return true;
}

static bool check_shards(void *context, error *error) {
    declaration *self = context;
    mutation *wanted = &self->wanted;
    shard_set shards = all_shards(self->node);
    bool versions_agree = true;
    if (!catalog_sync_fetch(self->node, self->fanout, shards, wanted->index, false, self->deadline, error))
        return false;
    FOR_EACH_SHARD (shard, shards) {
        definition held;
        if (!definition_take(&self->fanout[shard].body, self->arena, &held))
            return self->arena->failed ? FAIL_MEMORY(error) : refuse_unknown_index(wanted->index, error);
        wanted->config.next_id = MAX(wanted->config.next_id, held.create.config.next_id);
        versions_agree &= self->fanout[shard].head.catalog_version == self->write->version;
        if (!check_widening(self, &held, error)) return false;
    }
    return !self->widens || versions_agree || FAIL(error, NOT_FOUND, ALTERED_MESSAGE);
}

static bool submit(void *context, error *error) {
    declaration *self = context;
    const shard_write *write = self->write;
    log_entry_head log_entry = {0, LOG_ENTRY_DECLARE, write->version, write->creation_version,
                                count_rows_without_ids(&write->mutation)};
    rpc_result result = {0};
    item_append_mutation(shard_call_begin(self->fanout, (rpc_request){.method = RPC(SUBMIT)}), &log_entry,
                         sizeof log_entry, &self->wanted);
    bool declared = catalog_sync_submit(self->node, self->fanout, &result, self->deadline, error);
    self->first_id = result.first_id;
    if (declared || error->code != CODE(OUTCOME_UNKNOWN)) return declared;
    /* No row has been sent yet, so a retry is safe. */
    return FAIL_FOR_NOW(error, "shard 0 did not confirm the write's fields or ids");
}

/* No int may reach a shard between the check and the widening. So the check is made again in a cut, after which the
 * shards take only writes that were checked against a later catalog. Shard 0 widens only if its next version is still
 * free, so that such a catalog either has the wider field or rules the widening out. */
static bool declare(declaration *self, error *error) {
    if (!check_shards(self, error)) return false;
    if (!self->widens) return submit(self, error);
    return cut_run(self->node, &(cut_task){check_shards, submit, self, self->write->version + 1}, self->deadline,
                   error);
}

/* Numbers the rows that have no ids. If another client puts one of these ids meanwhile, its point stays and the row is
 * skipped. */
static bool give_ids(shard_write *write, uint64_t next, arena *arena, error *error) {
    write->job->outcome.first_id = next;
    for (size_t i = 0; i < write->mutation.change_count; i++) {
        znear_change *change = &write->mutation.changes[i];
        if (!change_lacks_ids(change)) continue;
        uint64_t *ids = ARENA_ARRAY(arena, uint64_t, change->count);
        if (ids == NULL) return FAIL_MEMORY(error);
        for (size_t row = 0; row < change->count; row++) ids[row] = next++;
        change->ids.numbers = ids;
        change->if_absent = change->where.expression.size == 0;
    }
    return true;
}

bool schema_alloc(node *node, shard_write *write, const znear_field *fields, size_t count, arena *arena,
                  deadline deadline, error *error) {
    mutation wanted = {MUTATION_CREATE, write->mutation.index, {.fields = fields, .field_count = count}};
    wanted.config.next_id = floor_within(&write->mutation);
    declaration self = {node, write, wanted, fanout_new(node), arena, deadline};
    bool done = (self.fanout != NULL || FAIL_MEMORY(error)) && declare(&self, error) &&
                (!write_lacks_ids(&write->mutation) || give_ids(write, self.first_id, arena, error));
    fanout_free(node, self.fanout);
    return done;
}
