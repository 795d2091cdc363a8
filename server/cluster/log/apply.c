/* Whatever fails here for lack of memory is tried again, so each step either changes nothing or can be repeated. */
#include "cluster/log/apply.h"

#include "cluster/log/adopt.h"
#include "cluster/log/restore_stage.h"

typedef struct apply_context {
    shard_state *shard_state;
    uint32_t format; /* of the log message that held the entry */
    log_entry_head head;
    bytes payload;
    mutation mutation;
    znear_outcome outcome;
    uint32_t result_code; /* a RESULT_ code in place of the error's code, or 0 */
    error error;
} apply_context;

bool await_memory(shard_state *shard_state, error *error) {
    log_at(LEVEL_ERROR, "this node cannot apply the log until there is more memory");
    for (int i = 0; i < 20 && !*shard_state->closing; i++) pause_briefly();
    return !*shard_state->closing || FAIL(error, UNAVAILABLE, "the server is stopping");
}

static bool decode(apply_context *context, const bytes *encoded) {
    arena *arena = &context->shard_state->arena;
    if (mutation_decode(encoded->data, encoded->size, arena, &context->mutation)) return true;
    return arena->failed
               ? FAIL_MEMORY(&context->error)
               : FAIL(&context->error, UNSUPPORTED, "the log has a record that znear %s cannot read", znear_version());
}

static znear_status try_write(znear_index *index, const znear_batch *batch, znear_outcome *outcome) {
    znear_status status = znear_prepare(index, batch, outcome);
    if (status == ZNEAR_OK) znear_abort(index);
    znear_forget(index);
    return status;
}

/* A write of format 1 is applied by that release's rules, and cannot be tried again if memory runs out halfway. */
static bool apply(apply_context *context, const mutation *mutation) {
    bool is_old_write = context->format == 1 && mutation->type == MUTATION_WRITE;
    write_step *step = context->head.type == LOG_ENTRY_TRIAL ? try_write : is_old_write ? znear_replay : znear_write;
    if (catalog_apply(context->shard_state->catalog, mutation, context->shard_state->progress.time, step,
                      &context->outcome, &context->error))
        return true;
    if (is_old_write && context->error.code == CODE(NO_MEMORY)) context->error.code = CODE(UNSUPPORTED);
    return false;
}

static bool apply_write(apply_context *context) {
    size_t rows = mutation_rows(&context->mutation);
    context->outcome.fates = arena_allocate(&context->shard_state->arena, rows + 1);
    return context->outcome.fates != NULL ? apply(context, &context->mutation) : FAIL_MEMORY(&context->error);
}

static bool change_definition(apply_context *context) {
    shard_state *shard_state = context->shard_state;
    znear_polytope *built = NULL;
    context->mutation.polytope.max_steps = UINT64_MAX; /* The node that took the request has held it to its budget. */
    if (context->mutation.type == MUTATION_POLYTOPE &&
        !check_status(znear_polytope_new(&context->mutation.polytope, &built), &context->error))
        return false;
    pthread_mutex_lock(&shard_state->schema_lock);
    shard_state->catalog->next_creation_version = shard_state->progress.version + 1;
    entry *made = NULL;
    bool done = built != NULL
                    ? catalog_prepare(shard_state->catalog, &context->mutation, &built, &made, &context->error)
                    : apply(context, &context->mutation);
    if (made != NULL) catalog_publish(made);
    shard_state->progress.version += done;
    pthread_mutex_unlock(&shard_state->schema_lock);
    znear_polytope_free(built);
    return done;
}

/* The index that the log entry was made for. NULL, with a result code, if it is gone or has yet to be adopted. */
static const entry *find_target(apply_context *context) {
    const entry *found = catalog_find(context->shard_state->catalog, context->mutation.index);
    if (context->shard_state->progress.version < context->head.version)
        context->result_code = RESULT_OUTDATED;
    else if (found == NULL || found->creation_version != context->head.creation_version)
        context->result_code = RESULT_DROPPED;
    else
        return found;
    refuse_unknown_index(context->mutation.index, &context->error);
    return NULL;
}

/* A part's fields were declared in every shard before it was sent. If an alter has taken one away since, the part would
 * add it again in this shard alone. */
static bool has_its_fields(apply_context *context, const entry *target) {
    const mutation *write = &context->mutation;
    if (context->head.version == context->shard_state->progress.version || context->format == 1) return true;
    znear_field needed[ZNEAR_MAX_FIELDS];
    size_t count;
    znear_batch batch = {write->changes, write->change_count, context->shard_state->progress.time};
    if (!check_status(znear_precheck(znear_live(target->index), &batch, needed, &count), &context->error)) {
        if (context->error.code == CODE(NO_MEMORY)) return false;
    } else if (count == 0) {
        return true;
    }
    context->result_code = RESULT_DROPPED;
    return FAIL(&context->error, NOT_FOUND, ALTERED_MESSAGE);
}

