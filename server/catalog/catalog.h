/* The named indexes and polytopes.
 *
 * Each index has one writer at a time, who holds its `write_lock`. Readers lease an index; lease.h says how the two
 * share it. Those who create, drop or rename an entry make sure that no one else uses those names to write meanwhile.
 */
#pragma once

#include <stdatomic.h>

#include "base/fair_lock.h"
#include "base/name_patterns.h"
#include "catalog/engine_write.h"
#include "catalog/names.h"

/* A number for each of an index's slots for fields, in use or not, which stays with a field until that is dropped, and
 * is never given again. By these a shard tells which of its fields are gone or renamed in another's definition. */
typedef struct field_serials {
    uint32_t of_slot[ZNEAR_MAX_FIELDS]; /* rising */
} field_serials;

static inline field_serials first_field_serials(void) {
    field_serials serials;
    for (uint32_t slot = 0; slot < ZNEAR_MAX_FIELDS; slot++) serials.of_slot[slot] = slot;
    return serials;
}

/* It grows with each field that is dropped. */
static inline uint32_t field_serials_last(const field_serials *serials) {
    return serials->of_slot[ZNEAR_MAX_FIELDS - 1];
}

static inline bool field_serials_are_first(const field_serials *serials) {
    return field_serials_last(serials) == ZNEAR_MAX_FIELDS - 1;
}

typedef enum entry_state {
    ENTRY_IN_USE,
    ENTRY_DROPPED,
    ENTRY_REPLACED, /* by a rename or an exchange of catalogs, so its name may still have an entry */
} entry_state;

/* An index or, if `index` is NULL, a polytope. That never changes, and needs neither views nor locks. */
typedef struct entry {
    atomic_size_t holders;
    struct catalog *home;
    znear_polytope *polytope;
    znear_polytope_config unbuilt; /* during recovery; owns its halfspaces */
    znear_index *index;
    znear_config fixed_config;   /* only the dimension, metric, p, text_ids and zones, which need no lock */
    atomic_size_t needed, loose; /* as in znear_usage, after the latest write */
    _Atomic int64_t next_expiry;
    _Atomic uint64_t version; /* counts the writes that have ended; a later lease has all of them */

    pthread_rwlock_t live_lock;  /* shared by short reads, and exclusive for a short write; guards the next four */
    znear_view *reader_snapshot; /* during a long write, the index as it was before */
    bool closed;                 /* a long write has no reader snapshot, so readers wait */
    znear_info info;             /* of the live index, unless there is a reader snapshot or it is closed */
    field_serials field_serials;
    atomic_bool evicting; /* a write needs the memory that the index's snapshots would keep */

    fair_lock write_lock; /* also held for a long read by id; guards changes to the next two */
    _Atomic entry_state state;
    uint64_t trainings_logged;

    uint64_t creation_version; /* in a cluster, tells it from earlier entries of the same name */
    uint64_t local_identity;   /* does the same in a single server, until that stops */
    name_buffer name;          /* changes under both the write lock and the catalog's; readers use their lease's */
    atomic_size_t renames;     /* how often it has */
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
    atomic_size_t abandoned_bytes;  /* of the staged indexes dropped since a snapshot was last begun */
    size_t max_bytes;               /* 0 for no limit */
    int threads;                    /* that building an index may use */
    bool has_readers;               /* false during recovery */
    uint64_t next_creation_version; /* for the entries that a cluster's one writer makes */
} catalog;

/* Why a watch ends with ZNEAR_ESTOPPED. After the second, its client should open it again. */
#define WATCH_DROPPED "the watched index or zone set was dropped"
#define WATCH_INTERRUPTED "the node has missed changes to the watched index or zone set"

bool catalog_init(catalog *catalog);
void catalog_destroy(catalog *catalog);

/* Refuses points of the wrong dimension or in the wrong columns. */
bool points_suit_index(const znear_config *config, size_t dimension, bool geo, error *error);

/* ---- Finding entries ---- */

/* The entry stays allocated until it is released, even if it is dropped. NULL if there is none. */
entry *catalog_hold(catalog *catalog, znear_text name);
entry *catalog_hold_at(catalog *catalog, size_t position);
entry *entry_retain(entry *entry);
void entry_release(entry *entry);

/* For a thread that has neither its write lock nor a lease. */
name_buffer entry_present_name(const entry *entry);

typedef enum entry_type { ENTRY_INDEX, ENTRY_POLYTOPE } entry_type;

