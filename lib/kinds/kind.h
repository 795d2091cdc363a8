/* The interface of a search structure.
 *
 * A kind keeps records in pages, takes its memory from the store's arena, and never changes an object that a snapshot
 * can see. Everything else is done once for all kinds, in index/: checking input, schemas, conditions,
 * expiry, atomic batches, snapshots, paging and shaping results. */
#pragma once

#include <stdio.h>

#include "filter/filter.h"
#include "geometry/confine.h"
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

/* The fields that keep postings. They are fixed for the life of a store, and never change between text and numbers. */
typedef struct indexed_fields {
    int count;
    uint8_t columns[ZNEAR_MAX_INDEXED_FIELDS];
} indexed_fields;

/* What every kind is given: the space, the schema and the memory of an index. It outlives the structure and its
 * snapshots. */
typedef struct index_context {
    space space;
    schema schema;
    indexed_fields indexed;
    const struct kind *kind;
    znear_tuning tuning;
    znear_precision precision; /* as configured; the space says what follows from it */
    int threads;               /* that building may use */
    training *training;        /* may be NULL; only load() replaces it */
    dictionary *_Atomic dictionaries[ZNEAR_MAX_FIELDS];

    ALIGNED cow_arena arena;
    int field_count; /* no record has more fields; only the writer reads it */
} index_context;

/* A kind's own search structure, which is opaque to all other code. */
typedef struct index_impl index_impl;

enum { MAX_SHIFTS = 9 };

/* One version of a structure: all that a reader needs. */
typedef struct version_roots {
    const void *root[1 + ZNEAR_MAX_INDEXED_FIELDS + MAX_SHIFTS];
    size_t changes;    /* the number of changes that a rebuild would take in */
    size_t id_buckets; /* of the writer's id table, for revert() */

    /* Of a layered kind. */
    tombstones deleted;
    overlay overlay; /* has the values that were updated in the base */
    size_t recent;   /* points outside the base */
    cell soonest;    /* no point expires earlier */
} version_roots;

/* The boxes of the pages that an enumerator has opened, as far as there is room. */
typedef struct block_trace {
    size_t count, room;
    double *lows, *highs;
} block_trace;

/* What searches of every sort have in common. */
typedef struct search {
    const struct kind_reader *reader;
    const index_context *context;
    const index_impl *impl; /* readers use only what never changes */
    const version_roots *roots;
    filter filter;
    const filter *filters; /* in place of `filter`, one for each query of a batch, if the reader takes them; or NULL */
    struct match_list *listed; /* the only points that can match, if they are known */
    znear_watch watch;
    uint32_t work_since_check;
    size_t thinning;           /* a range passes over this many matches after each that it gives */
    struct block_trace *trace; /* may be NULL */
    uint64_t blocks_examined, points_examined, exact_path;
} search;

/* Counts work, in blocks, and now and then asks the caller whether to go on. */
INLINE bool search_should_stop(search *search, uint32_t work) {
    enum { WORK_PER_CHECK = 512 };

    search->work_since_check += work;
    if (search->work_since_check < WORK_PER_CHECK) return false;
    search->work_since_check = 0;
    return search->watch.stop != NULL && search->watch.stop(search->watch.context);
}

/* Which neighbours a query wants, and how exactly. */
typedef struct knn_limits {
    double eps;
    double recall;        /* 0 if none is asked */
    size_t checks;        /* a budget of rows to check; 0 if none is given */
    bool exact;           /* asks for exact answers even of a kind that approximates by default */
    double within;        /* infinite for no cap */
    size_t most;          /* a cursor will be asked for no more in all; 0 if that is not known */
    bool resumes;         /* only hits after (last_distance, last_id) are wanted */
    double last_distance; /* of the previous page's last answer */
    id_key last_id;       /* of that answer too */
} knn_limits;

/* Whether a kind for vectors may miss neighbours. */
INLINE bool knn_limits_approximate(const knn_limits *limits) {
    return !limits->exact && (limits->recall > 0 || limits->checks > 0);
}

