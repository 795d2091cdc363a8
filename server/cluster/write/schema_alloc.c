#include "cluster/write/schema_alloc.h"

#include "cluster/write/catalog_sync.h"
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

/* A field must widen in every shard or in none, so each is asked first. */
static bool check_widening(const definition_head *head, const znear_config *held, const znear_config *wanted,
                           error *error) {
    for (size_t i = 0; i < held->field_count; i++)
        for (size_t k = 0; (head->wide_ints[i / 64] >> i % 64 & 1) && k < wanted->field_count; k++)
            if (wanted->fields[k].type == ZNEAR_DOUBLE &&
                compare_names(wanted->fields[k].name, held->fields[i].name) == 0)
                return FAIL(error, INVALID, "field '%.*s' holds an int beyond 2^53, and cannot become double",
                            TEXT_ARGS(held->fields[i].name));
    return true;
}

static bool check_shards(node *node, shard_call *fanout, mutation *wanted, arena *arena, deadline deadline,
                         error *error) {
    if (!catalog_sync_fetch(node, fanout, all_shards(node), wanted->index, false, deadline, error)) return false;
    FOR_EACH_SHARD (shard, all_shards(node)) {
        definition held;
        if (!definition_take(&fanout[shard].body, arena, &held))
            return arena->failed ? FAIL_MEMORY(error) : refuse_unknown_index(wanted->index, error);
        wanted->config.next_id = MAX(wanted->config.next_id, held.create.config.next_id);
        if (!check_widening(&held.head, &held.create.config, &wanted->config, error)) return false;
    }
    return true;
}

static bool submit(node *node, shard_call *fanout, const shard_write *write, const mutation *wanted, uint64_t *first_id,
                   deadline deadline, error *error) {
    log_entry_head log_entry = {0, LOG_ENTRY_DECLARE, write->version, write->creation_version,
                                count_rows_without_ids(&write->mutation)};
    rpc_result result;
    bytes message;
    item_append_mutation(shard_call_begin(fanout, (rpc_request){.method = RPC(SUBMIT)}), &log_entry, sizeof log_entry,
                         wanted);
    bool answered = fanout_run(node, fanout, only_shard(0), deadline, error);
    if (!answered && error->code != CODE(OUTCOME_UNKNOWN)) return false;
    if (!answered || !result_take(&fanout->body, &result, &message))
        return FAIL_FOR_NOW(
            error,
            "shard 0 did not confirm the write's fields or ids"); /* No row has been sent yet, so a retry is safe. */
    *first_id = result.first_id;
    if (result.code == RESULT_DONE) return true;
    set_error(error, result.code >= RESULT_OUTDATED ? CODE(NOT_FOUND) : (Znear__Error__Code)result.code, "%.*s",
              (int)message.size, (const char *)message.data);
    return false;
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
    uint64_t first_id = 0;
    shard_call *fanout = fanout_new(node);
    bool done = (fanout != NULL || FAIL_MEMORY(error)) && check_shards(node, fanout, &wanted, arena, deadline, error) &&
                submit(node, fanout, write, &wanted, &first_id, deadline, error) &&
                (!write_lacks_ids(&write->mutation) || give_ids(write, first_id, arena, error));
    fanout_free(node, fanout);
    return done;
}