/* Stays through a rename, and differs in an entry that takes this one's name. */
static inline uint64_t entry_identity(const entry *entry) {
    return entry->creation_version != 0 ? entry->creation_version : entry->local_identity;
}

/* Refuses a request that is meant for the other type. */
bool entry_check_type(const entry *entry, entry_type wanted, error *error);

/* Refuses a name that is taken. A yes may be out of date at once. */
bool catalog_has_no(catalog *catalog, znear_text name, error *error);

/* Refuses a name that is wrong or taken, or one more than the catalog holds. A yes may be out of date at once. */
bool catalog_has_place_for(catalog *catalog, znear_text name, error *error);

/* Staged indexes are not counted. */
size_t catalog_count(catalog *catalog);

/* False if there are no more than `position` staged indexes. */
bool catalog_staged_name(catalog *catalog, size_t position, name_buffer *name);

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
    size_t renames;    /* the entry's, when it was found */
    uint32_t last_field_serial; /* as of the view */
    name_buffer name;           /* under which it was found */
} lease;

/* The holder of a short lease works for a millisecond at most, waits for nothing, and takes no other. */
typedef enum lease_term { LEASE_SHORT, LEASE_LONG } lease_term;

/* Keeps what the lease holds if that is the index named. A short lease of a closed index is UNAVAILABLE. If the
 * index has been renamed since it was found, it is NOT_FOUND, so no view has a write that was made under another name.
 */
bool catalog_lease(catalog *catalog, znear_text name, lease_term term, lease *lease, error *error);

void lease_describe(const lease *lease, znear_info *info);

/* Snapshots at one moment of every index that matches the patterns and is not staged, by name. NULL if memory ran out,
 * or the watch ended a wait for a closed one. */
lease *catalog_lease_all(catalog *catalog, znear_text patterns, znear_watch watch, size_t *count);

/* The same of every index, staged or not, for whatever a log is to be replayed on. */
lease *catalog_lease_all_with_staged(catalog *catalog, size_t *count);

void lease_end(lease *lease);
void lease_end_view(lease *lease); /* keeps the entry, for the next catalog_lease() */
void leases_free(lease *leases, size_t count);

/* Waits until no write is under way, keeps further ones waiting, and renews the lease to match the live index. */
bool lease_block_writes(lease *lease, error *error);
void lease_unblock_writes(lease *lease);

/* ---- Creating, dropping and renaming ---- */

/* Makes the entry of a MUTATION_CREATE, or of a MUTATION_POLYTOPE. No one sees it until it is published. If `built` is
 * NULL the polytope is only noted; otherwise on success it is the entry's, and *built is NULL. */
bool catalog_prepare(catalog *catalog, const mutation *mutation, znear_polytope **built, entry **out, error *error);

/* One of these follows, and takes the entry over. */
void catalog_publish(entry *prepared);
void catalog_discard(entry *prepared);

/* The caller holds the entry and its write lock. */
void catalog_drop(entry *entry);

/* `replaced` has the name `to` and is dropped, or is NULL if none has. The caller holds both, and their write locks. */
void catalog_rename(entry *entry, znear_text to, struct entry *replaced);

/* Why a watch ends with ZNEAR_ECHANGED after that. */
#define WATCH_REPLACED "the watched index or zone set was replaced; open the watch again"

/* Refuses to start a watch on an entry that was dropped or renamed since it was held under `name`. */
bool entry_check_watchable(const entry *entry, znear_text name, error *error);

/* Builds the polytopes that were only noted, so that recovery builds none that a later mutation drops. It drops the
 * first that cannot be built and fails; call it again to go on. There are no readers yet. */
bool catalog_build_polytopes(catalog *catalog, error *error);

/* ---- For the only writer of a catalog: recovery, or a cluster's log ---- */

/* Writes are applied by `step`. `outcome` may be NULL. */
bool catalog_apply(catalog *catalog, const mutation *mutation, int64_t now, write_step *step, znear_outcome *outcome,
                   error *error);

/* NULL if there is none. */
const entry *catalog_find(const catalog *catalog, znear_text name);
const entry *catalog_find_created(const catalog *catalog, uint64_t creation_version);

/* Readers pass from all the entries of one to all those of the other. Only `catalog` has readers. */
void catalog_exchange(catalog *catalog, struct catalog *other);

/* As znear_rewind(), for every index. No write is under way. */
bool catalog_rewind(catalog *catalog, int64_t from, int64_t to, error *error);

/* As znear_shrink(), for every index, as far as there is memory for it. There are no readers yet. */
void catalog_shrink(catalog *catalog, int64_t now);
