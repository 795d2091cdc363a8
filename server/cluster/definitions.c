#include "cluster/definitions.h"

static bool has_wide_ints(const znear_view *view, znear_text field, bool *wide, error *error) {
    const int64_t widest = INT64_C(1) << 53;
    znear_results extreme = {0};
    znear_status status = ZNEAR_OK;
    *wide = false;
    for (znear_aggregate which = ZNEAR_MIN; which <= ZNEAR_MAX && status == ZNEAR_OK; which++) {
        status = znear_total(view, &(znear_range){0}, which, field, &extreme);
        *wide |= status == ZNEAR_OK && (*extreme.columns->ints > widest || *extreme.columns->ints < -widest);
    }
    znear_results_release(&extreme);
    return check_status(status, error);
}

static bool list_one(const lease *lease, bool surveys_ints, bytes *out, error *error) {
    definition_head head = {.born = lease->entry->born};
    znear_info info;
    znear_describe(lease->view, &info);
    for (size_t i = 0; surveys_ints && i < info.config.field_count; i++) {
        bool wide = false;
        const znear_field *field = &info.config.fields[i];
        if (field->type == ZNEAR_INT && !has_wide_ints(lease->view, field->name, &wide, error)) return false;
        head.wide_ints[i / 64] |= (uint64_t)wide << i % 64;
    }
    item_append_mutation(out, &head, sizeof head, &(mutation){MUTATION_CREATE, lease->entry->name, info.config});
    return !out->failed || FAIL_MEMORY(error);
}

bool definitions_list(ledger *ledger, znear_text name, bytes *out, uint64_t *version, error *error) {
    size_t count = 0;
    pthread_mutex_lock(&ledger->defining);
    *version = ledger->mark.version;
    lease *leases = name.size > 0 ? catalog_lease_all(ledger->catalog, (znear_watch){0}, &count) : NULL;
    pthread_mutex_unlock(&ledger->defining);
    bool good = leases != NULL || name.size == 0 || FAIL_MEMORY(error);
    bool every = compare_names(name, znear_text_of(EVERY_INDEX)) == 0;
    for (size_t i = 0; good && i < count; i++)
        if (leases[i].view != NULL && (every || compare_names(leases[i].entry->name, name) == 0))
            good = list_one(&leases[i], !every, out, error);
    leases_free(leases, count);
    return good;
}

bool definition_take(bytes *listing, definition_head *head, arena *arena, mutation *mutation) {
    bytes encoded;
    return item_take(listing, head, sizeof *head, &encoded) &&
           mutation_decode(encoded.data, encoded.size, arena, mutation);
}

bool definitions_fetch(node *node, errand *errands, shard_set shards, znear_text name, bool stale, patience patience,
                       error *error) {
    FOR_EACH_SHARD (shard, shards)
        bytes_append(errand_begin(&errands[shard], (question_head){ASK_DEFINITIONS, stale}), name.bytes, name.size);
    return errands_run(node, errands, shards, patience, error);
}

static bool pass_on(node *node, errand *errands, shard_set behind, patience patience, error *error) {
    if (!definitions_fetch(node, errands, only_shard(0), znear_text_of(EVERY_INDEX), false, patience, error))
        return false;
    order_head order = {.type = ORDER_ADOPT, .version = errands[0].head.stamp};
    FOR_EACH_SHARD (shard, behind)
        item_append(errand_begin(&errands[shard], (question_head){ASK_SUBMIT}), &order, sizeof order,
                    errands[0].body.data, errands[0].body.size);
    if (errands_run(node, errands, behind, patience, error)) return true;
    if (error->code != CODE(OUTCOME_UNKNOWN)) return false;
    return FAIL_FOR_NOW(error, "a shard did not confirm a change of definitions"); /* It is safe to repeat. */
}

bool definitions_settle(node *node, bool insist, patience patience, error *error) {
    errand *errands = errands_new(node);
    bool good = errands != NULL
                    ? definitions_fetch(node, errands, all_shards(node), (znear_text){0}, false, patience, error)
                    : FAIL_MEMORY(error);
    shard_set behind = 0;
    for (size_t shard = 1; good && shard < node->options.shards; shard++)
        if (insist || errands[shard].head.stamp < errands[0].head.stamp) behind |= only_shard(shard);
    good = good && (behind == 0 || pass_on(node, errands, behind, patience, error));
    errands_free(node, errands);
    return good;
}