/* Whether a hit is past the cap, or was on an earlier page. The order is that of answer_compare(), but the last id
 * comes from a token, and so lies in no cell. */
INLINE bool knn_limits_exclude(const knn_limits *limits, const schema *schema, hit found) {
    if (!UNLIKELY(limits->resumes) || found.distance > limits->last_distance) return found.distance > limits->within;
    if (found.distance < limits->last_distance) return true;
    const cell *id = ref_id(found.ref, schema->width);
    return schema->text_ids ? text_compare(cell_text(id), limits->last_id.text) <= 0
                            : (uint64_t)*id <= (uint64_t)limits->last_id.fingerprint;
}

typedef struct guarantee {
    znear_guarantee guarantee;
    double bound;
} guarantee;

INLINE guarantee guarantee_of_eps(double eps) {
    return eps > 0 ? (guarantee){ZNEAR_FACTOR, 1 + eps} : (guarantee){ZNEAR_EXACT};
}

/* Matches in a region: how many, and their summary in one column. */
typedef struct aggregate {
    int column; /* or NO_COLUMN */
    bool any;   /* the first match is enough */
    size_t count;
    summary values;
    struct grid *grid; /* unless NULL, the matches go to its cells instead */
} aggregate;

/* A lazy source of hits. It borrows its search, and the point or region it was opened with. */
typedef struct hit_cursor {
    /* Appends at columns[*count] on, until *count is `most` or the hits run out. Stopping loses nothing. */
    znear_status (*next)(struct hit_cursor *cursor, size_t most, const hit_columns *columns, size_t *count);
    /* Of a range only, and in place of next(): adds all the hits to an aggregate. */
    znear_status (*aggregate)(struct hit_cursor *cursor, aggregate *aggregate);
    size_t (*bytes)(const struct hit_cursor *cursor);
    void (*free)(struct hit_cursor *cursor);
} hit_cursor;

/* A batch of searches for the k nearest. Query i's hits go at i * k, in order, and their number in counts[i]. */
typedef struct knn_batch {
    const knn_limits *limits;
    int k;
    const double *points;
    size_t count;
    const hit_columns *columns;
    uint32_t *counts;
    const double *caps; /* unless NULL, for each query, a distance beyond which a reader may leave hits out */
} knn_batch;

/* One exact search for the k nearest among all points. */
typedef struct knn_single {
    const double *point;
    double within; /* infinite for no cap */
    int k;
    hit_columns columns;

    uint32_t count, blocks_examined, points_examined; /* set with the answer */
} knn_single;

/* A batch of searches for all that lies within a radius. Each query's hits are appended to `found`, in order, and their
 * number goes in counts[i]. */
typedef struct radius_batch {
    double radius;
    const double *points;
    size_t count;
    const cell *ids; /* unless NULL, a query wants only the points with greater ids than its own, in any order */
    hit_list *found;
    uint32_t *counts;
    size_t most_hits; /* if `found` passes this, the search ends with FAIL_TOO_MANY_HITS() */
} radius_batch;

#define FAIL_TOO_MANY_HITS() FAIL(ZNEAR_ELIMIT, "there are too many hits to hold at once")

/* The ways to search a structure, which is search->impl. */
typedef struct kind_reader {
    znear_status (*nearest)(search *search, const knn_batch *batch);
    znear_status (*open_nearest)(search *search, const knn_limits *limits, const double *point, hit_cursor **out);
    znear_status (*open_range)(search *search, const region *region, hit_cursor **out); /* distances are left unset */

    /* The rest may be NULL. */
    znear_status (*within)(search *search, const radius_batch *batch); /* call it through search_within() */
    bool (*takes_filters)(const search *search); /* whether nearest() should be given filters like search->filter */
    /* Of recent points that leave the choice to their layered kind: as postings_list_rows(). */
    znear_status (*list_matches)(search *search, size_t most);
    /* A short cut, which needs no `search` set up. Returns false if it leaves the query to nearest(). */
    bool (*nearest_single)(knn_single *single, const index_impl *impl, const version_roots *roots);
} kind_reader;

