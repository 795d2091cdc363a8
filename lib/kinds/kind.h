/* The interface of a search structure.
 *
 * A kind keeps records in pages, takes its memory from the store's heap, and never changes an object that the heap
 * calls shared. Everything else is done once for all kinds, above this line: checking input, schemas, conditions,
 * expiry, atomic batches, snapshots, paging and shaping results. */
#pragma once

#include <stdio.h>

#include "filter/filter.h"
#include "geometry/region.h"
#include "records/hit.h"

/* What a kind has learnt about its points. It never changes, and passes from store to store. */
typedef struct training {
    atomic_size_t holders;
    uint64_t generation; /* counts from 1 */
    size_t size;
    ALIGNED char bytes[];
} training;

/* With one holder, and its bytes unset. NULL if memory ran out. */
training *training_new(uint64_t generation, size_t size);
void training_release(training *training);

/* What a kind is built on. It outlives the structure and its snapshots. */
typedef struct ground {
    space space;
    schema schema;
    heap heap;
    const struct kind *kind;
    znear_tuning tuning;
    training *training; /* may be NULL; only load() replaces it */
} ground;

/* The writer's side of a structure. */
typedef struct structure structure;

enum { MAX_SHIFTS = 9 };

/* One version of a structure: all that a reader needs. */
typedef struct roots {
    const void *root[1 + ZNEAR_MAX_INDEXED_FIELDS + MAX_SHIFTS];
    size_t changes; /* that a rebuild would take in */

    /* Of a layered kind. */
    marks deleted;
    size_t recent; /* points outside the base */
    cell soonest;  /* no point expires earlier */
} roots;

/* The boxes of the pages that an enumerator has opened, as far as there is room. */
typedef struct trail {
    size_t count, room;
    double *lows, *highs;
} trail;

/* What searches of every sort have in common. */
typedef struct search {
    const struct reader *reader;
    const ground *ground;
    const structure *structure; /* readers use only what never changes */
    const roots *roots;
    filter filter;
    znear_watch watch;
    uint32_t work_since_asking;
    size_t thinning;     /* a range passes over this many matches after each that it gives */
    struct trail *trail; /* may be NULL */
    uint64_t blocks_examined, points_examined, exact_path;
} search;

/* Counts work, in blocks, and now and then asks the caller whether to go on. */
INLINE bool search_should_stop(search *search, uint32_t work) {
    enum { WORK_PER_QUESTION = 512 };

    search->work_since_asking += work;
    if (search->work_since_asking < WORK_PER_QUESTION) return false;
    search->work_since_asking = 0;
    return search->watch.stop != NULL && search->watch.stop(search->watch.context);
}

#define FAIL_STOPPED() FAIL(ZNEAR_ESTOPPED, "the search was stopped")

/* Which neighbours are wanted. */
typedef struct reach {
    double eps;
    double recall;        /* 0 if none is asked */
    size_t checks;        /* likewise */
    bool exact;           /* whatever the kind would do by default */
    double within;        /* infinite for no cap */
    size_t most;          /* a cursor will be asked for no more in all; 0 if that is not known */
    bool resumes;         /* only those that come after ... */
    double last_distance; /* ... this distance ... */
    sought_text last_id;  /* ... and id */
} reach;

/* Whether a hit is past the cap, or was on an earlier page. */
INLINE bool reach_excludes(const reach *reach, const schema *schema, hit found) {
    if (!UNLIKELY(reach->resumes) || found.distance > reach->last_distance) return found.distance > reach->within;
    if (found.distance < reach->last_distance) return true;
    const cell *id = ref_id(found.ref, schema->width);
    return schema->text_ids ? text_compare(cell_text(id), reach->last_id.text) <= 0
                            : (uint64_t)*id <= (uint64_t)reach->last_id.mark;
}

typedef struct promise {
    znear_guarantee guarantee;
    double bound;
} promise;

INLINE promise promise_of_eps(double eps) {
    return eps > 0 ? (promise){ZNEAR_FACTOR, 1 + eps} : (promise){ZNEAR_EXACT};
}

/* Matches in a region: how many, and their summary in one column. */
typedef struct tally {
    int column; /* or NO_COLUMN */
    bool any;   /* the first match is enough */
    size_t count;
    summary values;
} tally;

/* A lazy source of hits. It borrows its search, and the point or region it was opened with. */
typedef struct cursor {
    /* Appends at columns[*count] on, until *count is `most` or the hits run out. Stopping loses nothing. */
    znear_status (*next)(struct cursor *cursor, size_t most, const hit_columns *columns, size_t *count);
    /* Of a range only, and in place of next(): adds all the hits to a tally. */
    znear_status (*tally)(struct cursor *cursor, tally *tally);
    size_t (*bytes)(const struct cursor *cursor);
    void (*free)(struct cursor *cursor);
} cursor;

/* A batch of searches for the k nearest. Query i's hits go at i * k, in order, and their number in counts[i]. */
typedef struct asking {
    const reach *reach;
    int k;
    const double *points;
    size_t count;
    const hit_columns *columns;
    uint32_t *counts;
} asking;

