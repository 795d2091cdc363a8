/* The writer's side of the catalog, which it reads without the lock. */
#include "catalog/access.h"
#include "catalog/entries.h"
#include "catalog/write.h"

static int64_t read_clock(void *unused) {
    (void)unused;
    return wall_ms();
}

/* An entry with nothing in it yet, and the place where it is to go. */
static bool entry_new(catalog *catalog, znear_text name, entry **out, size_t *position, problem *problem) {
    if (!catalog_find_place(catalog, name, position, problem)) return false;
    entry *made = *out = calloc(1, sizeof *made + name.size + 1);
    if (made == NULL) return REFUSE_MEMORY(problem);
    *made = (entry){.holders = 1,
                    .home = catalog,
                    .born = catalog->next_born,
                    .turn = PTHREAD_MUTEX_INITIALIZER,
                    .turnstile = PTHREAD_MUTEX_INITIALIZER,
                    .live_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP};
    made->name = (znear_text){memcpy(made + 1, name.bytes, name.size), name.size};
    return true;
}

static void count_polytope(catalog *catalog, entry *entry) {
    znear_polytope_info info;
    znear_polytope_describe(entry->polytope, &info);
    catalog->bytes += entry->bytes = info.bytes;
}

static void insert(catalog *catalog, size_t position, entry *made) {
    if (made->index != NULL) entry_describe(made);
    pthread_mutex_lock(&catalog->lock);
    if (made->index != NULL) entry_count_bytes(catalog, made);
    if (made->polytope != NULL) count_polytope(catalog, made);
    memmove(catalog->entries + position + 1, catalog->entries + position,
            (catalog->count++ - position) * sizeof(entry *));
    catalog->entries[position] = made;
    pthread_mutex_unlock(&catalog->lock);
}

static size_t room_left(void *context) {
    const catalog *catalog = ((const entry *)context)->home;
    return catalog->max_bytes != 0 ? catalog->max_bytes - MIN(catalog->bytes, catalog->max_bytes) : SIZE_MAX / 2;
}

static bool make_index(entry *made, znear_config config, problem *problem) {
    config.clock = read_clock;
    config.room = room_left, config.room_context = made;
    config.rebuilds_in_tidy = true; /* Recovery never tidies, so it builds nothing that the log then outdates. */
    return engine_did(znear_index_new(&config, &made->index), problem);
}

static bool note_polytope(entry *made, const znear_polytope_config *config, problem *problem) {
    size_t size = config->count * (config->dimension + 1) * sizeof(double);
    double *rows = malloc(MAX(size, 1));
    if (rows == NULL) return REFUSE_MEMORY(problem);
    made->unbuilt = *config;
    made->unbuilt.halfspaces = memcpy(rows, config->halfspaces, size);
    made->unbuilt.max_steps = UINT64_MAX; /* It was accepted once, whatever the budget is now. */
    return true;
}

static bool create(catalog *catalog, const record *record, problem *problem) {
    entry *made;
    size_t position;
    if (!entry_new(catalog, record->index, &made, &position, problem)) return false;
    bool filled = record->type == RECORD_CREATE ? make_index(made, record->config, problem)
                                                : note_polytope(made, &record->polytope, problem);
    if (filled)
        insert(catalog, position, made);
    else
        free(made);
    return filled;
}

bool catalog_add_polytope(catalog *catalog, znear_text name, znear_polytope **built, problem *problem) {
    entry *made;
    size_t position;
    if (!entry_new(catalog, name, &made, &position, problem)) return false;
    made->polytope = *built;
    *built = NULL;
    insert(catalog, position, made);
    return true;
}

static void drop(catalog *catalog, size_t position) {
    entry *dropped = catalog->entries[position];
    pthread_mutex_lock(&catalog->lock);
    memmove(catalog->entries + position, catalog->entries + position + 1,
            (--catalog->count - position) * sizeof(entry *));
    catalog->bytes -= dropped->bytes;
    pthread_mutex_unlock(&catalog->lock);
    entry_release(dropped);
}

bool catalog_build_polytopes(catalog *catalog, problem *problem) {
    for (size_t i = 0; i < catalog->count; i++) {
        entry *entry = catalog->entries[i];
        if (entry->unbuilt.halfspaces == NULL) continue;
        struct problem cause;
        if (!engine_did(znear_polytope_new(&entry->unbuilt, &entry->polytope), &cause)) {
            describe_problem(problem, cause.code, "cannot build the polytope '%s' again: %s", entry->name.bytes,
                             cause.message);
            drop(catalog, i);
            return false;
        }
        free((void *)entry->unbuilt.halfspaces);
        entry->unbuilt.halfspaces = NULL;
        count_polytope(catalog, entry);
    }
    return true;
}

