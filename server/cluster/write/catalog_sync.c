#include "cluster/write/catalog_sync.h"

#include "cluster/log/wide_ints.h"

#define UNCONFIRMED_MESSAGE "a shard did not confirm a change of definitions"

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
    return FAIL_FOR_NOW(error, UNCONFIRMED_MESSAGE); /* It is safe to repeat. */
}

bool catalog_sync_submit(node *node, shard_call *fanout, rpc_result *result, deadline deadline, error *error) {
    bytes message;
    if (!fanout_run(node, fanout, only_shard(0), deadline, error)) return false;
    if (!result_take(&fanout->body, result, &message))
        return FAIL(error, OUTCOME_UNKNOWN, "the answer of shard 0 cannot be read");
    if (result->code == RESULT_DONE) return true;
    set_error(error, result->code >= RESULT_OUTDATED ? CODE(NOT_FOUND) : (Znear__Error__Code)result->code, "%.*s",
              (int)message.size, (const char *)message.data);
    return false;
}

/* For an entry that is safe to repeat. */
static bool submit_repeatable(node *node, shard_call *fanout, deadline deadline, error *error) {
    if (catalog_sync_submit(node, fanout, &(rpc_result){0}, deadline, error)) return true;
    return error->code == CODE(OUTCOME_UNKNOWN) && FAIL_FOR_NOW(error, UNCONFIRMED_MESSAGE);
}

/* ---- Widenings that release 1 left unfinished ---- */

static bool declare_wide_ints_field(node *node, const definition *wanted, size_t slot, uint64_t version,
                                    deadline deadline, error *error) {
    field_name_buffer name;
    znear_field field = wide_ints_field(&wanted->create.config, slot, name);
    log_entry_head head = {0, LOG_ENTRY_DECLARE, version, wanted->head.creation_version};
    shard_call *fanout = fanout_new(node);
    if (fanout == NULL) return FAIL_MEMORY(error);
    item_append_mutation(shard_call_begin(fanout, (rpc_request){.method = RPC(SUBMIT)}), &head, sizeof head,
                         &(mutation){MUTATION_CREATE, wanted->create.index, {.fields = &field, .field_count = 1}});
    bool declared = submit_repeatable(node, fanout, deadline, error);
    fanout_free(node, fanout);
    if (declared || error->code != CODE(LIMIT)) return declared;
    return FAIL(error, UNAVAILABLE,
                "field '%.*s' of '%.*s' is double but holds ints beyond 2^53; delete their points, or drop a field",
                TEXT_ARGS(wanted->create.config.fields[slot].name), TEXT_ARGS(wanted->create.index));
}

/* Compares the shard's listing with shard 0's. Both have the same version, and so the same indexes. */
static bool declare_for_blocked_fields(node *node, const shard_call *listings, size_t shard, bool *declared,
                                       deadline deadline, error *error) {
    arena arena = {.budget = SIZE_MAX};
    bytes first = listings[0].body, other = listings[shard].body;
    bool good = true;
    for (definition wanted, held;
         good && definition_take(&first, &arena, &wanted) && definition_take(&other, &arena, &held);)
        for (size_t slot = 0; good && slot < MIN(held.create.config.field_count, wanted.create.config.field_count);
             slot++) {
            if (!field_widens(&held.create.config, slot, &wanted.create.config)) continue;
            good = declare_wide_ints_field(node, &wanted, slot, listings[0].head.catalog_version, deadline, error);
            *declared = true;
        }
    arena_release(&arena);
    return good;
}

static bool finish_widenings(node *node, shard_call *fanout, deadline deadline, error *error) {
    shard_set others = all_shards(node) & ~only_shard(0);
    bool declared = false;
    if (!catalog_sync_fetch(node, fanout, all_shards(node), znear_text_of(EVERY_INDEX), false, deadline, error))
        return false;
    FOR_EACH_SHARD (shard, others)
        if (fanout[shard].head.catalog_version == fanout[0].head.catalog_version &&
            !declare_for_blocked_fields(node, fanout, shard, &declared, deadline, error))
            return false;
    return !declared || pass_on(node, fanout, others, deadline, error);
}

/* ---- Syncing ---- */

bool catalog_sync_advance(node *node, uint64_t version, deadline deadline, error *error) {
    log_entry_head head = {0, LOG_ENTRY_ADVANCE, version};
    shard_call *fanout = fanout_new(node);
    if (fanout == NULL) return FAIL_MEMORY(error);
    item_append(shard_call_begin(fanout, (rpc_request){.method = RPC(SUBMIT)}), &head, sizeof head, NULL, 0);
    bool advanced = submit_repeatable(node, fanout, deadline, error);
    fanout_free(node, fanout);
    return advanced && catalog_sync(node, false, deadline, error);
}

bool catalog_sync(node *node, bool force, deadline deadline, error *error) {
    shard_call *fanout = fanout_new(node);
    bool good = fanout != NULL
                    ? catalog_sync_fetch(node, fanout, all_shards(node), (znear_text){0}, false, deadline, error)
                    : FAIL_MEMORY(error);
    shard_set behind = 0;
    for (size_t shard = 1; good && shard < node->options.shards; shard++)
        if (force || fanout[shard].head.catalog_version < fanout[0].head.catalog_version) behind |= only_shard(shard);
    good = good && (behind == 0 || pass_on(node, fanout, behind, deadline, error)) &&
           (!force || finish_widenings(node, fanout, deadline, error));
    fanout_free(node, fanout);
    return good;
}
