/* The named indexes and polytopes, and the snapshot of each index that readers currently see.
 *
 * One thread, the writer, changes the catalog and its indexes. Readers borrow published snapshots and never wait for
 * it, except to read by id, which the engine does on the live index. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/limits.h"
#include "catalog/record.h"

/* An index or, if `index` is NULL, a polytope. That never changes, and needs neither views nor turns. */
typedef struct entry {
    atomic_size_t holders;
    const struct catalog *home; /* the writer's */
    znear_polytope *polytope;
    znear_polytope_config unbuilt; /* during recovery; owns its halfspaces */
    znear_index *index;
    znear_view *published; /* under the catalog's lock, as are the two sizes */
    size_t bytes, spare_bytes;
    pthread_mutex_t turn;       /* the writer's, while the live index is ahead of `published` */
    pthread_mutex_t gate;       /* held while waiting for the turn, so that no one who just had it gets back in first */
    struct entry *next_changed; /* these four are the writer's */
    znear_view *in_hand;
    bool changed;
    uint64_t trainings_logged;
    uint64_t born;   /* in a cluster, tells it from earlier entries of the same name */
    znear_text name; /* terminated */
} entry;

typedef struct catalog {
    pthread_mutex_t lock;
    entry **entries; /* by name */
    size_t count;
    size_t bytes, max_bytes; /* the latter is 0 for no limit */
    entry *changed;          /* those whose turn the writer holds */
    uint64_t next_born;      /* the writer's, for the entries it makes */
} catalog;

bool catalog_init(catalog *catalog);
void catalog_destroy(catalog *catalog);

bool index_name_check(znear_text name, problem *problem);

/* Refuses points of the wrong dimension or in the wrong columns. */
bool points_suit_index(const znear_config *config, size_t dimension, bool geo, problem *problem);

/* ---- Readers ---- */

/* An index as it was published at one moment, or a polytope, which has no view. Starts as {0}. */
typedef struct lease {
    entry *entry;
    znear_view *view;
} lease;

/* Keeps what the lease holds if that is the index named. */
bool catalog_lease(catalog *catalog, znear_text name, lease *lease, problem *problem);

typedef enum entry_type { ENTRY_INDEX, ENTRY_POLYTOPE } entry_type;

/* Refuses a request that is meant for the other type. */
bool entry_check_type(const entry *entry, entry_type wanted, problem *problem);

/* Refuses a name that is wrong or taken, or one more than the catalog holds. Only the writer can rely on a yes. */
bool catalog_has_place_for(catalog *catalog, znear_text name, problem *problem);

size_t catalog_count(catalog *catalog);

/* Leases of every index, by name; NULL if memory ran out. */
lease *catalog_lease_all(catalog *catalog, size_t *count);

void lease_end(lease *lease);
void leases_free(lease *leases, size_t count);

/* Takes the turn at the live index, and renews the lease to match it. Without `wait`, false if the writer has it. */
bool lease_take_turn(catalog *catalog, lease *lease, bool wait);
void lease_end_turn(lease *lease);

typedef struct memory_use {
    size_t total;       /* of all indexes */
    size_t used, spare; /* of one: what it fills, and what it could fill without growing */
} memory_use;

memory_use catalog_memory(catalog *catalog, znear_text name);

/* ---- The writer ---- */

/* `outcome` may be NULL. The change to an existing index shows after catalog_publish(). */
bool catalog_apply(catalog *catalog, const record *record, int64_t now, znear_outcome *outcome, problem *problem);

/* On success the polytope is the catalog's, and *built is NULL. */
bool catalog_add_polytope(catalog *catalog, znear_text name, znear_polytope **built, problem *problem);

/* catalog_apply() only notes a RECORD_POLYTOPE, so that recovery builds none that a later record drops. This builds
 * them, before there are readers. It drops the first that cannot be built and fails; call it again to go on. */
bool catalog_build_polytopes(catalog *catalog, problem *problem);

/* NULL if there is none. */
const entry *catalog_find(const catalog *catalog, znear_text name);

/* As znear_widen(), and publishes. */
bool catalog_widen(catalog *catalog, znear_text name, const znear_config *config, int64_t now, problem *problem);

/* Readers pass from all the entries of one to all those of the other. Both are published, and only `catalog` has
 * readers. */
void catalog_exchange(catalog *catalog, struct catalog *other);

enum { CATALOG_LOOKAHEAD = 16 };

/* Starts fetching what the next few records will touch, so that their cache misses overlap. */
void catalog_prefetch(catalog *catalog, const record *records, size_t count);

/* Does a little of the upkeep that is due by `now` in the index at `position`. Returns whether there is more. */
bool catalog_tidy(catalog *catalog, size_t position, int64_t now);

/* True, once, when the index at `position` has learnt something that the log lacks. The record borrows from it. */
bool catalog_take_training(catalog *catalog, size_t position, record *record);

void catalog_publish(catalog *catalog);
