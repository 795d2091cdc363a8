/* The list of entries: finding, adding and removing them. */
#include "catalog/lease.h"
#include "znear_watcher.h"

bool catalog_init(catalog *catalog) {
    *catalog = (struct catalog){.lock = PTHREAD_MUTEX_INITIALIZER,
                                .entries = calloc(MAX_INDEXES, sizeof(entry *)),
                                .cut = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
                                .cut_queue = PTHREAD_MUTEX_INITIALIZER};
    return catalog->entries != NULL;
}

void catalog_destroy(catalog *catalog) {
    for (size_t i = 0; i < catalog->count; i++) entry_release(catalog->entries[i]);
    free(catalog->entries);
}

bool index_name_check(znear_text name, error *error) {
    bool good = name.size >= 1 && name.size <= MAX_INDEX_NAME_BYTES;
    for (size_t i = 0; good && i < name.size; i++) {
        char c = name.bytes[i];
        good = ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || (c >= '0' && c <= ':') || c == '_' || c == '-' || c == '.';
    }
    return good || FAIL(error, INVALID, "an index's name is 1 to %d letters, digits and _ - . : characters, not '%.*s'",
                        MAX_INDEX_NAME_BYTES, TEXT_ARGS(name));
}

bool points_suit_index(const znear_config *config, size_t dimension, bool geo, error *error) {
    if (dimension == 0) return true;
    if (geo != (config->metric == ZNEAR_GEO))
        return FAIL(error, INVALID, "this index takes %s",
                    geo ? "coordinates, not lat and lon" : "lat and lon, not plain coordinates");
    return dimension == (size_t)config->dimension ||
           FAIL(error, INVALID, "row 0: the point has %zu coordinates, but the index has %d", dimension,
                config->dimension);
}

/* ---- Finding entries ---- */

/* Returns the entry or NULL, and sets *position to where it is or would go. */
static entry *search(const catalog *catalog, znear_text name, size_t *position) {
    size_t low = 0, high = catalog->count;
    while (low < high) {
        *position = (low + high) / 2;
        int order = compare_names(catalog->entries[*position]->name, name);
        if (order == 0) return catalog->entries[*position];
        if (order < 0)
            low = *position + 1;
        else
            high = *position;
    }
    *position = low;
    return NULL;
}

const entry *catalog_find(const catalog *catalog, znear_text name) {
    return search(catalog, name, &(size_t){0});
}

entry *entry_retain(entry *entry) {
    if (entry != NULL) entry->holders++;
    return entry;
}

void entry_release(entry *entry) {
    if (entry == NULL || atomic_fetch_sub(&entry->holders, 1) != 1) return;
    znear_index_free(entry->index);
    znear_polytope_free(entry->polytope);
    znear_free((void *)entry->unbuilt.halfspaces);
    znear_free(entry);
}

entry *catalog_hold(catalog *catalog, znear_text name) {
    pthread_mutex_lock(&catalog->lock);
    entry *found = entry_retain(search(catalog, name, &(size_t){0}));
    pthread_mutex_unlock(&catalog->lock);
    return found;
}

entry *catalog_hold_at(catalog *catalog, size_t position) {
    pthread_mutex_lock(&catalog->lock);
    entry *found = entry_retain(position < catalog->count ? catalog->entries[position] : NULL);
    pthread_mutex_unlock(&catalog->lock);
    return found;
}

bool refuse_unknown_index(znear_text name, error *error) {
    return index_name_check(name, error) && FAIL(error, NOT_FOUND, "there is no index '%.*s'", TEXT_ARGS(name));
}

bool entry_check_type(const entry *entry, entry_type wanted, error *error) {
    if ((entry->index != NULL) == (wanted == ENTRY_INDEX)) return true;
    return FAIL(error, INVALID, "'%s' is %s", entry->name.bytes,
                wanted == ENTRY_INDEX ? "a polytope, not an index of points" : "an index of points, not a polytope");
}

/* Under the lock. */
static bool has_place_for(const catalog *catalog, znear_text name, error *error) {
    const entry *taken = catalog_find(catalog, name);
    if (taken != NULL)
        return FAIL(error, EXISTS, "there already is %s '%s'", taken->index != NULL ? "an index" : "a polytope",
                    taken->name.bytes);
    return index_name_check(name, error) && (catalog->count + catalog->unpublished < MAX_INDEXES ||
                                             FAIL(error, LIMIT, "a server holds at most %d indexes", MAX_INDEXES));
}

bool catalog_has_place_for(catalog *catalog, znear_text name, error *error) {
    pthread_mutex_lock(&catalog->lock);
    bool has_place = has_place_for(catalog, name, error);
    pthread_mutex_unlock(&catalog->lock);
    return has_place;
}

size_t catalog_count(catalog *catalog) {
    pthread_mutex_lock(&catalog->lock);
    size_t count = catalog->count;
    pthread_mutex_unlock(&catalog->lock);
    return count;
}

int64_t catalog_next_expiry(catalog *catalog) {
    int64_t soonest = INT64_MAX;
    pthread_mutex_lock(&catalog->lock);
    for (size_t i = 0; i < catalog->count; i++) {
        int64_t next = catalog->entries[i]->next_expiry;
        soonest = MIN(soonest, next);
    }
    pthread_mutex_unlock(&catalog->lock);
    return soonest;
}

size_t catalog_room(const catalog *catalog) {
    size_t needed = catalog->needed;
    return catalog->max_bytes != 0 ? catalog->max_bytes - MIN(needed, catalog->max_bytes) : SIZE_MAX / 2;
}

