/* The interface of a search structure.
 *
 * A kind keeps records in pages, takes its memory from the store's heap, and never changes an object that a snapshot
 * can see. Everything else is done once for all kinds, above this line: checking input, schemas, conditions,
 * expiry, atomic batches, snapshots, paging and shaping results. */
#pragma once

#include <stdio.h>

#include "filter/filter.h"
#include "geometry/region.h"
#include "records/hit.h"
#include "records/record.h"
#include "space/order.h"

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

/* The fields that keep postings. They are declared with the index, and never change between text and numbers. */
typedef struct indexed_fields {
    int count;
    uint8_t columns[ZNEAR_MAX_INDEXED_FIELDS];
} indexed_fields;

/* What a kind is built on. It outlives the structure and its snapshots. */
typedef struct ground {
    space space;
    schema schema;
    indexed_fields indexed;
    const struct kind *kind;
    znear_tuning tuning;
    training *training; /* may be NULL; only load() replaces it */
    dictionary *_Atomic dictionaries[ZNEAR_MAX_FIELDS];

    ALIGNED heap heap;
    int field_count; /* the writer's: no record has more */
} ground;

/* The writer's side of a structure. */
typedef struct structure structure;

enum { MAX_SHIFTS = 9 };

/* One version of a structure: all that a reader needs. */
typedef struct roots {
    const void *root[1 + ZNEAR_MAX_INDEXED_FIELDS + MAX_SHIFTS];
    size_t changes;    /* that a rebuild would take in */
    size_t id_buckets; /* of the writer's id table, for revert() */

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
    const filter *filters; /* in place of that, one for each query of a batch, if the reader takes them; or NULL */
    struct listed *listed; /* the only points that can match, if they are known */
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
    bool (*takes_filters)(
        const search *search); /* whether nearest() should be given filters like search->filter; may be NULL */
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
    size_t count;
    bool bare;           /* the rows have only points and integer ids, and so need no read() ... */
    const uint64_t *ids; /* ... these, or if NULL those from `first_id` on */
    uint64_t first_id;
    /* Starts fetching some rows. */
    void (*prefetch)(const struct shipment *shipment, const uint32_t *rows, size_t count);
    /* Makes a row's record, storing its text. */
    znear_status (*read)(struct shipment *shipment, size_t row, record *record);
} shipment;

/* Of a bare row. */
INLINE uint64_t shipped_id(const shipment *shipment, size_t row) {
    return shipment->ids != NULL ? shipment->ids[row] : shipment->first_id + row;
}

/* Kinds that store doubles are asked for at most this many neighbours by nearest(), and for more by a cursor. */
enum { SHORT_K = 64 };

/* Some columns, by number. */
typedef struct column_list {
    int count;
    uint8_t numbers[ZNEAR_MAX_FIELDS];
} column_list;

enum { MOST_PENDING = 64 };

/* A row that is about to be written. */
typedef struct pending_row {
    sought_text id;
    const double *point;        /* as given; NULL if it has none */
    const column_list *columns; /* that it sets; NULL if they are not known, or it may touch all */
    bool removes;

    /* For prefetch() to note, and put() to use. They start as zero. */
    bool has_position;
    uint32_t leaf; /* the number of the one that the point will likely enter */
    position position;
} pending_row;

/* A row with an id and no more. The position is large, and is left unset. */
INLINE void pending_row_of_id(pending_row *row, sought_text id) {
    row->id = id;
    row->point = NULL;
    row->columns = NULL;
    row->removes = row->has_position = false;
    row->leaf = 0;
}

typedef struct writer {
    znear_status (*create)(ground *ground, structure **out);
    void (*destroy)(structure *structure);
    size_t (*bytes)(const structure *structure); /* outside the heap */
    znear_status (*check)(const structure *structure);

    /* Fills a structure just made, off the writer's thread. NULL in a kind that is never rebuilt. */
    znear_status (*load)(structure *structure, cargo *cargo);

    /* Puts a whole shipment, within a transaction and after expect(), or else clears *taken. May be NULL. */
    znear_status (*fill)(structure *structure, shipment *shipment, bool *taken);

    /* Makes room for this many more ids, which takes time in proportion to the points if spare_ids() is less. */
    znear_status (*expect)(structure *structure, size_t more_points);
    size_t (*spare_ids)(const structure *structure);

    /* Generous for what one put() or remove() allocates on average, copies included, with up to so many fields. */
    size_t (*row_bytes)(const structure *structure, int field_count);

    /* After reserve(), one put(), remove() or find_expired(), and `extra` heap, cannot fail. Text is the caller's. */
    znear_status (*reserve)(structure *structure, heap_cost extra);
    /* Overlaps the cache misses that the rows will cause. */
    void (*prefetch)(structure *structure, pending_row *rows, int count);
    /* These change nothing, and so may overlap other reads of the live structure. */
    void (*prefetch_ids)(const structure *structure, const sought_text *ids, int count);
    point_ref (*find)(const structure *structure, const sought_text *id);
    /* The record is whole if `replaced` is NULL, and otherwise a change to that point. */
    void (*put)(structure *structure, point_ref replaced, const record *record);
    void (*remove)(structure *structure, point_ref point);

    /* A point that expired by `now`, or else NULL after a step towards a later soonest(). NULL in a layered kind. */
    point_ref (*find_expired)(structure *structure, int64_t now);
    /* Tightens what writes have left loose, among about `most` points, and adds their number to *done. May be NULL. */
    znear_status (*tidy)(structure *structure, size_t most, size_t *done);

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