static bool train(catalog *catalog, entry *entry, znear_text training, problem *problem) {
    write_begin(catalog, entry, true, true);
    bool trained = engine_did(znear_restore_training(entry->index, training), problem);
    write_end(catalog, entry);
    if (trained && training.size > 0 && compare_names(entry->info.training, training) == 0)
        entry->trainings_logged = entry->info.trainings;
    return trained;
}

bool catalog_take_training(catalog *catalog, size_t position, record *record) {
    entry *entry = catalog->entries[position];
    if (entry->index == NULL) return false;
    *record = (struct record){RECORD_TRAINING, entry->name, .training = entry->info.training};
    bool is_new = entry->info.trainings > entry->trainings_logged;
    entry->trainings_logged = entry->info.trainings;
    return is_new;
}

/* NULL, with the problem, unless the name is that of an index of points. */
static entry *find_index(const catalog *catalog, znear_text name, problem *problem) {
    entry *found = catalog_search(catalog, name, &(size_t){0});
    bool good = found != NULL ? entry_check_type(found, ENTRY_INDEX, problem) : refuse_unknown_index(name, problem);
    return good ? found : NULL;
}

bool catalog_write(catalog *catalog, const record *write, int64_t now, write_attempt *attempt, znear_outcome *outcome,
                   problem *problem) {
    entry *target = find_index(catalog, write->index, problem);
    if (target == NULL || !points_suit_index(&target->info.config, write->dimension, write->geo, problem)) return false;
    bool takes_long = znear_takes_long(target->index, &(znear_batch){write->changes, write->change_count});
    attempt->put_off =
        (takes_long && attempt->only_if_short) || !write_begin(catalog, target, takes_long, !attempt->only_if_short);
    if (attempt->put_off) return true;
    bool done = write_apply(target->index, write, now, outcome, &attempt->row_problems, problem);
    write_end(catalog, target);
    return done;
}

bool catalog_apply(catalog *catalog, const record *record, int64_t now, znear_outcome *outcome, problem *problem) {
    if (record->type == RECORD_CREATE || record->type == RECORD_POLYTOPE) return create(catalog, record, problem);
    if (record->type == RECORD_WRITE) {
        write_attempt attempt = {0};
        bool done = catalog_write(catalog, record, now, &attempt, outcome, problem);
        free(attempt.row_problems);
        return done;
    }
    if (record->type == RECORD_TRAINING) {
        entry *target = find_index(catalog, record->index, problem);
        return target != NULL && train(catalog, target, record->training, problem);
    }
    size_t position;
    if (catalog_search(catalog, record->index, &position) == NULL) return refuse_unknown_index(record->index, problem);
    drop(catalog, position);
    return true;
}

const entry *catalog_find(const catalog *catalog, znear_text name) {
    return catalog_search(catalog, name, &(size_t){0});
}

bool catalog_widen(catalog *catalog, znear_text name, const znear_config *config, int64_t now, problem *problem) {
    entry *target = find_index(catalog, name, problem);
    if (target == NULL) return false;
    write_begin(catalog, target, config->field_count > 0, true);
    bool widened = engine_did(znear_widen(target->index, config, now), problem);
    write_end(catalog, target);
    return widened;
}

void catalog_exchange(catalog *catalog, struct catalog *other) {
    entry **entries = other->entries;
    size_t count = other->count, bytes = other->bytes;
    for (size_t i = 0; i < count; i++) entries[i]->home = catalog;
    pthread_mutex_lock(&catalog->lock);
    other->entries = catalog->entries, other->count = catalog->count, other->bytes = catalog->bytes;
    catalog->entries = entries, catalog->count = count, catalog->bytes = bytes;
    pthread_mutex_unlock(&catalog->lock);
}

void catalog_prefetch(catalog *catalog, const record *records, size_t count) {
    entry *target = count > 1 ? catalog_search(catalog, records[0].index, &(size_t){0}) : NULL;
    if (target == NULL || target->index == NULL) return;
    const znear_change *coming[CATALOG_LOOKAHEAD];
    size_t changes = 0;
    for (size_t i = 0; i < count; i++)
        if (records[i].change_count == 1 && records[i].changes->count == 1 &&
            (records[i].dimension == 0 || records[i].dimension == (size_t)target->info.config.dimension) &&
            compare_names(records[i].index, target->name) == 0)
            coming[changes++] = records[i].changes;
    if (changes < 2 || !write_begin(catalog, target, false, false)) return;
    znear_prefetch(target->index, coming, changes);
    write_end(catalog, target);
}

bool catalog_tidy(catalog *catalog, size_t position, int64_t now) {
    enum { STEP = 1024 };

    entry *entry = catalog->entries[position];
    if (entry->index == NULL) return false;
    size_t done;
    write_begin(catalog, entry, znear_takes_long(entry->index, NULL), true);
    znear_status status = znear_tidy(entry->index, now, STEP, &done);
    write_end(catalog, entry);
    return status == ZNEAR_OK && done > 0;
}