/* ---- Creating and dropping ---- */

static int64_t read_clock(void *unused) {
    (void)unused;
    return wall_ms();
}

static size_t room_left(void *context) {
    return catalog_room(((const entry *)context)->home);
}

static bool make_index(entry *made, znear_config config, error *error) {
    config.clock = read_clock;
    config.room = room_left;
    config.room_context = made;
    config.threads = made->home->threads;
    config.rebuilds_in_tidy = true; /* So that recovery builds nothing that the log then outdates. */
    if (!check_status(znear_index_new(&config, &made->index), error)) return false;
    znear_describe(znear_live(made->index), &made->info);
    return true;
}

static bool take_polytope(entry *made, const znear_polytope_config *config, znear_polytope **built, error *error) {
    if (built != NULL) {
        made->polytope = *built;
        *built = NULL;
        return true;
    }
    size_t size = config->count * (config->dimension + 1) * sizeof(double);
    double *rows = znear_malloc(MAX(size, 1));
    if (rows == NULL) return FAIL_MEMORY(error);
    made->unbuilt = *config;
    made->unbuilt.halfspaces = memcpy(rows, config->halfspaces, size);
    made->unbuilt.max_steps = UINT64_MAX; /* It was accepted once, whatever the budget is now. */
    return true;
}

static bool keep_place(catalog *catalog, znear_text name, error *error) {
    pthread_mutex_lock(&catalog->lock);
    bool has_place = has_place_for(catalog, name, error);
    catalog->unpublished += has_place;
    pthread_mutex_unlock(&catalog->lock);
    return has_place;
}

bool catalog_prepare(catalog *catalog, const mutation *mutation, znear_polytope **built, entry **out, error *error) {
    znear_text name = mutation->index;
    entry *made = znear_calloc(1, sizeof *made + name.size + 1);
    if (made == NULL) return FAIL_MEMORY(error);
    *made = (entry){.holders = 1,
                    .home = catalog,
                    .next_expiry = INT64_MAX,
                    .live_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
                    .creation_version = catalog->next_creation_version};
    made->name = (znear_text){memcpy(made + 1, name.bytes, name.size), name.size};
    if (!keep_place(catalog, name, error)) {
        entry_release(made);
        return false;
    }
    if (mutation->type == MUTATION_CREATE ? !make_index(made, mutation->config, error)
                                          : !take_polytope(made, &mutation->polytope, built, error)) {
        catalog_discard(made);
        return false;
    }
    entry_measure(made);
    *out = made;
    return true;
}

void catalog_publish(entry *prepared) {
    catalog *catalog = prepared->home;
    size_t position;
    pthread_mutex_lock(&catalog->lock);
    search(catalog, prepared->name, &position);
    memmove(catalog->entries + position + 1, catalog->entries + position,
            (catalog->count - position) * sizeof(entry *));
    catalog->entries[position] = prepared;
    catalog->count++;
    catalog->unpublished--;
    pthread_mutex_unlock(&catalog->lock);
}

static void forget(entry *gone) {
    gone->home->needed -= gone->needed;
    gone->home->loose -= gone->loose;
    gone->dropped = true;
    entry_release(gone);
}

void catalog_discard(entry *prepared) {
    catalog *catalog = prepared->home;
    pthread_mutex_lock(&catalog->lock);
    catalog->unpublished--;
    pthread_mutex_unlock(&catalog->lock);
    forget(prepared);
}

static void end_watches(entry *gone, znear_status ending, const char *reason) {
    gone->dropped = true;
    if (gone->index != NULL) znear_end_watches(gone->index, ending, reason);
}

void catalog_drop(entry *dropped) {
    catalog *catalog = dropped->home;
    size_t position;
    pthread_mutex_lock(&catalog->lock);
    search(catalog, dropped->name, &position);
    catalog->count--;
    memmove(catalog->entries + position, catalog->entries + position + 1,
            (catalog->count - position) * sizeof(entry *));
    pthread_mutex_unlock(&catalog->lock);
    end_watches(dropped, ZNEAR_ESTOPPED, WATCH_DROPPED);
    forget(dropped);
}

bool catalog_build_polytopes(catalog *catalog, error *error) {
    for (size_t i = 0; i < catalog->count; i++) {
        entry *entry = catalog->entries[i];
        if (entry->unbuilt.halfspaces == NULL) continue;
        struct error cause;
        if (!check_status(znear_polytope_new(&entry->unbuilt, &entry->polytope), &cause)) {
            set_error(error, cause.code, "cannot build the polytope '%s' again: %s", entry->name.bytes, cause.message);
            catalog_drop(entry);
            return false;
        }
        znear_free((void *)entry->unbuilt.halfspaces);
        entry->unbuilt.halfspaces = NULL;
        entry_measure(entry);
    }
    return true;
}

void catalog_exchange(catalog *catalog, struct catalog *other) {
    entry **entries = other->entries;
    size_t count = other->count;
    for (size_t i = 0; i < count; i++) entries[i]->home = catalog;
    pthread_mutex_lock(&catalog->lock);
    other->entries = catalog->entries;
    other->count = catalog->count;
    catalog->entries = entries;
    catalog->count = count;
    catalog->needed = other->needed;
    catalog->loose = other->loose;
    pthread_mutex_unlock(&catalog->lock);
    for (size_t i = 0; i < other->count; i++) end_watches(other->entries[i], ZNEAR_ESTOPPED, WATCH_INTERRUPTED);
}