/* The points that a structure is built from, which lie in another store with the same schema. */
typedef struct rebuild_input {
    const point_ref *refs;
    size_t count;
    const atomic_bool *cancelled;
    size_t room; /* the memory that the build may take, which binds what is not in proportion to the points */
    /* Reads one, copying its text into the new store, and reserves for a put(). */
    znear_status (*read)(struct rebuild_input *input, point_ref point, record *record);
} rebuild_input;

INLINE bool rebuild_input_is_cancelled(const rebuild_input *input) {
    return UNLIKELY(atomic_load_explicit(input->cancelled, memory_order_relaxed));
}

#define CHECK_CANCELLED(input)                                                                                         \
    if (rebuild_input_is_cancelled(input)) return FAIL_STOPPED()

/* The rows of a large put into an empty structure. Their ids are distinct. */
typedef struct bulk_input {
    const double *points;
    size_t count;
    bool bare;           /* the rows have only points and integer ids, and so need no read() */
    const uint64_t *ids; /* if NULL, integer ids count up from `first_id` */
    uint64_t first_id;
    const znear_text *text_ids; /* NULL if they are integers */
    /* Takes two rows that are yet to be read: each comes first as `later`, and then as `soon`. */
    void (*prefetch)(const struct bulk_input *input, size_t soon, size_t later);
    /* Makes a row's record, storing its text. */
    znear_status (*read)(struct bulk_input *input, size_t row, record *record);
} bulk_input;

/* A row's integer id. */
INLINE uint64_t bulk_input_id(const bulk_input *input, size_t row) {
    return input->ids != NULL ? input->ids[row] : input->first_id + row;
}

/* What id_tie() will say of the row. */
INLINE uint64_t bulk_input_tie(const bulk_input *input, size_t row) {
    return input->text_ids != NULL ? text_key(input->text_ids[row]).hash : bulk_input_id(input, row);
}

/* Kinds that are not for vectors are asked for at most this many neighbours by nearest(), and for more by a cursor. */
enum { SHORT_K = 64 };

/* Some columns, by number. */
typedef struct column_list {
    int count;
    uint8_t numbers[ZNEAR_MAX_FIELDS];
} column_list;

enum { MOST_PENDING = 64 };

/* A row that is about to be written. */
typedef struct pending_row {
    id_key id;
    const double *point;        /* as given; NULL if it has none */
    const column_list *columns; /* the columns that it sets; NULL if they are not known, or it may touch all */
    bool removes;

    /* For prefetch() to note, and put() to use. They start as zero. */
    bool has_position;
    uint32_t leaf; /* the number of the leaf that the point will likely enter */
    position position;
} pending_row;

/* A row with an id and no more. The position is large, and is left unset. */
INLINE void pending_row_of_id(pending_row *row, id_key id) {
    row->id = id;
    row->point = NULL;
    row->columns = NULL;
    row->removes = row->has_position = false;
    row->leaf = 0;
}

/* Up to MOST_PENDING rows to put, which have only points and integer ids. */
typedef struct bare_rows {
    const double *points;
    const uint64_t *ids;
    int count;
    uint64_t highest_id; /* no stored point has a higher one */
} bare_rows;

