/* Whatever fails here for lack of memory is tried again, so each step either changes nothing or can be repeated. */
#include "cluster/obey.h"

typedef struct duty {
    ledger *ledger;
    uint32_t format; /* of its message */
    order_head head;
    bytes payload;
    mutation mutation;
    znear_outcome outcome;
    uint32_t verdict; /* RESULT_OUTDATED or RESULT_DROPPED in place of the error's code, or 0 */
    error error;
} duty;

bool await_memory(ledger *ledger, error *error) {
    log_at(LEVEL_ERROR, "this node cannot apply the log until there is more memory");
    for (int i = 0; i < 20 && !*ledger->closing; i++) pause_briefly();
    return !*ledger->closing || FAIL(error, UNAVAILABLE, "the server is stopping");
}

static bool decode(duty *duty, const bytes *encoded) {
    arena *arena = &duty->ledger->arena;
    if (mutation_decode(encoded->data, encoded->size, arena, &duty->mutation)) return true;
    return arena->failed
               ? FAIL_MEMORY(&duty->error)
               : FAIL(&duty->error, UNSUPPORTED, "the log has a record that znear %s cannot read", znear_version());
}

static znear_status try_write(znear_index *index, const znear_batch *batch, znear_outcome *outcome) {
    znear_status status = znear_prepare(index, batch, outcome);
    if (status == ZNEAR_OK) znear_abort(index);
    znear_forget(index);
    return status;
}

/* A write of format 1 is applied by that release's rules, and cannot be tried again if memory runs out halfway. */
static bool apply(duty *duty, const mutation *mutation) {
    bool is_old_write = duty->format == 1 && mutation->type == MUTATION_WRITE;
    write_step *step = duty->head.type == ORDER_TRIAL ? try_write : is_old_write ? znear_replay : znear_write;
    if (catalog_apply(duty->ledger->catalog, mutation, duty->ledger->mark.time, step, &duty->outcome, &duty->error))
        return true;
    if (is_old_write && duty->error.code == CODE(NO_MEMORY)) duty->error.code = CODE(UNSUPPORTED);
    return false;
}

static bool widen(duty *duty, znear_text name, znear_config wider) {
    return apply(duty, &(mutation){MUTATION_FIELDS, name, wider});
}

static bool apply_write(duty *duty) {
    size_t rows = mutation_rows(&duty->mutation);
    duty->outcome.fates = arena_allocate(&duty->ledger->arena, rows + 1);
    return duty->outcome.fates != NULL ? apply(duty, &duty->mutation) : FAIL_MEMORY(&duty->error);
}

static bool change_definition(duty *duty) {
    ledger *ledger = duty->ledger;
    znear_polytope *built = NULL;
    duty->mutation.polytope.max_steps = UINT64_MAX; /* The node that took the request has held it to its budget. */
    if (duty->mutation.type == MUTATION_POLYTOPE &&
        !check_status(znear_polytope_new(&duty->mutation.polytope, &built), &duty->error))
        return false;
    pthread_mutex_lock(&ledger->defining);
    ledger->catalog->next_born = ledger->mark.version + 1;
    entry *made = NULL;
    bool done = built != NULL ? catalog_prepare(ledger->catalog, &duty->mutation, &built, &made, &duty->error)
                              : apply(duty, &duty->mutation);
    if (made != NULL) catalog_publish(made);
    ledger->mark.version += done;
    pthread_mutex_unlock(&ledger->defining);
    znear_polytope_free(built);
    return done;
}

/* The entry that the order was made for, or NULL. */
static const entry *find_target(duty *duty) {
    const entry *found = catalog_find(duty->ledger->catalog, duty->mutation.index);
    if (duty->ledger->mark.version < duty->head.version)
        duty->verdict = RESULT_OUTDATED;
    else if (found == NULL || found->born != duty->head.born)
        duty->verdict = RESULT_DROPPED;
    else
        return found;
    set_error(&duty->error, CODE(NOT_FOUND), "there is no index '%.*s'", TEXT_ARGS(duty->mutation.index));
    return NULL;
}

static bool declare(duty *duty) {
    ledger *ledger = duty->ledger;
    const entry *target = find_target(duty);
    if (target == NULL) return false;
    znear_config wider = duty->mutation.config;
    duty->outcome.first_id = MAX(wider.next_id, target->info.config.next_id);
    if (__builtin_add_overflow(duty->outcome.first_id, duty->head.rows, &wider.next_id))
        return FAIL(&duty->error, LIMIT, "no ids are left above those this index has held; give the rows their own");
    pthread_mutex_lock(&ledger->defining);
    bool done = widen(duty, target->name, wider);
    ledger->mark.version += done && wider.field_count > 0;
    pthread_mutex_unlock(&ledger->defining);
    return done;
}

