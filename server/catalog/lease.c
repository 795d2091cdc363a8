#include "catalog/lease.h"

#include <assert.h>
#include <unistd.h>

#include "base/memory.h"

/* Readers cannot do without it, and a few bytes will come free. */
static znear_view *snapshot_of(const entry *entry) {
    memory_priority before = memory_set_priority(MEMORY_VITAL);
    znear_view *view;
    while (znear_snapshot_take(entry->index, &view) != ZNEAR_OK) usleep(10000);
    memory_set_priority(before);
    return view;
}

/* ---- The writer ---- */

static void exclude_readers(entry *entry) {
    pthread_rwlock_rdlock(&entry->home->cut);
    pthread_rwlock_wrlock(&entry->live_lock);
}

static void admit_readers(entry *entry) {
    pthread_rwlock_unlock(&entry->live_lock);
    pthread_rwlock_unlock(&entry->home->cut);
}

void write_begin(entry *entry, reader_policy policy) {
    znear_view *before = policy == READERS_USE_READER_SNAPSHOT ? snapshot_of(entry) : NULL;
    exclude_readers(entry);
    if (policy == READERS_BLOCK) return;
    entry->reader_snapshot = before;
    entry->closed = policy == READERS_WAIT;
    admit_readers(entry);
}

void write_end(entry *entry) {
    znear_view *stale = entry->reader_snapshot;
    if (stale != NULL || entry->closed) {
        exclude_readers(entry);
        entry->reader_snapshot = NULL;
        entry->closed = false;
    }
    znear_describe(znear_live(entry->index), &entry->info);
    atomic_store_explicit(&entry->version, entry->version + 1, memory_order_relaxed);
    admit_readers(entry);
    znear_snapshot_release(stale);
    entry_measure(entry);
}

/* A watch of zones locks its index and then its zone set, so here too a zone set is locked last. */
bool entry_lock_replaced(entry *renamed, entry *replaced, znear_watch watch) {
    bool gives_way = renamed->fixed_config.zones;
    if (gives_way) fair_lock_release(&renamed->write_lock);
    bool locked = fair_lock_take_watching(&replaced->write_lock, HOLD_LONG, watch);
    if (gives_way) fair_lock_take(&renamed->write_lock, HOLD_LONG);
    return locked;
}

static void update_share(atomic_size_t *share, atomic_size_t *sum, size_t value) {
    size_t before = atomic_load_explicit(share, memory_order_relaxed);
    if (value == before) return;
    atomic_store_explicit(share, value, memory_order_relaxed);
    *sum += value - before;
}

bool entry_measure(entry *entry) {
    znear_usage usage = {.next_expiry = INT64_MAX};
    if (entry->index != NULL) usage = znear_measure(entry->index);
    if (entry->polytope != NULL) {
        znear_polytope_info info;
        znear_polytope_describe(entry->polytope, &info);
        usage.needed = info.bytes;
    }
    update_share(&entry->needed, &entry->home->needed, usage.needed);
    update_share(&entry->loose, &entry->home->loose, usage.loose);
    atomic_store_explicit(&entry->next_expiry, usage.next_expiry, memory_order_relaxed);
    return usage.has_snapshots;
}

bool entry_count_growth(entry *entry, size_t limit) {
    atomic_size_t *sum = &entry->home->needed;
    size_t needed = znear_measure(entry->index).needed, before = *sum;
    if (needed <= entry->needed) return true;
    do {
        if (before + needed - entry->needed > limit) return false;
    } while (!atomic_compare_exchange_weak(sum, &before, before + needed - entry->needed));
    entry->needed = needed;
    return true;
}

/* ---- Readers ---- */

