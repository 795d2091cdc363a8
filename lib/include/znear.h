/* libznear: exact proximity search over points that move, inside your own process.
 *
 * An index holds points. Writes go to the index; searches go to a view of it, which is either the live index or a
 * snapshot. Calls that take a znear_index lock it, so any thread may make them. Searches take no lock: on a snapshot
 * they may overlap anything, and on the live view they may overlap each other but not a write.
 *
 * Arguments are borrowed for the call only. Every _free and _release accepts NULL. A call that fails changes nothing,
 * and leaves a sentence in znear_error(). Zero is the default of every option, so name just those you need. */
#ifndef ZNEAR_H
#define ZNEAR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ZNEAR_API __attribute__((visibility("default")))

#define ZNEAR_MAX_COORDINATE 1e150
#define ZNEAR_EARTH_RADIUS 6371008.8 /* metres */

enum {
    ZNEAR_MAX_DIMENSION = 4096, /* most kinds take fewer */
    ZNEAR_MAX_ID_BYTES = 256,
    ZNEAR_MAX_NAME_BYTES = 64, /* of a field */
    ZNEAR_MAX_TEXT_BYTES = 65535,
    ZNEAR_MAX_FIELDS = 128,
    ZNEAR_MAX_INDEXED_FIELDS = 8,
    ZNEAR_MAX_FILTER_BYTES = 65536, /* the expression and its text parameters together, but not its lists */
    ZNEAR_MAX_FILTER_TESTS = 1024,  /* each value in `in (...)` is one, and so is a whole list parameter */
    ZNEAR_MAX_FILTER_DEPTH = 32,
    ZNEAR_MAX_VERTICES = 1048576, /* in all the polygons of one znear_regions */
    ZNEAR_MAX_GRID_CELLS = 1048576,
    ZNEAR_MAX_LIST_VALUES = 1048576, /* in all the list parameters of one filter */
};

/* ---- Errors ---- */

typedef enum znear_status {
    ZNEAR_OK,
    ZNEAR_EINVAL,   /* an argument is wrong */
    ZNEAR_ELIMIT,   /* an argument or an answer is past a limit */
    ZNEAR_ENOMEM,   /* memory ran out; the index is still usable */
    ZNEAR_ESTOPPED, /* the caller's znear_watch ended the call */
    ZNEAR_ECHANGED, /* only ends a watch, which must be started again; see znear_watcher.h */
} znear_status;

/* Why this thread's latest failed call failed. Valid until its next call. */
ZNEAR_API const char *znear_error(void);

ZNEAR_API const char *znear_version(void);

/* A long search or write asks `stop` now and then, and ends with ZNEAR_ESTOPPED if it says so. */
typedef struct znear_watch {
    bool (*stop)(void *context);
    void *context;
} znear_watch;

/* ---- Values ---- */

/* UTF-8, not terminated. */
typedef struct znear_text {
    const char *bytes;
    size_t size;
} znear_text;

static inline znear_text znear_text_of(const char *string) {
    znear_text text = {string, __builtin_strlen(string)};
    return text;
}

/* ZNEAR_UINT and ZNEAR_LIST are for a filter's parameters only, and never the type of a field or a column. */
typedef enum znear_type { ZNEAR_NULL, ZNEAR_INT, ZNEAR_DOUBLE, ZNEAR_TEXT, ZNEAR_UINT, ZNEAR_LIST } znear_type;

/* The values for `field in $1`: `count` of them in the array that `type` names, in any order, repeats allowed.
 * An empty list needs no type, and suits every field. */
typedef struct znear_list {
    znear_type type;
    size_t count;
    const int64_t *ints;
    const uint64_t *uints;
    const double *doubles;
    const znear_text *texts;
} znear_list;

/* One value: the member that `type` names. */
typedef struct znear_value {
    znear_type type;
    int64_t integer;
    double real;
    znear_text text;
    uint64_t unsigned_integer;
    const znear_list *list;
} znear_value;