/* A write that names its index's creation version is for no other index of that name. */
static bool apply_whole_write(apply_context *context) {
    return (context->head.creation_version == 0 || find_target(context) != NULL) && apply_write(context);
}

static bool apply_part(apply_context *context) {
    const entry *target = find_target(context);
    return target != NULL && (context->head.type == LOG_ENTRY_TRIAL || has_its_fields(context, target)) &&
           apply_write(context);
}

static bool declare(apply_context *context) {
    shard_state *shard_state = context->shard_state;
    const entry *target = find_target(context);
    if (target == NULL) return false;
    znear_config wider = context->mutation.config;
    /* The shards were asked whether the field can widen only as of the entry's version. */
    if (context->format > 1 && context->head.version != shard_state->progress.version &&
        fields_widen(&target->info.config, &wider)) {
        context->result_code = RESULT_STALE;
        return FAIL(&context->error, UNAVAILABLE, ALTERED_MESSAGE);
    }
    context->outcome.first_id = MAX(wider.next_id, target->info.config.next_id);
    if (__builtin_add_overflow(context->outcome.first_id, context->head.rows, &wider.next_id))
        return FAIL(&context->error, LIMIT, "no ids are left above those this index has held; give the rows their own");
    pthread_mutex_lock(&shard_state->schema_lock);
    bool done = apply(context, &(mutation){MUTATION_FIELDS, context->mutation.index, wider});
    shard_state->progress.version += done && wider.field_count > 0;
    pthread_mutex_unlock(&shard_state->schema_lock);
    return done;
}

static bool adopt(apply_context *context) {
    shard_state *shard_state = context->shard_state;
    pthread_mutex_lock(&shard_state->schema_lock);
    bool is_old = context->head.version < shard_state->progress.version;
    bool done = is_old || adopt_listing(shard_state, context->payload, &context->error);
    if (done && !is_old) shard_state->progress.version = context->head.version;
    pthread_mutex_unlock(&shard_state->schema_lock);
    return done;
}

static bool advance(apply_context *context) {
    shard_state *shard_state = context->shard_state;
    pthread_mutex_lock(&shard_state->schema_lock);
    shard_state->progress.version = MAX(shard_state->progress.version, context->head.version);
    pthread_mutex_unlock(&shard_state->schema_lock);
    return true;
}

static bool apply_entry(apply_context *context) {
    arena_reset(&context->shard_state->arena, SIZE_MAX);
    switch (context->head.type) {
    case LOG_ENTRY_MUTATION:
        return decode(context, &context->payload) &&
               (context->mutation.type == MUTATION_WRITE ? apply_whole_write(context) : change_definition(context));
    case LOG_ENTRY_TRIAL:
    case LOG_ENTRY_PART: return decode(context, &context->payload) && apply_part(context);
    case LOG_ENTRY_DECLARE: return decode(context, &context->payload) && declare(context);
    case LOG_ENTRY_ADOPT: return adopt(context);
    case LOG_ENTRY_ADVANCE: return advance(context);
    case LOG_ENTRY_DISCARD: restore_stage_discard(context->shard_state, context->payload); return true;
    case LOG_ENTRY_PUBLISH:
        return restore_stage_publish(context->shard_state, context->payload, context->head.rows, &context->error);
    default:
        return FAIL(&context->error, UNSUPPORTED, "the log has an order that znear %s does not know", znear_version());
    }
}

static void add_result(const apply_context *context, bool done, bytes *results) {
    const znear_outcome *outcome = &context->outcome;
    if (done) {
        rpc_result result = {.code = RESULT_DONE,
                             .applied = outcome->applied,
                             .skipped = outcome->skipped,
                             .missing = outcome->missing,
                             .first_id = outcome->first_id};
        result_append(results, result, outcome->fates,
                      outcome->skipped + outcome->missing > 0 ? mutation_rows(&context->mutation) : 0);
    } else {
        rpc_result result = {.code = context->result_code != 0 ? context->result_code : context->error.code};
        result_append(results, result, context->error.message, strlen(context->error.message));
    }
}

bool apply_log_entries(shard_state *shard_state, uint32_t format, bytes entries, bytes *results, error *error) {
    log_entry_head head;
    results->size = 0;
    for (bytes payload; item_take(&entries, &head, sizeof head, &payload);) {
        const log_progress *progress = &shard_state->progress;
        if (write_gate_take(&shard_state->gate, progress->time, progress->version, &head, payload, results)) continue;
        apply_context context = {.shard_state = shard_state, .format = format, .head = head, .payload = payload};
        bool done = false;
        if (head.type == LOG_ENTRY_NO_ROOM)
            set_error(&context.error, CODE(NO_MEMORY), "%.*s", (int)payload.size, (const char *)payload.data);
        else
            while (!(done = apply_entry(&context)) && context.error.code == CODE(NO_MEMORY))
                if (!await_memory(shard_state, error)) return false;
        if (!done && context.error.code == CODE(UNSUPPORTED)) {
            *error = context.error;
            return false;
        }
        add_result(&context, done, results);
    }
    return true;
}
