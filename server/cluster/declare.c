#include "cluster/declare.h"

#include "cluster/definitions.h"

static size_t count_rows_without_ids(const mutation *write) {
    size_t count = 0;
    for (size_t i = 0; i < write->change_count; i++)
        count += change_lacks_ids(&write->changes[i]) ? write->changes[i].count : 0;
    return count;
}

bool write_lacks_ids(const mutation *write) {
    return count_rows_without_ids(write) > 0;
}

/* Above the ids that the write itself puts before its last rows without any. */
static uint64_t floor_within(const mutation *write) {
    uint64_t floor = 0, next = 0;
    for (const znear_change *change = write->changes; change != write->changes + write->change_count; change++) {
        if (change_lacks_ids(change)) floor = next;
        for (size_t row = 0; change->action == ZNEAR_PUT && change->ids.numbers != NULL && row < change->count; row++)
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

static bool survey_shards(node *node, errand *errands, mutation *wanted, arena *arena, patience patience,
                          error *error) {
    if (!definitions_fetch(node, errands, all_shards(node), wanted->index, false, patience, error)) return false;
    FOR_EACH_SHARD (shard, all_shards(node)) {
        definition_head head;
        mutation held;
        if (!definition_take(&errands[shard].body, &head, arena, &held))
            return arena->failed ? FAIL_MEMORY(error)
                                 : FAIL(error, NOT_FOUND, "there is no index '%.*s'", TEXT_ARGS(wanted->index));
        wanted->config.next_id = MAX(wanted->config.next_id, held.config.next_id);
        if (!check_widening(&head, &held.config, &wanted->config, error)) return false;
    }
    return true;
}

static bool submit(node *node, errand *errands, const plan *plan, const mutation *wanted, uint64_t *first_id,
                   patience patience, error *error) {
    order_head order = {0, ORDER_DECLARE, plan->version, plan->born, count_rows_without_ids(&plan->write)};
    result_head result;
    bytes message;
    item_append_mutation(errand_begin(errands, (question_head){ASK_SUBMIT}), &order, sizeof order, wanted);
    bool answered = errands_run(node, errands, only_shard(0), patience, error);
    if (!answered && error->code != CODE(OUTCOME_UNKNOWN)) return false;
    if (!answered || !item_take(&errands->body, &result, sizeof result, &message))
        return FAIL_FOR_NOW(error, "shard 0 did not confirm the write's fields or ids"); /* No row has gone yet. */
    *first_id = result.first_id;
    if (result.code == RESULT_DONE) return true;
    set_error(error, result.code >= RESULT_OUTDATED ? CODE(NOT_FOUND) : (Znear__Error__Code)result.code, "%.*s",
              (int)message.size, (const char *)message.data);
    return false;
}

/* Another client may put one of these ids by name meanwhile. That point then stays, and the row is skipped. */
static bool give_ids(plan *plan, uint64_t next, arena *arena, error *error) {
    plan->job->outcome.first_id = next;
    for (size_t i = 0; i < plan->write.change_count; i++) {
        znear_change *change = &plan->write.changes[i];
        if (!change_lacks_ids(change)) continue;
        uint64_t *ids = ARENA_ARRAY(arena, uint64_t, change->count);
        if (ids == NULL) return FAIL_MEMORY(error);
        for (size_t row = 0; row < change->count; row++) ids[row] = next++;
        change->ids.numbers = ids;
        change->if_absent = change->where.expression.size == 0;
    }
    return true;
}

bool declare_for(node *node, plan *plan, const znear_field *fields, size_t count, arena *arena, patience patience,
                 error *error) {
    mutation wanted = {MUTATION_CREATE, plan->write.index, {.fields = fields, .field_count = count}};
    wanted.config.next_id = floor_within(&plan->write);
    uint64_t first_id = 0;
    errand *errands = errands_new(node);
    bool done = (errands != NULL || FAIL_MEMORY(error)) &&
                survey_shards(node, errands, &wanted, arena, patience, error) &&
                submit(node, errands, plan, &wanted, &first_id, patience, error) &&
                (!write_lacks_ids(&plan->write) || give_ids(plan, first_id, arena, error));
    errands_free(node, errands);
    return done;
}