/* One field of many rows: the array that `type` names has an entry for every row, absent ones included. */
typedef struct znear_column {
    znear_text name;
    znear_type type; /* ZNEAR_NULL: absent in every row */
    const int64_t *ints;
    const double *doubles;
    const znear_text *texts;
    const uint8_t *absent; /* non-zero where a row has no value; NULL if all have one */
} znear_column;

/* The ids of some rows: set the member that suits the index. */
typedef struct znear_ids {
    const uint64_t *numbers;
    const znear_text *texts;
} znear_ids;

/* A condition on a point's id and fields, such as `state = $1 and id in $2`. Empty matches every point. */
typedef struct znear_filter {
    znear_text expression;
    const znear_value *parameters; /* $1, $2, ... */
    size_t parameter_count;
} znear_filter;

/* ---- Indexes ---- */

typedef struct znear_index znear_index;

typedef enum znear_metric {
    ZNEAR_L2,
    ZNEAR_L1,
    ZNEAR_LINF,
    ZNEAR_MINKOWSKI, /* with the exponent `p` */
    ZNEAR_COSINE,    /* 1 - cos of the angle; a zero vector is refused */
    ZNEAR_GEO,       /* a point is latitude, longitude in degrees; distances are great-circle metres */
    ZNEAR_DOT, /* minus the inner product, so distances, caps and radii may be negative; for vectors, with no eps */
} znear_metric;

typedef struct znear_field {
    znear_text name;
    znear_type type;
    bool indexed; /* keeps postings, so that a filter on a rare value of this field reads only the matches */
} znear_field;

/* How the trees of a forest are made to differ. */
typedef enum znear_variant { ZNEAR_ROTATION, ZNEAR_REFLECTION, ZNEAR_RANDOM_AXIS } znear_variant;

/* Settings of particular kinds. A kind refuses those of others. */
typedef struct znear_tuning {
    double eps;            /* voronoi: the nearest may be 1+eps times too far (0.1) */
    int facets;            /* voronoi: the most planes in a cell (8, 16 or 32 in 2, 3 or 4 dimensions) */
    int trees;             /* forest (8) */
    znear_variant variant; /* forest */
    double recall;         /* auto: is kept, and has no effect */
} znear_tuning;

/* The kinds for vectors are "forest", "kmeans" and, above 16 dimensions or under ZNEAR_DOT, "auto". All others
 * always store doubles. */
typedef enum znear_precision {
    ZNEAR_DOUBLE_PRECISION, /* vectors are stored as floats until a write brings a value that no float holds */
    ZNEAR_SINGLE_PRECISION, /* vectors, queries too, are rounded to floats */
} znear_precision;

typedef struct znear_config {
    int dimension; /* may be left out for ZNEAR_GEO */
    znear_metric metric;
    double p; /* at least 1 */
    /* The search structure, one of znear_kind_name(). NULL is "morton" up to 16 dimensions, and "auto" above or
     * under ZNEAR_DOT. */
    const char *kind;
    bool text_ids;
    /* Fields may also be declared by writing them, but only these can be indexed. */
    const znear_field *fields;
    size_t field_count;
    uint64_t next_id; /* the first id given to a row that has none */
    /* Milliseconds since 1970, for expiry; its steps back are ignored. NULL is the system's clock, whose steps are
     * followed, either way, once they have lasted 10 seconds. */
    int64_t (*clock)(void *context);
    void *clock_context;
    znear_tuning tuning;
    bool rebuilds_in_tidy; /* only znear_tidy() starts rebuilds and audits of the recall; see znear_settle() */
    /* The bytes that a rebuild may take beyond znear_info.rebuild_bytes, asked as it starts; NULL for any. A "voronoi"
     * leaves the cells that do not fit to its exact path. */
    size_t (*room)(void *context);
    void *room_context;
    int threads; /* a bulk load may use this many, the caller's included */
    znear_precision precision;
    /* Vectors of double precision take eight bytes a coordinate from the start, which saves copying them later.
     * znear_describe() sets it for every index that stores doubles now. */
    bool stores_doubles;
    /* Makes a zone set, whose rows have regions in place of points. It is of kind "morton", takes any metric but
     * ZNEAR_COSINE and ZNEAR_DOT, and has room for one field fewer. */
    bool zones;
} znear_config;

