#include "catalog/access.h"

#include <assert.h>
#include <unistd.h>

#include "catalog/entries.h"

/* Readers cannot do without it, and a few bytes will come free. */
static znear_view *snapshot_of(const entry *entry) {
    znear_view *view;
    while (znear_snapshot_take(entry->index, &view) != ZNEAR_OK) usleep(10000);
    return view;
}

static void wait_for_turn(entry *entry) {
    pthread_mutex_lock(&entry->turnstile);
    pthread_mutex_lock(&entry->turn);
    pthread_mutex_unlock(&entry->turnstile);
}

/* False if someone has the turn, or waits for it. */
static bool try_for_turn(entry *entry) {
    if (pthread_mutex_trylock(&entry->turnstile) != 0) return false;
    bool got = pthread_mutex_trylock(&entry->turn) == 0;
    pthread_mutex_unlock(&entry->turnstile);
    return got;
}

/* ---- The writer ---- */

static void exclude_readers(catalog *catalog, entry *entry) {
    pthread_rwlock_rdlock(&catalog->cut);
    pthread_rwlock_wrlock(&entry->live_lock);
}

static void admit_readers(catalog *catalog, entry *entry) {
    pthread_rwlock_unlock(&entry->live_lock);
    pthread_rwlock_unlock(&catalog->cut);
}

bool write_begin(catalog *catalog, entry *entry, bool takes_long, bool wait) {
    if (wait)
        wait_for_turn(entry);
    else if (!try_for_turn(entry))
        return false;
    znear_view *before = takes_long ? snapshot_of(entry) : NULL;
    exclude_readers(catalog, entry);
    if (before == NULL) return true;
    entry->stand_in = before;
    admit_readers(catalog, entry);
    return true;
}

void entry_describe(entry *entry) {
    znear_describe(znear_live(entry->index), &entry->info);
}

void entry_count_bytes(catalog *catalog, entry *entry) {
    size_t bytes = entry->info.bytes + entry->info.rebuild_bytes; /* Room for the next rebuild is set aside. */
    catalog->bytes += bytes - entry->bytes;
    entry->bytes = bytes;
    entry->spare_bytes = entry->info.spare_bytes;
}

void write_end(catalog *catalog, entry *entry) {
    znear_view *stale = entry->stand_in;
    if (stale != NULL) {
        exclude_readers(catalog, entry);
        entry->stand_in = NULL;
    }
    entry_describe(entry);
    admit_readers(catalog, entry);
    pthread_mutex_unlock(&entry->turn);
    znear_snapshot_release(stale);
    if (entry->info.bytes + entry->info.rebuild_bytes == entry->bytes && entry->info.spare_bytes == entry->spare_bytes)
        return;
    pthread_mutex_lock(&catalog->lock);
    entry_count_bytes(catalog, entry);
    pthread_mutex_unlock(&catalog->lock);
}

/* ---- Readers ---- */

/* No short write is under way. */
static znear_view *pin(const entry *entry) {
    return entry->stand_in != NULL ? znear_snapshot_retain(entry->stand_in) : snapshot_of(entry);
}

void lease_end_view(lease *lease) {
    assert(!lease->live || lease->entry != NULL);
    if (lease->live)
        pthread_rwlock_unlock(&lease->entry->live_lock);
    else
        znear_snapshot_release((znear_view *)lease->view);
    lease->view = NULL;
    lease->live = false;
}

void lease_end(lease *lease) {
    lease_end_view(lease);
    entry_release(lease->entry);
    lease->entry = NULL;
}

static void open_view(lease *lease, lease_term term) {
    entry *entry = lease->entry;
    pthread_rwlock_rdlock(&entry->live_lock);
    lease->live = term == LEASE_SHORT && entry->stand_in == NULL;
    lease->view = lease->live ? znear_live(entry->index) : pin(entry);
    if (!lease->live) pthread_rwlock_unlock(&entry->live_lock);
}

bool catalog_lease(catalog *catalog, znear_text name, lease_term term, lease *lease, problem *problem) {
    if (lease->entry == NULL || compare_names(lease->entry->name, name) != 0) {
        lease_end(lease);
        pthread_mutex_lock(&catalog->lock);
        lease->entry = catalog_search(catalog, name, &(size_t){0});
        if (lease->entry != NULL) lease->entry->holders++;
        pthread_mutex_unlock(&catalog->lock);
        if (lease->entry == NULL) return refuse_unknown_index(name, problem);
    }
    if (lease->view == NULL && lease->entry->index != NULL) open_view(lease, term);
    return true;
}

void lease_describe(const lease *lease, znear_info *info) {
    if (lease->live)
        *info = lease->entry->info;
    else
        znear_describe(lease->view, info);
}

/* All at one moment, so that a backup never has a later write without an earlier one. */
lease *catalog_lease_all(catalog *catalog, size_t *count) {
    pthread_rwlock_wrlock(&catalog->cut);
    pthread_mutex_lock(&catalog->lock);
    lease *leases = calloc(catalog->count + 1, sizeof *leases);
    *count = leases != NULL ? catalog->count : 0;
    for (size_t i = 0; i < *count; i++) {
        leases[i].entry = catalog->entries[i];
        leases[i].entry->holders++;
    }
    pthread_mutex_unlock(&catalog->lock);
    for (size_t i = 0; i < *count; i++)
        if (leases[i].entry->index != NULL) leases[i].view = pin(leases[i].entry);
    pthread_rwlock_unlock(&catalog->cut);
    return leases;
}

void leases_free(lease *leases, size_t count) {
    for (size_t i = 0; i < count; i++) lease_end(&leases[i]);
    free(leases);
}

void lease_take_turn(lease *lease) {
    lease_end_view(lease);
    wait_for_turn(lease->entry);
    lease->view = snapshot_of(lease->entry);
}

void lease_end_turn(lease *lease) {
    pthread_mutex_unlock(&lease->entry->turn);
}
