/* The list of entries: finding, adding, renaming and removing them. */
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
        int order = compare_names(name_text(&catalog->entries[*position]->name), name);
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

const entry *catalog_find_created(const catalog *catalog, uint64_t creation_version) {
    for (size_t i = 0; i < catalog->count; i++)
        if (catalog->entries[i]->creation_version == creation_version) return catalog->entries[i];
    return NULL;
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

name_buffer entry_present_name(const entry *entry) {
    pthread_mutex_lock(&entry->home->lock);
    name_buffer name = entry->name;
    pthread_mutex_unlock(&entry->home->lock);
    return name;
}

bool entry_check_watchable(const entry *entry, znear_text name, error *error) {
    entry_state state = entry->state; /* It is read once, since a rename may come at any moment. */
    if (state == ENTRY_REPLACED) return FAIL(error, UNAVAILABLE, WATCH_REPLACED);
    name_buffer present = entry_present_name(entry);
    return (state == ENTRY_IN_USE && compare_names(name_text(&present), name) == 0) ||
           refuse_unknown_index(name, error);
}

bool entry_check_type(const entry *entry, entry_type wanted, error *error) {
    if ((entry->index != NULL) == (wanted == ENTRY_INDEX)) return true;
    name_buffer name = entry_present_name(entry);
    return FAIL(error, INVALID, "'%.*s' is %s", TEXT_ARGS(name_as_given(name_text(&name))),
                wanted == ENTRY_INDEX ? "a polytope, not an index of points" : "an index of points, not a polytope");
}

/* Under the lock. */
static bool has_no(const catalog *catalog, znear_text name, error *error) {
    const entry *taken = catalog_find(catalog, name);
    if (taken == NULL) return true;
    const char *what = name_is_staged(name) ? "a staged index" : taken->index != NULL ? "an index" : "a polytope";
    return FAIL(error, EXISTS, "there already is %s '%.*s'", what, TEXT_ARGS(name_as_given(name)));
}

bool catalog_has_no(catalog *catalog, znear_text name, error *error) {
    pthread_mutex_lock(&catalog->lock);
    bool is_free = has_no(catalog, name, error);
    pthread_mutex_unlock(&catalog->lock);
    return is_free;
}

/* Under the lock. */
static bool has_place_for(const catalog *catalog, znear_text name, error *error) {
    return has_no(catalog, name, error) && index_name_check(name_as_given(name), error) &&
           (catalog->count + catalog->unpublished < MAX_INDEXES ||
            FAIL(error, LIMIT, "a server holds at most %d indexes", MAX_INDEXES));
}

bool catalog_has_place_for(catalog *catalog, znear_text name, error *error) {
    pthread_mutex_lock(&catalog->lock);
    bool has_place = has_place_for(catalog, name, error);
    pthread_mutex_unlock(&catalog->lock);
    return has_place;
}

size_t catalog_count_locked(const catalog *catalog) {
    size_t first_staged;
    search(catalog, znear_text_of("~"), &first_staged);
    return first_staged;
}

size_t catalog_count(catalog *catalog) {
    pthread_mutex_lock(&catalog->lock);
    size_t count = catalog_count_locked(catalog);
    pthread_mutex_unlock(&catalog->lock);
    return count;
}

bool catalog_staged_name(catalog *catalog, size_t position, name_buffer *name) {
    pthread_mutex_lock(&catalog->lock);
    position += catalog_count_locked(catalog);
    bool exists = position < catalog->count;
    if (exists) *name = catalog->entries[position]->name;
    pthread_mutex_unlock(&catalog->lock);
    return exists;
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

/* ---- Creating, dropping and renaming ---- */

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
    const znear_config *own = &made->info.config;
    made->fixed_config =
        (znear_config){own->dimension, own->metric, own->p, .text_ids = own->text_ids, .zones = own->zones};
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
    entry *made = znear_calloc(1, sizeof *made);
    if (made == NULL) return FAIL_MEMORY(error);
    *made = (entry){.holders = 1,
                    .home = catalog,
                    .next_expiry = INT64_MAX,
                    .field_serials = first_field_serials(),
                    .live_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
                    .creation_version = catalog->next_creation_version,
                    .local_identity = random_id()};
    if (!keep_place(catalog, name, error)) {
        entry_release(made);
        return false;
    }
    name_copy(&made->name, name);
    if (mutation->type == MUTATION_CREATE ? !make_index(made, mutation->config, error)
                                          : !take_polytope(made, &mutation->polytope, built, error)) {
        catalog_discard(made);
        return false;
    }
    entry_measure(made);
    *out = made;
    return true;
}

/* These two are under the lock. */
static void enlist(catalog *catalog, entry *added) {
    size_t position;
    search(catalog, name_text(&added->name), &position);
    memmove(catalog->entries + position + 1, catalog->entries + position,
            (catalog->count - position) * sizeof(entry *));
    catalog->entries[position] = added;
    catalog->count++;
}

static void unlist(catalog *catalog, const entry *removed) {
    size_t position;
    search(catalog, name_text(&removed->name), &position);
    catalog->count--;
    memmove(catalog->entries + position, catalog->entries + position + 1,
            (catalog->count - position) * sizeof(entry *));
}

void catalog_publish(entry *prepared) {
    catalog *catalog = prepared->home;
    pthread_mutex_lock(&catalog->lock);
    enlist(catalog, prepared);
    catalog->unpublished--;
    pthread_mutex_unlock(&catalog->lock);
}

static void forget(entry *gone) {
    gone->home->needed -= gone->needed;
    gone->home->loose -= gone->loose;
    entry_release(gone);
}

void catalog_discard(entry *prepared) {
    catalog *catalog = prepared->home;
    pthread_mutex_lock(&catalog->lock);
    catalog->unpublished--;
    pthread_mutex_unlock(&catalog->lock);
    forget(prepared);
}

/* The state changes first, so that a watch which starts too late to be ended here finds it. */
static void retire(entry *gone, entry_state state, znear_status ending, const char *reason) {
    gone->state = state;
    if (gone->index != NULL) znear_end_watches(gone->index, ending, reason);
}

void catalog_drop(entry *dropped) {
    catalog *catalog = dropped->home;
    pthread_mutex_lock(&catalog->lock);
    unlist(catalog, dropped);
    pthread_mutex_unlock(&catalog->lock);
    if (name_is_staged(name_text(&dropped->name))) catalog->abandoned_bytes += dropped->needed;
    retire(dropped, ENTRY_DROPPED, ZNEAR_ESTOPPED, WATCH_DROPPED);
    forget(dropped);
}

/* The watches of the old name end before the entry has the new one, so that none of that is ended by mistake. A watch
 * that starts in between would be missed, so readers are kept out meanwhile. */
void catalog_rename(entry *renamed, znear_text to, entry *replaced) {
    catalog *catalog = renamed->home;
    if (renamed->index != NULL) {
        write_begin(renamed, READERS_BLOCK);
        znear_end_watches(renamed->index, ZNEAR_ESTOPPED, "the watched index or zone set was renamed");
    }
    pthread_mutex_lock(&catalog->lock);
    if (replaced != NULL) unlist(catalog, replaced);
    unlist(catalog, renamed);
    name_copy(&renamed->name, to);
    renamed->renames++;
    enlist(catalog, renamed);
    pthread_mutex_unlock(&catalog->lock);
    if (renamed->index != NULL) write_end(renamed);
    if (replaced == NULL) return;
    retire(replaced, ENTRY_REPLACED, ZNEAR_ECHANGED, WATCH_REPLACED);
    forget(replaced);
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
    for (size_t i = 0; i < other->count; i++)
        retire(other->entries[i], ENTRY_REPLACED, ZNEAR_ESTOPPED, WATCH_INTERRUPTED);
}