/* Drops the entries from *position on that precede `name`, or all of them if it is empty. */
static void drop_unlisted(duty *duty, size_t position, znear_text name) {
    catalog *catalog = duty->ledger->catalog;
    while (position < catalog->count && (name.size == 0 || compare_names(catalog->entries[position]->name, name) < 0))
        apply(duty, &(mutation){MUTATION_DROP, catalog->entries[position]->name});
}

static bool adopt_one(duty *duty, uint64_t born) {
    catalog *catalog = duty->ledger->catalog;
    const mutation *wanted = &duty->mutation;
    const entry *found = catalog_find(catalog, wanted->index);
    if (found != NULL && found->born == born) return widen(duty, wanted->index, wanted->config);
    if (found != NULL) apply(duty, &(mutation){MUTATION_DROP, wanted->index});
    catalog->next_born = born;
    return apply(duty, wanted);
}

/* The listing and the catalog are both in order of name. An index whose ints will not widen is left as it is. */
static bool adopt_locked(duty *duty) {
    definition_head head;
    size_t position = 0;
    for (bytes listing = duty->payload, encoded; item_take(&listing, &head, sizeof head, &encoded);) {
        if (!decode(duty, &encoded)) return false;
        drop_unlisted(duty, position, duty->mutation.index);
        if (!adopt_one(duty, head.born) && duty->error.code == CODE(NO_MEMORY)) return false;
        position += catalog_find(duty->ledger->catalog, duty->mutation.index) != NULL;
    }
    drop_unlisted(duty, position, (znear_text){0});
    duty->ledger->mark.version = duty->head.version;
    return true;
}

static bool adopt(duty *duty) {
    ledger *ledger = duty->ledger;
    pthread_mutex_lock(&ledger->defining);
    bool done = duty->head.version < ledger->mark.version || adopt_locked(duty);
    pthread_mutex_unlock(&ledger->defining);
    return done;
}

static bool obey(duty *duty) {
    arena_reset(&duty->ledger->arena, SIZE_MAX);
    switch (duty->head.type) {
    case ORDER_MUTATION:
        return decode(duty, &duty->payload) &&
               (duty->mutation.type == MUTATION_WRITE ? apply_write(duty) : change_definition(duty));
    case ORDER_TRIAL:
    case ORDER_PART: return decode(duty, &duty->payload) && find_target(duty) != NULL && apply_write(duty);
    case ORDER_DECLARE: return decode(duty, &duty->payload) && declare(duty);
    case ORDER_ADOPT: return adopt(duty);
    default:
        return FAIL(&duty->error, UNSUPPORTED, "the log has an order that znear %s does not know", znear_version());
    }
}

static void add_result(const duty *duty, bool done, bytes *results) {
    const znear_outcome *outcome = &duty->outcome;
    if (done) {
        result_head head = {0, RESULT_DONE, outcome->applied, outcome->skipped, outcome->missing, outcome->first_id};
        item_append(results, &head, sizeof head, outcome->fates,
                    outcome->skipped + outcome->missing > 0 ? mutation_rows(&duty->mutation) : 0);
    } else {
        result_head head = {.code = duty->verdict != 0 ? duty->verdict : duty->error.code};
        item_append(results, &head, sizeof head, duty->error.message, strlen(duty->error.message));
    }
}

bool obey_orders(ledger *ledger, uint32_t format, bytes orders, bytes *results, error *error) {
    order_head head;
    results->size = 0;
    for (bytes payload; item_take(&orders, &head, sizeof head, &payload);) {
        duty duty = {.ledger = ledger, .format = format, .head = head, .payload = payload};
        bool done = false;
        if (head.type == ORDER_NO_ROOM)
            set_error(&duty.error, CODE(NO_MEMORY), "%.*s", (int)payload.size, (const char *)payload.data);
        else
            while (!(done = obey(&duty)) && duty.error.code == CODE(NO_MEMORY))
                if (!await_memory(ledger, error)) return false;
        if (!done && duty.error.code == CODE(UNSUPPORTED)) {
            *error = duty.error;
            return false;
        }
        add_result(&duty, done, results);
    }
    return true;
}