/* The kinds, from 0 on; NULL past the last. */
ZNEAR_API const char *znear_kind_name(size_t which);

/* The default under every metric but ZNEAR_DOT, whose default is always "auto". */
ZNEAR_API const char *znear_default_kind(int dimension);

/* On ZNEAR_OK *out is yours; release it with znear_index_free(). */
ZNEAR_API znear_status znear_index_new(const znear_config *config, znear_index **out);

/* Snapshots and streams of the index stay usable. */
ZNEAR_API void znear_index_free(znear_index *index);

/* ---- Regions ---- */

typedef enum znear_shape { ZNEAR_EVERYWHERE, ZNEAR_BALL, ZNEAR_BOX, ZNEAR_POLYGON } znear_shape;

/* For geo and 2-D indexes. A region is the union of its parts. A part is a set of rings, in either winding, and holds
 * what they enclose an odd number of times: a GeoJSON Polygon or MultiPolygon. A ring ends by repeating its first
 * vertex. Edges are straight in the coordinates; a geo edge spans at most 180° of longitude, unless it runs along a
 * pole or from -180 to 180. */
typedef struct znear_polygons {
    uint64_t vertex_count, ring_count, part_count;
    const double *vertices;      /* points, so geo is latitude first */
    const uint64_t *ring_ends;   /* for each ring, the number of vertices up to its end */
    const uint64_t *part_ends;   /* for each part, the number of rings up to its end */
    const uint64_t *region_ends; /* for each region, the number of parts up to its end */
} znear_polygons;

/* `count` regions of one shape. Edges belong to the inside. ZNEAR_EVERYWHERE is one region and needs no members. */
typedef struct znear_regions {
    znear_shape shape;
    size_t count;
    const double *centres, *radii; /* balls: a point and a radius each */
    const double *lows, *highs;    /* boxes: two corners each; geo is south,west and north,east, and may cross 180° */
    bool outside;                  /* take what is not in the region */
    double eps;                    /* points within eps times the region's diameter of its edge may go either way */
    znear_polygons polygons;
} znear_regions;

/* ---- Writes ---- */

typedef enum znear_action {
    ZNEAR_PUT,          /* inserts each point, or replaces it whole */
    ZNEAR_UPDATE,       /* sets what is given and keeps the rest; an absent value unsets its field */
    ZNEAR_DELETE,       /* by id */
    ZNEAR_DELETE_WHERE, /* whatever matches `where` in `regions`; has no rows */
    ZNEAR_UPSERT,       /* an update that inserts a point that is missing or expired; needs ids and points */
} znear_action;

/* The same action on `count` rows. */
typedef struct znear_change {
    znear_action action;
    size_t count;
    znear_ids ids;        /* a put without ids takes new ones, above every id the index has held */
    const double *points; /* one point after another; an update may leave them out */
    const znear_column *columns;
    size_t column_count;
    int64_t ttl_ms;            /* every row expires this long after the write, or ... */
    const int64_t *expires_at; /* ... each at its own time, in milliseconds since 1970; 0 is never */

    /* A row is skipped unless all its conditions hold. */
    bool if_absent;      /* no point has the id */
    znear_filter where;  /* the stored point matches */
    znear_text if_newer; /* this field is greater in the row than in the stored point, if that has it */

    /* Where to delete. In a zone set, in place of `points`: a region for each row, or ... */
    znear_regions regions;
    const znear_regions *row_regions; /* ... for rows of different shapes, a list of one region for each */

    /* A further condition, in an update: the stored point is exactly at the row's position in this list. */
    const double *if_at;
} znear_change;

typedef enum znear_fate { ZNEAR_APPLIED, ZNEAR_SKIPPED, ZNEAR_MISSING } znear_fate;

typedef struct znear_outcome {
    uint8_t *fates; /* set this to room for a znear_fate per row of the batch, or leave it NULL */
    size_t applied, skipped, missing;
    uint64_t first_id; /* of the first row that had none; the rest of its change count up from it */
} znear_outcome;

