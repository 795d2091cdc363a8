/* The named indexes and polytopes.
 *
 * Each index has one writer at a time, who holds its `write_lock`. Readers lease an index; access.h says how the two
 * share it. Those who create or drop an entry make sure that no one else does so under the same name meanwhile. */
#pragma once

#include <stdatomic.h>

#include "base/fair_lock.h"
#include "base/limits.h"
#include "base/name_patterns.h"
#include "catalog/engine_write.h"

/* An index or, if `index` is NULL, a polytope. That never changes, and needs neither views nor locks. */
typedef struct entry {
    atomic_size_t holders;
    struct catalog *home;
    znear_polytope *polytope;
    znear_polytope_config unbuilt; /* during recovery; owns its halfspaces */
    znear_index *index;
    atomic_size_t needed, loose; /* as in znear_usage, after the latest write */
    _Atomic int64_t next_expiry;

    pthread_rwlock_t live_lock;  /* shared by short reads, and exclusive for a short write; guards the next three */
    znear_view *reader_snapshot; /* during a long write, the index as it was before */
    bool closed;                 /* a long write has no reader snapshot, so readers wait */
    znear_info info;             /* of the live index, unless there is a reader snapshot or it is closed */
    atomic_bool evicting;        /* a write needs the memory that the index's snapshots would keep */

    fair_lock write_lock; /* also held for a long read by id; guards changes to the next two */
    atomic_bool dropped;
    uint64_t trainings_logged;

    uint64_t creation_version; /* in a cluster, tells it from earlier entries of the same name */
    znear_text name;           /* terminated */
} entry;

typedef struct catalog {
    pthread_mutex_t lock; /* for the list */
    entry **entries;      /* by name */
    size_t count;
    size_t unpublished; /* entries that are prepared, and have a place kept */

    pthread_rwlock_t cut;           /* shared while readers are kept out of an index; exclusive to lease all at once */
    pthread_mutex_t cut_queue;      /* held around that, so that writers get in between two cuts */
    atomic_size_t needed, loose;    /* sums over the entries */
    atomic_size_t evicting;         /* how many entries have `evicting` set */
    size_t max_bytes;               /* 0 for no limit */
    int threads;                    /* that building an index may use */
    bool has_readers;               /* false during recovery */
    uint64_t next_creation_version; /* for the entries that a cluster's one writer makes */
} catalog;

bool catalog_init(catalog *catalog);
void catalog_destroy(catalog *catalog);

bool index_name_check(znear_text name, error *error);

/* Refuses points of the wrong dimension or in the wrong columns. */
bool points_suit_index(const znear_config *config, size_t dimension, bool geo, error *error);

/* ---- Finding entries ---- */

/* The entry stays allocated until it is released, even if it is dropped. NULL if there is none. */
entry *catalog_hold(catalog *catalog, znear_text name);
entry *catalog_hold_at(catalog *catalog, size_t position);
entry *entry_retain(entry *entry);
void entry_release(entry *entry);

bool refuse_unknown_index(znear_text name, error *error);

typedef enum entry_type { ENTRY_INDEX, ENTRY_POLYTOPE } entry_type;

/* Refuses a request that is meant for the other type. */
bool entry_check_type(const entry *entry, entry_type wanted, error *error);

/* Refuses a name that is wrong or taken, or one more than the catalog holds. A yes may be out of date at once. */
bool catalog_has_place_for(catalog *catalog, znear_text name, error *error);

size_t catalog_count(catalog *catalog);

/* No point of any index expires earlier. */
int64_t catalog_next_expiry(catalog *catalog);

/* What its limit leaves. */
size_t catalog_room(const catalog *catalog);

/* ---- Readers ---- */

/* An index that does not change while it is held, or a polytope, which has no view. Starts as {0}. */
typedef struct lease {
    entry *entry;
    const znear_view *view;
    bool live;         /* the view is the live one, and writes wait for the lease to end; else it is a snapshot */
    znear_watch watch; /* may end a long lease's wait for a write, with TIMEOUT */
} lease;

/* The holder of a short lease works for a millisecond at most, waits for nothing, and takes no other. */
typedef enum lease_term { LEASE_SHORT, LEASE_LONG } lease_term;

/* Keeps what the lease holds if that is the index named. A short lease of a closed index is UNAVAILABLE. */
bool catalog_lease(catalog *catalog, znear_text name, lease_term term, lease *lease, error *error);

void lease_describe(const lease *lease, znear_info *info);

/* The parts of an index's config that never change; the fields are left out. It needs no lease. */
znear_config entry_fixed_config(entry *entry);

/* Snapshots at one moment of every index that matches the patterns, by name. NULL if memory ran out, or the watch ended
 * a wait for a closed one. */
lease *catalog_lease_all(catalog *catalog, znear_text patterns, znear_watch watch, size_t *count);

void lease_end(lease *lease);
void lease_end_view(lease *lease); /* keeps the entry, for the next catalog_lease() */
void leases_free(lease *leases, size_t count);

/* Waits until no write is under way, keeps further ones waiting, and renews the lease to match the live index. */
bool lease_block_writes(lease *lease, error *error);
void lease_unblock_writes(lease *lease);

/* ---- Creating and dropping ---- */

/* Makes the entry of a MUTATION_CREATE, or of a MUTATION_POLYTOPE. No one sees it until it is published. If `built` is
 * NULL the polytope is only noted; otherwise on success it is the entry's, and *built is NULL. */
bool catalog_prepare(catalog *catalog, const mutation *mutation, znear_polytope **built, entry **out, error *error);

/* One of these follows, and takes the entry over. */
void catalog_publish(entry *prepared);
void catalog_discard(entry *prepared);

/* The caller holds the entry and its write lock. */
void catalog_drop(entry *entry);

/* Builds the polytopes that were only noted, so that recovery builds none that a later mutation drops. It drops the
 * first that cannot be built and fails; call it again to go on. There are no readers yet. */
bool catalog_build_polytopes(catalog *catalog, error *error);

/* ---- For the only writer of a catalog: recovery, or a cluster's log ---- */

/* Writes are applied by `step`. `outcome` may be NULL. */
bool catalog_apply(catalog *catalog, const mutation *mutation, int64_t now, write_step *step, znear_outcome *outcome,
                   error *error);

/* NULL if there is none. */
const entry *catalog_find(const catalog *catalog, znear_text name);

/* Readers pass from all the entries of one to all those of the other. Only `catalog` has readers. */
void catalog_exchange(catalog *catalog, struct catalog *other);

/* As znear_rewind(), for every index. No write is under way. */
bool catalog_rewind(catalog *catalog, int64_t from, int64_t to, error *error);

/* As znear_shrink(), for every index, as far as there is memory for it. There are no readers yet. */
void catalog_shrink(catalog *catalog, int64_t now);
