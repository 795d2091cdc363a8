/* The named indexes and polytopes.
 *
 * One thread at a time, the writer, changes the catalog and its indexes. Readers lease an index; access.h says how the
 * two share it. */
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
    size_t bytes, spare_bytes; /* under the catalog's lock */

    pthread_rwlock_t live_lock; /* shared by short reads, and exclusive for a short write; guards the next two */
    znear_view *stand_in;       /* during a long write, the index as it was before */
    znear_info info;            /* of the live index, unless there is a stand-in */
    pthread_mutex_t turn;       /* held for a write, and for a long read by id */
    pthread_mutex_t
        turnstile; /* held while waiting for the turn, so that whoever just had it cannot get back in first */

    uint64_t trainings_logged; /* the writer's */
    uint64_t born;             /* in a cluster, tells it from earlier entries of the same name */
    znear_text name;           /* terminated */
} entry;

typedef struct catalog {
    pthread_mutex_t lock;
    pthread_rwlock_t cut; /* shared while readers are kept out of an index; exclusive to lease all at one moment */
    entry **entries;      /* by name */
    size_t count;
    size_t bytes, max_bytes; /* the latter is 0 for no limit */
    uint64_t next_born;      /* the writer's, for the entries it makes */
} catalog;

bool catalog_init(catalog *catalog);
void catalog_destroy(catalog *catalog);

bool index_name_check(znear_text name, problem *problem);

/* Refuses points of the wrong dimension or in the wrong columns. */
bool points_suit_index(const znear_config *config, size_t dimension, bool geo, problem *problem);

/* ---- Readers ---- */

/* An index that does not change while it is held, or a polytope, which has no view. Starts as {0}. */
typedef struct lease {
    entry *entry;
    const znear_view *view;
    bool live; /* the view is the live one, and writes wait for the lease to end; else it is a snapshot */
} lease;

/* The holder of a short lease works for a millisecond at most, waits for nothing, and takes no other. */
typedef enum lease_term { LEASE_SHORT, LEASE_LONG } lease_term;

/* Keeps what the lease holds if that is the index named. */
bool catalog_lease(catalog *catalog, znear_text name, lease_term term, lease *lease, problem *problem);

void lease_describe(const lease *lease, znear_info *info);

typedef enum entry_type { ENTRY_INDEX, ENTRY_POLYTOPE } entry_type;

/* Refuses a request that is meant for the other type. */
bool entry_check_type(const entry *entry, entry_type wanted, problem *problem);

/* Refuses a name that is wrong or taken, or one more than the catalog holds. Only the writer can rely on a yes. */
bool catalog_has_place_for(catalog *catalog, znear_text name, problem *problem);

size_t catalog_count(catalog *catalog);

/* Long leases of every index at one moment, by name; NULL if memory ran out. */
lease *catalog_lease_all(catalog *catalog, size_t *count);

void lease_end(lease *lease);
void lease_end_view(lease *lease); /* keeps the entry, for the next catalog_lease() */
void leases_free(lease *leases, size_t count);

/* Waits until no write is under way, keeps further ones waiting, and renews the lease to match the live index. */
void lease_take_turn(lease *lease);
void lease_end_turn(lease *lease);

typedef struct memory_use {
    size_t total;       /* of all indexes */
    size_t used, spare; /* of one: what it fills, and what it could fill without growing */
} memory_use;

memory_use catalog_memory(catalog *catalog, znear_text name);

/* ---- The writer ---- */

/* `outcome` may be NULL. */
bool catalog_apply(catalog *catalog, const record *record, int64_t now, znear_outcome *outcome, problem *problem);

/* What a write from clients needs beside that. */
typedef struct write_attempt {
    bool only_if_short;    /* do nothing if it would take long or wait ... */
    bool put_off;          /* ... and say so here */
    problem *row_problems; /* as write_apply() sets it */
} write_attempt;

/* As catalog_apply(), for a RECORD_WRITE. */
bool catalog_write(catalog *catalog, const record *write, int64_t now, write_attempt *attempt, znear_outcome *outcome,
                   problem *problem);

/* On success the polytope is the catalog's, and *built is NULL. */
bool catalog_add_polytope(catalog *catalog, znear_text name, znear_polytope **built, problem *problem);

/* catalog_apply() only notes a RECORD_POLYTOPE, so that recovery builds none that a later record drops. This builds
 * them, before there are readers. It drops the first that cannot be built and fails; call it again to go on. */
bool catalog_build_polytopes(catalog *catalog, problem *problem);

/* NULL if there is none. */
const entry *catalog_find(const catalog *catalog, znear_text name);

/* As znear_widen(). */
bool catalog_widen(catalog *catalog, znear_text name, const znear_config *config, int64_t now, problem *problem);

/* Readers pass from all the entries of one to all those of the other. Only `catalog` has
 * readers. */
void catalog_exchange(catalog *catalog, struct catalog *other);

enum { CATALOG_LOOKAHEAD = 64 };

/* Starts fetching what the next few records of one row will touch, so that their cache misses overlap. */
void catalog_prefetch(catalog *catalog, const record *records, size_t count);

/* Does a little of the upkeep that is due by `now` in the index at `position`. Returns whether there is more. */
bool catalog_tidy(catalog *catalog, size_t position, int64_t now);

/* True, once, when the index at `position` has learnt something that the log lacks. The record borrows from it. */
bool catalog_take_training(catalog *catalog, size_t position, record *record);