/* No short write is under way, and the index is not closed. */
static znear_view *pin(const entry *entry) {
    return entry->reader_snapshot != NULL ? znear_snapshot_retain(entry->reader_snapshot) : snapshot_of(entry);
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

/* The name had no entry just after the rename, which came after the request did. */
static bool has_kept_name(const lease *lease, error *error) {
    return lease->entry->renames == lease->renames || refuse_unknown_index(name_text(&lease->name), error);
}

static bool pin_after_write(lease *lease, hold_term term, error *error) {
    entry *entry = lease->entry;
    if (!fair_lock_take_watching(&entry->write_lock, term, lease->watch)) return FAIL_TIMEOUT(error);
    if (!has_kept_name(lease, error)) {
        fair_lock_release(&entry->write_lock);
        return false;
    }
    lease->view = snapshot_of(entry);
    lease->last_field_serial = field_serials_last(&entry->field_serials);
    return true;
}

static bool open_view(lease *lease, lease_term term, error *error) {
    entry *entry = lease->entry;
    pthread_rwlock_rdlock(&entry->live_lock);
    if (!has_kept_name(lease, error)) {
        pthread_rwlock_unlock(&entry->live_lock);
        return false;
    }
    lease->last_field_serial = field_serials_last(&entry->field_serials);
    lease->live = term == LEASE_SHORT && entry->reader_snapshot == NULL && !entry->closed;
    if (!entry->closed) lease->view = lease->live ? znear_live(entry->index) : pin(entry);
    if (!lease->live) pthread_rwlock_unlock(&entry->live_lock);
    if (lease->view != NULL) return true;

    if (term == LEASE_SHORT) return FAIL(error, UNAVAILABLE, "the index is being written");
    if (!pin_after_write(lease, HOLD_SHORT, error)) return false;
    lease_unblock_writes(lease);
    return true;
}

/* Under the catalog's lock. */
static void hold(lease *lease, const entry *found) {
    if (found == NULL) return;
    lease->entry = entry_retain((entry *)found);
    lease->renames = found->renames;
    name_copy(&lease->name, name_text(&found->name));
}

bool catalog_lease(catalog *catalog, znear_text name, lease_term term, lease *lease, error *error) {
    if (lease->entry == NULL || lease->entry->renames != lease->renames ||
        compare_names(name_text(&lease->name), name) != 0) {
        lease_end(lease);
        pthread_mutex_lock(&catalog->lock);
        hold(lease, catalog_find(catalog, name));
        pthread_mutex_unlock(&catalog->lock);
        if (lease->entry == NULL) return refuse_unknown_index(name, error);
    }
    return lease->view != NULL || lease->entry->index == NULL || open_view(lease, term, error);
}

void lease_describe(const lease *lease, znear_info *info) {
    if (lease->live)
        *info = lease->entry->info;
    else
        znear_describe(lease->view, info);
}

bool lease_block_writes(lease *lease, error *error) {
    lease_end_view(lease);
    return pin_after_write(lease, HOLD_LONG, error);
}

void lease_unblock_writes(lease *lease) {
    fair_lock_release(&lease->entry->write_lock);
}

/* ---- Leasing all ---- */

typedef struct choice {
    znear_text patterns;
    bool with_staged;
} choice;

static lease *hold_all(catalog *catalog, choice chosen, size_t *count) {
    pthread_mutex_lock(&catalog->lock);
    size_t end = chosen.with_staged ? catalog->count : catalog_count_locked(catalog);
    lease *leases = calloc(end + 1, sizeof *leases);
    *count = 0;
    for (size_t i = 0; leases != NULL && i < end; i++) {
        const entry *each = catalog->entries[i];
        if (name_patterns_match(chosen.patterns, name_text(&each->name))) hold(&leases[(*count)++], each);
    }
    pthread_mutex_unlock(&catalog->lock);
    return leases;
}

/* All at one moment, so that a backup never has a later write without an earlier one. If an index is closed, it holds
 * that in *closed and returns NULL. */
static lease *try_to_lease_all(catalog *catalog, choice chosen, size_t *count, entry **closed) {
    pthread_mutex_lock(&catalog->cut_queue);
    pthread_rwlock_wrlock(&catalog->cut);
    lease *leases = hold_all(catalog, chosen, count);
    for (size_t i = 0; i < *count && *closed == NULL; i++) {
        if (leases[i].entry->closed)
            *closed = entry_retain(leases[i].entry);
        else if (leases[i].entry->index != NULL)
            leases[i].view = pin(leases[i].entry);
        leases[i].last_field_serial = field_serials_last(&leases[i].entry->field_serials);
    }
    pthread_rwlock_unlock(&catalog->cut);
    pthread_mutex_unlock(&catalog->cut_queue);
    if (*closed == NULL) return leases;
    leases_free(leases, *count);
    *count = 0;
    return NULL;
}

static lease *lease_all(catalog *catalog, choice chosen, znear_watch watch, size_t *count) {
    entry *closed = NULL;
    lease *leases = try_to_lease_all(catalog, chosen, count, &closed);
    /* It keeps the lock while it tries again, or the next write could close the index first. */
    while (closed != NULL && fair_lock_take_watching(&closed->write_lock, HOLD_SHORT, watch)) {
        entry *awaited = closed;
        closed = NULL;
        leases = try_to_lease_all(catalog, chosen, count, &closed);
        fair_lock_release(&awaited->write_lock);
        entry_release(awaited);
    }
    entry_release(closed);
    return leases;
}

lease *catalog_lease_all(catalog *catalog, znear_text patterns, znear_watch watch, size_t *count) {
    return lease_all(catalog, (choice){patterns}, watch, count);
}

lease *catalog_lease_all_with_staged(catalog *catalog, size_t *count) {
    return lease_all(catalog, (choice){EVERY_NAME, true}, (znear_watch){0}, count);
}

void leases_free(lease *leases, size_t count) {
    for (size_t i = 0; i < count; i++) lease_end(&leases[i]);
    free(leases);
}