typedef struct znear_batch {
    const znear_change *changes;
    size_t count;
    int64_t now; /* the time of the write; 0 asks the index's clock. Replaying a log with it gives the same state */
    znear_watch watch;
} znear_batch;

/* Applies the changes in order: all of them or, on an error, none. Only rows that apply add or widen fields, or widen
 * vectors from floats to doubles, which copies the index. A large put is a bulk load. `outcome` may be NULL.
 * ZNEAR_EINVAL  A row is wrong (the message names it, counting from 0), or a field's type conflicts. */
ZNEAR_API znear_status znear_write(znear_index *index, const znear_batch *batch, znear_outcome *outcome);

/* Short forms for an index with integer ids. Putting an id again moves its point. `found` may be NULL. */
ZNEAR_API znear_status znear_put(znear_index *index, uint64_t id, const double *point);
ZNEAR_API znear_status znear_delete(znear_index *index, uint64_t id, bool *found);

/* Whether the write, or znear_tidy() if `batch` is NULL, may take more than about a millisecond. A program whose
 * readers wait for writes on the live view can give them a snapshot meanwhile. */
ZNEAR_API bool znear_takes_long(znear_index *index, const znear_batch *batch);

/* A hint that these changes of one row, up to 64, will be written next, each in a batch of its own. Their cache misses
 * then overlap, as those of one batch's rows do. It counts as a write. */
ZNEAR_API void znear_prefetch(znear_index *index, const znear_change *const *changes, size_t count);

/* Does up to `most` points' worth of upkeep: reclaims what expired by `now` (0 asks the clock), tightens blocks, gives
 * back unused memory, and starts or finishes a rebuild. Answers are right without it, and each write does a little.
 * Unless `done` is NULL it is set to the work done; call again while that is not 0. It counts as a write. */
ZNEAR_API znear_status znear_tidy(znear_index *index, int64_t now, size_t most, size_t *done);

/* Every kind but "morton" is built in one go, on a thread of its own, and again as the points change. Until a write or
 * znear_tidy() has put the result in place, newer points are searched on the side. This call waits until none is, so
 * make it after a bulk load. It counts as a write. */
ZNEAR_API znear_status znear_settle(znear_index *index);

/* Gives an index the znear_info.training of an earlier one with the same config, so that it need not learn that again.
 * Training that is older than the index's own, or that this release cannot use, is ignored. It counts as a write. */
ZNEAR_API znear_status znear_restore_training(znear_index *index, znear_text training);

/* ---- Views ---- */

typedef struct znear_view znear_view;

/* The index as it stands after the latest write. Lives as long as the index. */
ZNEAR_API const znear_view *znear_live(znear_index *index);

/* A view that never changes. Taking one copies nothing; while it lives, writes copy the blocks they touch. */
ZNEAR_API znear_status znear_snapshot_take(znear_index *index, znear_view **out);
ZNEAR_API znear_view *znear_snapshot_retain(znear_view *snapshot);
ZNEAR_API void znear_snapshot_release(znear_view *snapshot);

typedef struct znear_info {
    znear_config config;  /* would create this index again; borrowed from the view until it is written or released */
    size_t stored;        /* points, with those expired but not yet reclaimed */
    size_t bytes;         /* held by the index */
    size_t spare_bytes;   /* the part of that which new points can use */
    size_t rebuild_bytes; /* about what a rebuild takes beside `bytes` while it runs */
    size_t pending;       /* changes that no rebuild has taken in yet */
    znear_text training;  /* opaque bytes: what the index has learnt about its points; borrowed like `config` */
    uint64_t trainings;   /* how often it has done so */
    bool rebuilding;
    bool expiring;      /* some point has had an expiry */
    const char *kernel; /* "avx512", "avx2" or "baseline"; the environment variable ZNEAR_KERNEL forces one */
} znear_info;

ZNEAR_API void znear_describe(const znear_view *view, znear_info *info);