typedef struct kind_writer {
    znear_status (*create)(index_context *context, index_impl **out);
    void (*destroy)(index_impl *impl);
    size_t (*bytes)(const index_impl *impl); /* outside the arena */
    znear_status (*check)(const index_impl *impl);

    /* Fills a structure just made, off the writer's thread. NULL in a kind that is never rebuilt. */
    znear_status (*load)(index_impl *impl, rebuild_input *input);

    /* Puts a whole input, within a transaction and after expect(), or else clears *taken. May be NULL. */
    znear_status (*fill)(index_impl *impl, bulk_input *input, bool *taken);

    /* Makes room for this many more ids, which takes time in proportion to the points if spare_ids() is less. */
    znear_status (*expect)(index_impl *impl, size_t more_points);
    size_t (*spare_ids)(const index_impl *impl);

    /* Generous for what one put() or remove() allocates on average, copies included, with up to so many fields. */
    size_t (*row_bytes)(const index_impl *impl, int field_count);

    /* After reserve(), one put(), remove() or find_expired(), and `extra` arena, cannot fail. The caller stores any
     * text, within `extra`. */
    znear_status (*reserve)(index_impl *impl, arena_cost extra);
    /* Overlaps the cache misses that the rows will cause. */
    void (*prefetch)(index_impl *impl, pending_row *rows, int count);
    /* These change nothing, and so may overlap other reads of the live structure. */
    void (*prefetch_ids)(const index_impl *impl, const id_key *ids, int count);
    point_ref (*find)(const index_impl *impl, const id_key *id);
    /* The record is whole if `replaced` is NULL, and otherwise a change to that point. */
    void (*put)(index_impl *impl, point_ref replaced, const record *record);
    void (*remove)(index_impl *impl, point_ref point);
    /* Inserts some of the rows whose ids are new, and sets their bits in *inserted, even if it then fails. Putting the
     * others afterwards has the effect of putting all in order. It needs no reserve(), and may be NULL. */
    znear_status (*insert)(index_impl *impl, const bare_rows *rows, uint64_t *inserted);

    /* A point that expired by `now`, or else NULL after a step towards a later soonest(). NULL in a layered kind. */
    point_ref (*find_expired)(index_impl *impl, int64_t now);
    /* Of a layered kind with no changes, whose soonest() is due: looks among about `most` more points for one that has
     * expired by `now`. Once it has seen that none has, soonest() is later. */
    bool (*confirm_expiry)(index_impl *impl, int64_t now, size_t most);
    /* Tightens what writes have left loose, among about `most` points, and adds their number to *done. May be NULL. */
    znear_status (*tidy)(index_impl *impl, size_t most, size_t *done);

    /* Versions. revert() follows cow_abort(), and cannot fail. */
    void (*freeze)(const index_impl *impl, version_roots *out);
    void (*revert)(index_impl *impl, const version_roots *roots);
    /* No point of that version expires earlier than this. */
    cell (*soonest)(const index_impl *impl, const version_roots *roots);
} kind_writer;

typedef struct kind {
    const char *name;
    int max_dimension;
    bool is_vectors; /* as in a space */
    const kind_writer *writer;
    const kind_reader *reader;
    const struct base_kind *base; /* of a layered kind */

    /* Refuses a config that it cannot serve, and moves the tuning that it knows to *taken, with defaults filled in.
     * May be NULL. */
    znear_status (*validate)(znear_config *config, znear_tuning *taken);
    /* What nearest() guarantees, or a stream if k is 0. NULL if that is the eps asked for. */
    guarantee (*guarantee)(const index_context *context, const knn_limits *limits, size_t k);
    void (*explain)(const index_impl *impl, znear_method *method);
    /* The generation of a training, or 0 if it cannot be used. May be NULL. */
    uint64_t (*check_training)(const index_context *context, znear_text training);
} kind;

extern const kind morton_kind, array_kind, shifted_kind, kdtree_kind, voronoi_kind;
extern const kind forest_kind, kmeans_kind, auto_kdtree_kind, auto_vectors_kind;

#define DEFAULT_RECALL 0.95

/* The validate() of both kinds named `auto`. */
znear_status auto_validate(znear_config *config, znear_tuning *taken);

INLINE guarantee guarantee_for(const index_context *context, const knn_limits *limits, size_t k) {
    return context->kind->guarantee != NULL ? context->kind->guarantee(context, limits, k)
                                            : guarantee_of_eps(limits->eps);
}

/* Finds the kind for a config, and completes the config's dimension and tuning. */
znear_status kind_choose(znear_config *config, const kind **out);

#define EXPLAIN(method, ...) snprintf((method)->text, sizeof(method)->text, __VA_ARGS__)
