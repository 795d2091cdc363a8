/* The writer's side of the catalog, which it reads without the lock. */
#include <unistd.h>

#include "catalog/entries.h"

static znear_view *snapshot_of(const entry *entry) {
    znear_view *view;
    /* The changes are logged and applied, so there is no way back; a few bytes will come free. */
    while (znear_snapshot_take(entry->index, &view) != ZNEAR_OK) usleep(10000);
    return view;
}

/* Under the lock. Returns the view that was published. */
static znear_view *publish(catalog *catalog, entry *entry, znear_view *fresh) {
    znear_view *stale = entry->published;
    znear_info info;
    znear_describe(fresh, &info);
    entry->published = fresh;
    info.bytes += info.rebuild_bytes; /* Room for the next rebuild is set aside. */
    catalog->bytes += info.bytes - entry->bytes;
    entry->bytes = info.bytes;
    entry->spare_bytes = info.spare_bytes;
    return stale;
}

/* All at one moment, so that a backup never has a later write without an earlier one. */
void catalog_publish(catalog *catalog) {
    if (catalog->changed == NULL) return;
    for (entry *entry = catalog->changed; entry != NULL; entry = entry->next_changed)
        entry->in_hand = snapshot_of(entry);
    pthread_mutex_lock(&catalog->lock);
    for (entry *entry = catalog->changed; entry != NULL; entry = entry->next_changed)
        entry->in_hand = publish(catalog, entry, entry->in_hand);
    pthread_mutex_unlock(&catalog->lock);
    for (entry *entry; (entry = catalog->changed) != NULL;) {
        catalog->changed = entry->next_changed;
        znear_snapshot_release(entry->in_hand);
        entry->changed = false;
        pthread_mutex_unlock(&entry->turn);
    }
}

static int64_t read_clock(void *unused) {
    (void)unused;
    return wall_ms();
}

static void begin_change(catalog *catalog, entry *entry) {
    if (entry->changed) return;
    wait_for_turn(entry);
    entry->changed = true;
    entry->next_changed = catalog->changed;
    catalog->changed = entry;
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
                    .gate = PTHREAD_MUTEX_INITIALIZER};
    made->name = (znear_text){memcpy(made + 1, name.bytes, name.size), name.size};
    return true;
}

static void count_polytope(catalog *catalog, entry *entry) {
    znear_polytope_info info;
    znear_polytope_describe(entry->polytope, &info);
    catalog->bytes += entry->bytes = info.bytes;
}

static void insert(catalog *catalog, size_t position, entry *made) {
    catalog_publish(catalog); /* Nothing may show before what preceded it. */
    znear_view *first = made->index != NULL ? snapshot_of(made) : NULL;
    pthread_mutex_lock(&catalog->lock);
    if (first != NULL) publish(catalog, made, first);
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
    catalog_publish(catalog); /* As in insert(). */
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
    begin_change(catalog, entry);
    if (!engine_did(znear_restore_training(entry->index, training), problem)) return false;
    znear_info info;
    znear_describe(znear_live(entry->index), &info);
    if (info.training.size == training.size && training.size > 0 &&
        memcmp(info.training.bytes, training.bytes, training.size) == 0)
        entry->trainings_logged = info.trainings;
    return true;
}

bool catalog_take_training(catalog *catalog, size_t position, record *record) {
    entry *entry = catalog->entries[position];
    if (entry->index == NULL) return false;
    znear_info info;
    znear_describe(entry->published, &info);
    *record = (struct record){RECORD_TRAINING, entry->name, .training = info.training};
    bool is_new = info.trainings > entry->trainings_logged;
    entry->trainings_logged = info.trainings;
    return is_new;
}

bool catalog_apply(catalog *catalog, const record *record, int64_t now, znear_outcome *outcome, problem *problem) {
    if (record->type == RECORD_CREATE || record->type == RECORD_POLYTOPE) return create(catalog, record, problem);
    size_t position;
    entry *target = catalog_search(catalog, record->index, &position);
    if (target == NULL) return refuse_unknown_index(record->index, problem);
    if (record->type == RECORD_DROP) return drop(catalog, position), true;
    if (!entry_check_type(target, ENTRY_INDEX, problem)) return false;
    if (record->type == RECORD_TRAINING) return train(catalog, target, record->training, problem);

    znear_info info;
    znear_describe(target->published, &info);
    if (!points_suit_index(&info.config, record->dimension, record->geo, problem)) return false;
    begin_change(catalog, target);
    znear_batch batch = {.changes = record->changes, .count = record->change_count, .now = now};
    return engine_did(znear_write(target->index, &batch, outcome), problem);
}

const entry *catalog_find(const catalog *catalog, znear_text name) {
    return catalog_search(catalog, name, &(size_t){0});
}

bool catalog_widen(catalog *catalog, znear_text name, const znear_config *config, int64_t now, problem *problem) {
    entry *target = catalog_search(catalog, name, &(size_t){0});
    if (target == NULL) return refuse_unknown_index(name, problem);
    if (!entry_check_type(target, ENTRY_INDEX, problem)) return false;
    begin_change(catalog, target);
    bool widened = engine_did(znear_widen(target->index, config, now), problem);
    catalog_publish(catalog);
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
    size_t position, changes = 0;
    const entry *target = count > 1 ? catalog_search(catalog, records[0].index, &position) : NULL;
    if (target == NULL || target->index == NULL) return;
    znear_info info;
    znear_describe(target->published, &info);
    const znear_change *coming[CATALOG_LOOKAHEAD];
    for (size_t i = 0; i < count; i++)
        if (records[i].change_count > 0 &&
            (records[i].dimension == 0 || records[i].dimension == (size_t)info.config.dimension) &&
            compare_names(records[i].index, target->name) == 0)
            coming[changes++] = records[i].changes;
    znear_prefetch(target->index, coming, changes);
}

bool catalog_tidy(catalog *catalog, size_t position, int64_t now) {
    enum { STEP = 1024 };

    entry *entry = catalog->entries[position];
    if (entry->index == NULL) return false;
    size_t done;
    begin_change(catalog, entry);
    znear_status status = znear_tidy(entry->index, now, STEP, &done);
    catalog_publish(catalog);
    return status == ZNEAR_OK && done > 0;
}