typedef struct znear_method {
    char text[320]; /* what the kind has built, and which queries take the exact path, in words */
    double factor;  /* by default the nearest may be this many times too far; 1 if it is exact */

    /* A few of the searches of vectors that ask for a recall are checked against the exact scan, in the background.
     * These describe the latest 256 of those at most, and are 0 until there is one. */
    double recall;       /* the mean share of the true answers that they found */
    double recall_asked; /* the mean recall that they asked for */
    size_t audited;      /* their number */
} znear_method;

ZNEAR_API void znear_explain(const znear_view *view, znear_method *method);

/* ---- Results ---- */

typedef enum znear_guarantee {
    ZNEAR_EXACT,
    ZNEAR_FACTOR, /* the i-th answer is at most `bound` times as far as the true i-th */
    ZNEAR_RECALL, /* a share `bound` of the true answers is expected */
    ZNEAR_BUDGET, /* nothing is promised: about `bound` points were compared */
    ZNEAR_EDGE,   /* points within `bound` times a region's diameter of its edge may have gone either way */
} znear_guarantee;

/* What comes back beside ids and distances. */
typedef struct znear_select {
    bool points, expiry;
    bool blocks; /* of a nearest-first search, but not of vectors: boxes around up to 1,024 blocks that it opens */
    bool all_fields;
    const znear_text *fields; /* or just these */
    size_t field_count;
    size_t max_bytes; /* a larger answer is ZNEAR_ELIMIT, and a stream gives fewer rows at a time; 0 for no limit */
    bool regions;     /* of a zone set; other indexes have none */
} znear_select;

/* Rows, as columns. Start from {0}, pass it to any number of calls, then call znear_results_release(). Each call
 * overwrites it and reuses its memory. It refers to nothing in the index. What was not asked for is NULL. */
typedef struct znear_results {
    size_t count;
    const uint64_t *ids;
    const znear_text *text_ids;
    const double *distances;
    const double *points;
    const int64_t *expires_at;
    const znear_column *columns;
    size_t column_count;
    const znear_regions *regions; /* of zones: for each row, a list of its one region, as it was put */

    /* The rows are grouped by query: counts[i] of them answer query first_query + i. */
    const uint32_t *counts;
    size_t first_query, query_count;
    znear_ids sources; /* in a graph, pairs or a stream by zone: the point or zone that each of those queries is */

    znear_text after;                       /* continues a paged search; empty on its last page */
    bool end;                               /* a stream has no more */
    const double *block_lows, *block_highs; /* a point each; a stream gives those opened since its last rows */
    size_t block_count;
    znear_guarantee guarantee;
    double bound;
    uint64_t blocks_examined, points_examined;
    uint64_t exact_path; /* queries that the kind's own structure did not answer */

    struct znear_results_memory *memory;
} znear_results;

ZNEAR_API void znear_results_release(znear_results *results);

/* ---- Searches ---- */

typedef struct znear_query {
    size_t k;    /* for znear_nearest() and a graph, at least 1; other streams ignore it */
    double eps;  /* the i-th answer may be up to 1+eps times as far as the true i-th */
    bool capped; /* only points at most `within` away */
    double within;
    znear_filter where;
    znear_ids except; /* one id to leave out, such as the point that is asking */
    znear_select select;
    bool paged;       /* return results.after; needs one query point, and is exact but for a recall or checks */
    znear_text after; /* start behind the page that returned this */
    znear_text scope; /* a token is good only under the scope it was made in, such as an index's name */
    znear_watch watch;
    /* In place of eps, for the kinds for vectors; the others stay exact. A stream then comes nearly sorted. Pages
     * stay in order and repeat no point, and a point that one misses comes in no later one. */
    double recall; /* the share of the true answers to aim for (1 is exact in every kind), or ... */
    size_t checks; /* ... about how many points to compare */
    /* For znear_nearest(): where.parameters holds where.parameter_count values for each query point in turn. */
    bool parameters_per_point;
    int threads; /* a call with many searches to make may use this many, its own included */
    /* About the most that a radius search, a graph or pairs holds ahead of its reader. 0 for the limit, 16 MiB. */
    size_t work_bytes;
    znear_regions region; /* only points in it; one region, with no eps. With a polygon, `threads` is 1 */
} znear_query;

