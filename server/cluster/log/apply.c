/* Whatever fails here for lack of memory is tried again, so each step either changes nothing or can be repeated. */
#include "cluster/log/apply.h"

#include "base/memory.h"
#include "catalog/alter.h"
#include "cluster/log/adopt.h"
#include "cluster/log/restore_stage.h"

typedef struct apply_context {
    shard_state *shard_state;
    const task *task;
    uint32_t format; /* of the log message that held the entry */
    int64_t time;    /* the log's, at that message */
    arena *arena;
    const verdict_source *verdicts; /* NULL unless the entry was undecided when it was begun */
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
    arena *arena = context->arena;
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
    if (catalog_apply(context->shard_state->catalog, mutation, context->time, step, &context->outcome, &context->error))
        return true;
    if (is_old_write && context->error.code == CODE(NO_MEMORY)) context->error.code = CODE(UNSUPPORTED);
    return false;
}

/* Waits for the verdict on a tentative entry, and proposes one if there is none yet. */
static bool is_accepted(apply_context *context, const error *objection) {
    return context->verdicts == NULL || verdict_accepts(context->verdicts, objection, &context->error);
}

static bool apply_write(apply_context *context) {
    context->outcome.fates = arena_allocate(context->arena, mutation_rows(&context->mutation) + 1);
    if (context->outcome.fates == NULL) return FAIL_MEMORY(&context->error);
    tentative_write write = {&context->mutation, context->time, context->head.type == LOG_ENTRY_TRIAL,
                             context->head.growth > 0, &context->outcome};
    if (context->verdicts != NULL && apply_tentative_write(context->shard_state->catalog, &write, context->verdicts))
        return true;
    return is_accepted(context, NULL) && apply(context, &context->mutation);
}

/* As apply_tentative_write(). The copy is made without the schema's lock, which readers of all indexes need. */
static bool apply_tentative_alter(apply_context *context) {
    shard_state *shard_state = context->shard_state;
    const znear_alteration *alteration = &context->mutation.alteration;
    entry *target = catalog_hold(shard_state->catalog, context->mutation.index);
    if (target == NULL) return false;
    znear_altered *altered = NULL;
    error objection;
    fair_lock_take(&target->write_lock, HOLD_LONG);
    memory_priority before = memory_set_priority(MEMORY_BULK);
    bool prepared = entry_prepare_alter(target, alteration, &altered, &objection);
    memory_set_priority(before);
    bool applies = is_accepted(context, !prepared && objection.code == CODE(NO_MEMORY) ? &objection : NULL) && prepared;
    if (applies) {
        pthread_mutex_lock(&shard_state->schema_lock);
        entry_commit_alter(target, alteration, altered);
        shard_state->progress.version++;
        pthread_mutex_unlock(&shard_state->schema_lock);
    }
    if (prepared) znear_altered_free(altered);
    fair_lock_release(&target->write_lock);
    entry_release(target);
    return applies;
}

static bool change_definition(apply_context *context) {
    shard_state *shard_state = context->shard_state;
    znear_polytope *built = NULL;
    context->mutation.polytope.max_steps = UINT64_MAX; /* The node that took the request has held it to its budget. */
    if (context->mutation.type == MUTATION_POLYTOPE &&
        !check_status(znear_polytope_new(&context->mutation.polytope, &built), &context->error))
        return false;
    if (context->mutation.type == MUTATION_ALTER && context->verdicts != NULL && apply_tentative_alter(context))
        return true;
    if (!is_accepted(context, NULL)) {
        znear_polytope_free(built);
        return false;
    }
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
    catalog *catalog = context->shard_state->catalog;
    pthread_mutex_lock(&catalog->lock); /* Other threads may change the list, but not this name's place in it. */
    const entry *found = catalog_find(catalog, context->mutation.index);
    pthread_mutex_unlock(&catalog->lock);
    if (context->task->is_outdated)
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
    znear_batch batch = {write->changes, write->change_count, context->time};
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
    bool done = is_old || adopt_listing(shard_state, context->task, context->payload, context->arena, &context->error);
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
    arena_reset(context->arena, SIZE_MAX);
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

/* Returns whether the entry took effect. If not, its error is NO_MEMORY only if it was rejected for that. */
static bool apply_until_decided(apply_context *context, bool *is_closing, error *error) {
    for (;;) {
        if (apply_entry(context)) return true;
        if (!is_accepted(context, NULL)) {
            context->result_code = 0;
            return false;
        }
        context->verdicts = NULL;
        if (context->error.code != CODE(NO_MEMORY)) return false;
        if ((*is_closing = !await_memory(context->shard_state, error))) return false;
    }
}

bool apply_task(shard_state *shard_state, const task *task, const verdict_source *verdicts, arena *arena,
                bytes *results, error *error) {
    const received_batch *batch = task->batch;
    log_entry_head head;
    results->size = 0;
    if (task->answer.size > 0 || task->answer.failed) {
        bytes_append(results, task->answer.data, task->answer.size);
        return true;
    }
    for (bytes entries = task->entries, payload; item_take(&entries, &head, sizeof head, &payload);) {
        bool done = false, is_closing = false;
        head.type = log_entry_type_of(&head);
        apply_context context = {shard_state, task, batch->format, batch->time, arena, verdicts, head, payload};
        if (task->state == TASK_REJECTED)
            context.error = *task->verdict;
        else if (head.type == LOG_ENTRY_NO_ROOM)
            set_error(&context.error, CODE(NO_MEMORY), "%.*s", (int)payload.size, (const char *)payload.data);
        else
            done = apply_until_decided(&context, &is_closing, error);
        if (is_closing) return false;
        if (!done && context.error.code == CODE(UNSUPPORTED)) {
            *error = context.error;
            return false;
        }
        if (batch->own_number != 0) add_result(&context, done, results);
    }
    return true;
}
