#include "catalog/entries.h"

bool catalog_init(catalog *catalog) {
    *catalog = (struct catalog){.lock = PTHREAD_MUTEX_INITIALIZER,
                                .cut = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
                                .entries = calloc(MAX_INDEXES, sizeof(entry *))};
    return catalog->entries != NULL;
}

void entry_release(entry *entry) {
    if (entry == NULL || atomic_fetch_sub(&entry->holders, 1) != 1) return;
    znear_index_free(entry->index);
    znear_polytope_free(entry->polytope);
    free((void *)entry->unbuilt.halfspaces);
    free(entry);
}

void catalog_destroy(catalog *catalog) {
    for (size_t i = 0; i < catalog->count; i++) entry_release(catalog->entries[i]);
    free(catalog->entries);
}

bool index_name_check(znear_text name, problem *problem) {
    bool good = name.size >= 1 && name.size <= MAX_INDEX_NAME_BYTES;
    for (size_t i = 0; good && i < name.size; i++) {
        char c = name.bytes[i];
        good = ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || (c >= '0' && c <= ':') || c == '_' || c == '-' || c == '.';
    }
    return good ||
           REFUSE(problem, INVALID, "an index's name is 1 to %d letters, digits and _ - . : characters, not '%.*s'",
                  MAX_INDEX_NAME_BYTES, TEXT_ARGS(name));
}

bool points_suit_index(const znear_config *config, size_t dimension, bool geo, problem *problem) {
    if (dimension == 0) return true;
    if (geo != (config->metric == ZNEAR_GEO))
        return REFUSE(problem, INVALID, "this index takes %s",
                      geo ? "coordinates, not lat and lon" : "lat and lon, not plain coordinates");
    return dimension == (size_t)config->dimension ||
           REFUSE(problem, INVALID, "row 0: the point has %zu coordinates, but the index has %d", dimension,
                  config->dimension);
}

entry *catalog_search(const catalog *catalog, znear_text name, size_t *position) {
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

bool refuse_unknown_index(znear_text name, problem *problem) {
    return index_name_check(name, problem) && REFUSE(problem, NOT_FOUND, "there is no index '%.*s'", TEXT_ARGS(name));
}

bool catalog_find_place(const catalog *catalog, znear_text name, size_t *position, problem *problem) {
    const entry *taken = catalog_search(catalog, name, position);
    if (taken != NULL)
        return REFUSE(problem, EXISTS, "there already is %s '%s'", taken->index != NULL ? "an index" : "a polytope",
                      taken->name.bytes);
    return index_name_check(name, problem) &&
           (catalog->count < MAX_INDEXES || REFUSE(problem, LIMIT, "a server holds at most %d indexes", MAX_INDEXES));
}

/* ---- Readers ---- */

bool entry_check_type(const entry *entry, entry_type wanted, problem *problem) {
    if ((entry->index != NULL) == (wanted == ENTRY_INDEX)) return true;
    return REFUSE(problem, INVALID, "'%s' is %s", entry->name.bytes,
                  wanted == ENTRY_INDEX ? "a polytope, not an index of points" : "an index of points, not a polytope");
}

bool catalog_has_place_for(catalog *catalog, znear_text name, problem *problem) {
    size_t position;
    pthread_mutex_lock(&catalog->lock);
    bool has_place = catalog_find_place(catalog, name, &position, problem);
    pthread_mutex_unlock(&catalog->lock);
    return has_place;
}

size_t catalog_count(catalog *catalog) {
    pthread_mutex_lock(&catalog->lock);
    size_t count = catalog->count;
    pthread_mutex_unlock(&catalog->lock);
    return count;
}

memory_use catalog_memory(catalog *catalog, znear_text name) {
    size_t position;
    pthread_mutex_lock(&catalog->lock);
    const entry *found = catalog_search(catalog, name, &position);
    memory_use use = {.total = catalog->bytes};
    if (found != NULL) use.used = found->bytes - found->spare_bytes, use.spare = found->spare_bytes;
    pthread_mutex_unlock(&catalog->lock);
    return use;
}
