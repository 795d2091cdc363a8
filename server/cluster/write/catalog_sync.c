#include "cluster/write/catalog_sync.h"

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

static bool list_one(const lease *lease, bool checks_ints, bytes *out, error *error) {
    const field_serials *serials = &lease->entry->field_serials;
    znear_info info;
    znear_describe(lease->view, &info);
    definition listed = {{.creation_version = lease->entry->creation_version},
                         {MUTATION_CREATE, name_text(&lease->name), info.config},
                         field_serials_are_first(serials) ? NULL : serials};
    for (size_t i = 0; checks_ints && i < info.config.field_count; i++) {
        bool wide = false;
        const znear_field *field = &info.config.fields[i];
        if (field->type == ZNEAR_INT && !has_wide_ints(lease->view, field->name, &wide, error)) return false;
        listed.head.wide_ints[i / 64] |= (uint64_t)wide << i % 64;
    }
    definition_append(out, &listed);
    return !out->failed || FAIL_MEMORY(error);
}

bool catalog_sync_list(shard_state *shard_state, znear_text name, bytes *out, uint64_t *version, error *error) {
    size_t count = 0;
    pthread_mutex_lock(&shard_state->schema_lock);
    *version = shard_state->progress.version;
    lease *leases = name.size > 0 ? catalog_lease_all_with_staged(shard_state->catalog, &count) : NULL;
    bool good = leases != NULL || name.size == 0 || FAIL_MEMORY(error);
    bool every = compare_names(name, znear_text_of(EVERY_INDEX)) == 0;
    for (size_t i = 0; good && i < count; i++)
        if (leases[i].view != NULL && (every || compare_names(name_text(&leases[i].name), name) == 0))
            good = list_one(&leases[i], !every, out, error);
    pthread_mutex_unlock(&shard_state->schema_lock);
    leases_free(leases, count);
    return good;
}

bool catalog_sync_fetch(node *node, shard_call *fanout, shard_set shards, znear_text name, bool stale,
                        deadline deadline, error *error) {
    FOR_EACH_SHARD (shard, shards)
        bytes_append(shard_call_begin(&fanout[shard], (rpc_request){.method = RPC(LIST_DEFINITIONS), .stale = stale}),
                     name.bytes, name.size);
    return fanout_run(node, fanout, shards, deadline, error);
}

static bool pass_on(node *node, shard_call *fanout, shard_set behind, deadline deadline, error *error) {
    if (!catalog_sync_fetch(node, fanout, only_shard(0), znear_text_of(EVERY_INDEX), false, deadline, error))
        return false;
    log_entry_head log_entry = {.type = LOG_ENTRY_ADOPT, .version = fanout[0].head.catalog_version};
    FOR_EACH_SHARD (shard, behind)
        item_append(shard_call_begin(&fanout[shard], (rpc_request){.method = RPC(SUBMIT)}), &log_entry,
                    sizeof log_entry, fanout[0].body.data, fanout[0].body.size);
    if (fanout_run(node, fanout, behind, deadline, error)) return true;
    if (error->code != CODE(OUTCOME_UNKNOWN)) return false;
    return FAIL_FOR_NOW(error, "a shard did not confirm a change of definitions"); /* It is safe to repeat. */
}

bool catalog_sync(node *node, bool force, deadline deadline, error *error) {
    shard_call *fanout = fanout_new(node);
    bool good = fanout != NULL
                    ? catalog_sync_fetch(node, fanout, all_shards(node), (znear_text){0}, false, deadline, error)
                    : FAIL_MEMORY(error);
    shard_set behind = 0;
    for (size_t shard = 1; good && shard < node->options.shards; shard++)
        if (force || fanout[shard].head.catalog_version < fanout[0].head.catalog_version) behind |= only_shard(shard);
    good = good && (behind == 0 || pass_on(node, fanout, behind, deadline, error));
    fanout_free(node, fanout);
    return good;
}