/* The ways to search a structure, which is search->structure. */
typedef struct reader {
    znear_status (*nearest)(search *search, const asking *asked);
    znear_status (*open_nearest)(search *search, const reach *reach, const double *point, cursor **out);
    znear_status (*open_range)(search *search, const region *region, cursor **out); /* distances are left unset */
} reader;

/* The points that a structure is built from, which lie in another store with the same schema. */
typedef struct cargo {
    const point_ref *refs;
    size_t count;
    const atomic_bool *cancelled;
    size_t room; /* the memory that the build may take, which binds what is not in proportion to the points */
    /* Reads one, copying its text into the new store, and reserves for a put(). */
    znear_status (*read)(struct cargo *cargo, point_ref point, record *record);
} cargo;

INLINE bool cargo_is_cancelled(const cargo *cargo) {
    return UNLIKELY(atomic_load_explicit(cargo->cancelled, memory_order_relaxed));
}

#define CHECK_CANCELLED(cargo)                                                                                         \
    if (cargo_is_cancelled(cargo)) return FAIL_STOPPED()

/* The rows of a large put into an empty structure. Their ids are distinct. */
typedef struct shipment {
    const double *points;
    const uint64_t *ids; /* may be NULL; only for fetching ahead */
    size_t count;
    /* Makes a row's record, storing its text. */
    znear_status (*read)(struct shipment *shipment, size_t row, record *record);
} shipment;

INLINE void shipment_prefetch(const shipment *shipment, const schema *schema, size_t row) {
    __builtin_prefetch(shipment->points + row * schema->dimension);
    if (shipment->ids != NULL) __builtin_prefetch(shipment->ids + row);
}

/* Kinds that store doubles are asked for at most this many neighbours by nearest(), and for more by a cursor. */
enum { SHORT_K = 64 };

/* Rows that are about to be written, in this order. */
enum { MOST_COMING = 16 };

typedef struct coming_rows {
    size_t count;
    uint64_t id_hashes[MOST_COMING];
    const double *destinations[MOST_COMING]; /* any may be NULL, or wrong */
    bool stay; /* there are no destinations, as the rows are deleted or keep their places */
} coming_rows;

typedef struct writer {
    znear_status (*create)(ground *ground, structure **out);
    void (*destroy)(structure *structure);
    size_t (*bytes)(const structure *structure); /* outside the heap */
    znear_status (*check)(const structure *structure);

    /* Fills a structure just made, off the writer's thread. NULL in a kind that is never rebuilt. */
    znear_status (*load)(structure *structure, cargo *cargo);

    /* Puts a whole shipment, within a transaction and after expect(), or does nothing and clears *taken. May be NULL.
     */
    znear_status (*fill)(structure *structure, shipment *shipment, bool *taken);

    /* After reserve(), one put() or remove() and `extra` bytes of heap cannot fail. Text is the caller's. */
    znear_status (*expect)(structure *structure, size_t more_points);
    znear_status (*reserve)(structure *structure, size_t extra);
    /* Overlaps the cache misses that the rows will cause. */
    void (*prefetch)(structure *structure, const coming_rows *rows);
    /* `destination`, unless NULL, is the point that a put() of this id would bring, so both can be sought at once. */
    point_ref (*find)(structure *structure, const sought_text *id, const double *destination);
    void (*put)(structure *structure, point_ref replaced, const record *record);
    void (*remove)(structure *structure, point_ref point);

    /* Versions. revert() follows heap_abort(), and cannot fail. */
    void (*freeze)(const structure *structure, roots *out);
    void (*revert)(structure *structure, const roots *roots);
    /* No point of that version expires earlier than this. */
    cell (*soonest)(const structure *structure, const roots *roots);
} writer;

typedef struct kind {
    const char *name;
    int max_dimension;
    bool single; /* it stores floats */
    const writer *writer;
    const reader *reader;
    const struct base_kind *base; /* of a layered kind */

    /* Refuses a config that it cannot serve, and moves the tuning that it knows to *taken, with defaults filled in.
     * May be NULL. */
    znear_status (*admit)(znear_config *config, znear_tuning *taken);
    /* What nearest() guarantees, or a stream if k is 0. NULL if that is the eps asked for. */
    promise (*promise)(const ground *ground, const reach *reach, size_t k);
    void (*explain)(const structure *structure, znear_method *method);
    /* The generation of a training, or 0 if it cannot be used. May be NULL. */
    uint64_t (*judge_training)(const ground *ground, znear_text training);
} kind;

extern const kind morton_kind, array_kind, shifted_kind, kdtree_kind, voronoi_kind;
extern const kind forest_kind, kmeans_kind, auto_kdtree_kind, auto_vectors_kind;

#define DEFAULT_RECALL 0.95

/* The admit() of both kinds named `auto`. */
znear_status auto_admit(znear_config *config, znear_tuning *taken);

INLINE promise promise_for(const ground *ground, const reach *reach, size_t k) {
    return ground->kind->promise != NULL ? ground->kind->promise(ground, reach, k) : promise_of_eps(reach->eps);
}

/* Finds the kind for a config, and completes the config's dimension and tuning. */
znear_status kind_choose(znear_config *config, const kind **out);

#define EXPLAIN(method, ...) snprintf((method)->text, sizeof(method)->text, __VA_ARGS__)