/* The k nearest to each of `count` points, by distance and then id. Fewer come back only when fewer match.
 * One call for many points is faster than many calls. */
ZNEAR_API znear_status znear_nearest(const znear_view *view, const znear_query *query, const double *points,
                                     size_t count, znear_results *results);

/* Which points to claim, and what to set in them. */
typedef struct znear_claim_request {
    const double *point;
    size_t k;    /* at least 1 */
    bool capped; /* only points at most `within` away */
    double within;
    znear_filter where;
    znear_select select;
    const znear_column *columns; /* of one row, which every claimed point gets */
    size_t column_count;
    int64_t ttl_ms;            /* they expire this long after the write, or ... */
    const int64_t *expires_at; /* ... at this one time; 0 is never */
    znear_watch watch;
    znear_regions region; /* as in a query */
} znear_claim_request;

/* One write that updates the k nearest matches, and gives them as updated, nearest first. The search is exact in every
 * kind. No two claims get the same point, unless it still matches after the first. */
ZNEAR_API znear_status znear_claim(znear_index *index, const znear_claim_request *claim, znear_results *results);

typedef struct znear_field_rename {
    znear_text name, to;
} znear_field_rename;

/* The drops come first, then all the renames at once, and then `fields`. */
typedef struct znear_alteration {
    /* Each is added if there is none of its name. Otherwise it has that field's type, and sets whether it is indexed.
     */
    const znear_field *fields;
    size_t field_count;
    const znear_text *drops;
    size_t drop_count;
    const znear_field_rename *renames;
    size_t rename_count;
    znear_watch watch;
} znear_alteration;

/* One write that changes the fields. Snapshots and streams keep the old ones. Adding and renaming touch no point.
 * Dropping a field, or changing which are indexed, copies the index, and needs the time and the memory for that. */
ZNEAR_API znear_status znear_alter(znear_index *index, const znear_alteration *alteration);

/* Looks up `count` ids; results->counts has a 1 or a 0 for each. */
ZNEAR_API znear_status znear_get(znear_index *index, znear_ids ids, size_t count, const znear_select *select,
                                 znear_results *results);

typedef struct znear_range {
    znear_regions regions;
    znear_filter where;
    znear_select select;
    znear_watch watch;
    int64_t now;   /* the time by which to judge expiry; 0 asks the clock */
    size_t sample; /* unless 0, a listing keeps up to about this many matches of a region, evenly spread */
    /* Unless 0, a total divides one box into cells: rows along the first coordinate, and columns along the second.
     * Cells are half-open but for the last of each axis. They stand in for the regions, row after row. */
    size_t grid_rows, grid_columns;
} znear_range;

typedef enum znear_aggregate { ZNEAR_COUNT, ZNEAR_ANY, ZNEAR_SUM, ZNEAR_MIN, ZNEAR_MAX } znear_aggregate;

/* Fills results->counts with the matches in each region (1 or 0 for ZNEAR_ANY). A sum, minimum or maximum of the
 * numeric `field` also gives one column with a row per region, absent where no match has the field.
 *   ZNEAR_ELIMIT  An integer sum does not fit 64 bits. */
ZNEAR_API znear_status znear_total(const znear_view *view, const znear_range *range, znear_aggregate aggregate,
                                   znear_text field, znear_results *results);

/* ---- Streams ---- */

/* A lazy listing of one snapshot: writes made after it opened never show. One thread at a time may use it. */
typedef struct znear_stream znear_stream;

/* Every match, nearest first. */
ZNEAR_API znear_status znear_stream_nearest(const znear_view *view, const znear_query *query, const double *point,
                                            znear_stream **out);

/* Every match of each region in turn, in no particular order within it. */
ZNEAR_API znear_status znear_stream_range(const znear_view *view, const znear_range *range, znear_stream **out);

/* Every match at most query->within from each of `count` points in turn, nearest first. It is always exact. */
ZNEAR_API znear_status znear_stream_within(const znear_view *view, const znear_query *query, const double *points,
                                           size_t count, znear_stream **out);

/* The query->k nearest other matches of every match, nearest first. The sources come in the order of the index. */
ZNEAR_API znear_status znear_stream_graph(const znear_view *view, const znear_query *query, znear_stream **out);

/* Every two matches at most query->within apart, once, in no particular order: the one with the lesser id is the
 * source, and the other its row. It is always exact. */
ZNEAR_API znear_status znear_stream_pairs(const znear_view *view, const znear_query *query, znear_stream **out);

/* The next `most` rows; fewer at the end, which sets results->end, or when select.max_bytes or the watch asks for it.
 * The last three streams above work in rounds, and may give fewer or none at any call.
 * ZNEAR_ESTOPPED means that the watch spoke before any row was found, and the stream goes on where it was. After any
 * other error it can only be freed. A query that no call has a count for had no rows. */
ZNEAR_API znear_status znear_stream_next(znear_stream *stream, size_t most, znear_results *results);

typedef struct znear_footprint {
    size_t own;    /* the stream's working memory */
    size_t pinned; /* at most this many bytes of replaced data are kept for it and for younger snapshots */
} znear_footprint;

ZNEAR_API znear_footprint znear_stream_footprint(const znear_stream *stream);

ZNEAR_API void znear_stream_free(znear_stream *stream);

/* ---- Zone sets ----
 *
 * Zones are written, looked up by id, listed and totalled as points are, but with no search by distance or by region.
 * A zone's point is some point of its region. */

typedef struct znear_locate_query {
    znear_filter where; /* on the zones */
    znear_select select;
    znear_watch watch;
} znear_locate_query;

/* The zones that hold each of `count` points, in the order of their ids. One call for many points is faster than many
 * calls. */
ZNEAR_API znear_status znear_locate(znear_index *zones, const znear_locate_query *query, const double *points,
                                    size_t count, znear_results *results);

/* The zones of a set that pass a filter. The set has the metric and dimension of the index that they are used on. */
typedef struct znear_zones {
    const znear_view *set;
    znear_filter where;
} znear_zones;

/* As znear_stream_range(), with the zones, in no particular order, as its regions; `range` has none of its own, and no
 * sample. results->sources has the zone of each count. A call may give no rows. */
ZNEAR_API znear_status znear_stream_by_zone(const znear_view *view, const znear_range *range, const znear_zones *zones,
                                            znear_stream **out);

/* The same for znear_total(). Each znear_stream_next() gives the totals of up to `most` more zones, and no rows. */
ZNEAR_API znear_status znear_stream_zone_totals(const znear_view *view, const znear_range *range,
                                                const znear_zones *zones, znear_aggregate aggregate, znear_text field,
                                                znear_stream **out);

/* ---- One index in several shards ---- */

/* Makes the checks of znear_write() that do not depend on the stored points, and writes nothing. Lists the fields that
 * the batch would add or widen; their names are borrowed from it. */
ZNEAR_API znear_status znear_precheck(const znear_view *view, const znear_batch *batch,
                                      znear_field needed[ZNEAR_MAX_FIELDS], size_t *count);

/* Adds or widens config->fields as writing them at `now` would, and raises the next id to config->next_id. The rest of
 * the config is ignored. It counts as a write. */
ZNEAR_API znear_status znear_widen(znear_index *index, const znear_config *config, int64_t now);

enum { ZNEAR_MAX_TOKEN_BYTES = 545 };

/* Makes the results.after of a page of this query that ends with this distance and id. Returns its size. */
ZNEAR_API size_t znear_page_token(const znear_view *view, const znear_query *query, const double *point,
                                  double distance, znear_ids id, char token[ZNEAR_MAX_TOKEN_BYTES]);

/* Verifies every invariant of the index, in time linear in its size. ZNEAR_EINVAL names the first one broken. */
ZNEAR_API znear_status znear_check(znear_index *index);

#ifdef __cplusplus
}
#endif
#endif
