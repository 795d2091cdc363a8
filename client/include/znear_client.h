/* libznear-client: talks to zneard.
 *
 * A client is one connection, for one thread at a time. Calls block until their reply or the time-out; pass ZNEAR_LATER
 * as the reply to pipeline them instead. A lost connection is made again, and reads are repeated on it. A write is
 * repeated only if it certainly did not happen. The library raises no signal and never exits.
 *
 * Arguments are borrowed for the call only. Zero is the default of every option, so name just those you need. */
#ifndef ZNEAR_CLIENT_H
#define ZNEAR_CLIENT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ZNEAR_CLIENT_API __attribute__((visibility("default")))

/* ---- Errors ---- */

typedef enum znear_client_status {
    ZNEAR_CLIENT_OK,

    /* The protocol's errors. After any of these but the last, a write has changed nothing. */
    ZNEAR_CLIENT_INVALID,
    ZNEAR_CLIENT_NOT_FOUND,
    ZNEAR_CLIENT_EXISTS,
    ZNEAR_CLIENT_LIMIT,
    ZNEAR_CLIENT_NO_MEMORY,
    ZNEAR_CLIENT_UNSUPPORTED,
    ZNEAR_CLIENT_TIMEOUT,
    ZNEAR_CLIENT_CANCELLED,
    ZNEAR_CLIENT_UNAUTHENTICATED, /* also: the server's certificate is not trusted */
    ZNEAR_CLIENT_FORBIDDEN,
    ZNEAR_CLIENT_UNAVAILABLE,     /* also: the server cannot be reached */
    ZNEAR_CLIENT_OUTCOME_UNKNOWN, /* a write was sent and no answer came: it happened whole, or not at all */

    ZNEAR_CLIENT_END = 100, /* a stream has no more, or no reply is outstanding */
    ZNEAR_CLIENT_AGAIN,     /* a _poll call has nothing yet */
} znear_client_status;

/* Why this thread's latest failed call failed. Valid until its next call. */
ZNEAR_CLIENT_API const char *znear_client_error(void);

/* ---- Connections ---- */

typedef struct znear_client znear_client;

typedef struct znear_client_options {
    uint32_t timeout_ms; /* for each exchange with the server, reconnecting included; 60,000 by default */
    const char *token;
    /* TLS is used beyond loopback, and the server's name is checked against the system's roots. */
    const char *tls_ca; /* trust this PEM file instead, and use TLS on loopback too */
    bool insecure;      /* without tls_ca: plain TCP everywhere */
    bool stale;         /* let the nodes of a cluster answer reads from what they hold, even if behind or cut off */
} znear_client_options;

/* `servers` is HOST:PORT, or several with commas between them to try in turn; NULL for 127.0.0.1:7411. `options` may be
 * NULL. On success *out is yours; release it with znear_client_close(), which accepts NULL. */
ZNEAR_CLIENT_API znear_client_status znear_client_connect(const char *servers, const znear_client_options *options,
                                                          znear_client **out);

/* Close its streams first. */
ZNEAR_CLIENT_API void znear_client_close(znear_client *client);

/* ---- Values ---- */

/* UTF-8. In replies a NUL follows it, so `bytes` is also a C string. */
typedef struct znear_client_text {
    const char *bytes;
    size_t size;
} znear_client_text;

static inline znear_client_text znear_client_text_of(const char *string) {
    znear_client_text text = {string, __builtin_strlen(string)};
    return text;
}

/* Points, one after another. */
typedef struct znear_client_points {
    const double *values;
    size_t count;
    size_t dimension;    /* may be left out with `geo` */
    bool geo;            /* each is a latitude and a longitude, in degrees */
    const float *floats; /* unless NULL, these are sent in place of `values`, in half the bytes; a reply has none */
} znear_client_points;

/* One point, written out. */
#define ZNEAR_LAT_LON(lat, lon) ((znear_client_points){(const double[]){lat, lon}, 1, 2, true, NULL})
#define ZNEAR_POINT(...)                                                                                               \
    ((znear_client_points){(const double[]){__VA_ARGS__}, 1, sizeof((double[]){__VA_ARGS__}) / sizeof(double), false,  \
                           NULL})

/* Set the member that suits the index. */
typedef struct znear_client_ids {
    const uint64_t *numbers;
    const znear_client_text *texts;
    size_t count;
} znear_client_ids;

/* One id, written out. */
#define ZNEAR_ID(number) ((znear_client_ids){(const uint64_t[]){number}, NULL, 1})
#define ZNEAR_TEXT_ID(string) ((znear_client_ids){NULL, (const znear_client_text[]){znear_client_text_of(string)}, 1})

typedef enum znear_client_type {
    ZNEAR_CLIENT_NULL,
    ZNEAR_CLIENT_INT,
    ZNEAR_CLIENT_DOUBLE,
    ZNEAR_CLIENT_TEXT,
    ZNEAR_CLIENT_UINT, /* these two are for a filter's parameters only */
    ZNEAR_CLIENT_LIST,
} znear_client_type;

/* One field of many rows. At most one array is set, with an entry for every row; with none, all are absent. */
typedef struct znear_client_column {
    const char *name;
    const int64_t *ints;
    const double *doubles;
    const znear_client_text *texts;
    const uint8_t *absent; /* non-zero where a row has no value; NULL if all have one */
} znear_client_column;

/* The values for "field in $1": `count` of them in the array that `type` names. An empty list needs no type. */
typedef struct znear_client_value_list {
    znear_client_type type;
    size_t count;
    const int64_t *ints;
    const uint64_t *uints;
    const double *doubles;
    const znear_client_text *texts;
} znear_client_value_list;

/* One value: the member that `type` names. */
typedef struct znear_client_value {
    znear_client_type type;
    int64_t integer;
    double real;
    znear_client_text text;
    uint64_t unsigned_integer;
    const znear_client_value_list *list;
} znear_client_value;

/* Such as "state = $1 and seats >= 4". */
typedef struct znear_client_filter {
    const char *expression;
    const znear_client_value *parameters;
    size_t parameter_count;
} znear_client_filter;

/* For geo and 2-D indexes. A region is the union of its parts. A part is a set of rings under the even-odd rule: a
 * GeoJSON Polygon or MultiPolygon. A ring ends by repeating its first vertex. A list of ends that is left out has one
 * item, so a simple polygon needs only its vertices. */
typedef struct znear_client_polygons {
    znear_client_points vertices; /* geo is latitude first, as everywhere */
    size_t ring_count, part_count, region_count;
    const uint64_t *ring_ends;   /* for each ring, the number of vertices up to its end */
    const uint64_t *part_ends;   /* for each part, the number of rings up to its end */
    const uint64_t *region_ends; /* for each region, the number of parts up to its end */
} znear_client_polygons;

/* Balls, boxes or polygons; with none, all of space. Edges belong to the inside. */
typedef struct znear_client_regions {
    znear_client_points centres;
    double radius;                   /* of every ball, or ... */
    const double *radii;             /* ... of each */
    znear_client_points lows, highs; /* geo: south-west and north-east; a box may cross 180° */
    bool outside;
    double eps; /* points within eps times the region's diameter of its edge may go either way */
    znear_client_polygons polygons;
} znear_client_regions;

/* What comes back beside ids and distances. */
typedef struct znear_client_select {
    bool points, all_fields, expiry, stats;
    const char *const *fields;
    size_t field_count;
    bool floats;  /* points that are all floats travel in half the bytes; the reply has them as doubles all the same */
    bool regions; /* of the zones of a zone set */
} znear_client_select;

typedef enum znear_client_metric {
    ZNEAR_CLIENT_L2,
    ZNEAR_CLIENT_L1,
    ZNEAR_CLIENT_LINF,
    ZNEAR_CLIENT_MINKOWSKI,
    ZNEAR_CLIENT_COSINE,
    ZNEAR_CLIENT_GEO,
    ZNEAR_CLIENT_DOT, /* minus the inner product, so distances, caps and radii may be negative; it takes no eps */
} znear_client_metric;

typedef struct znear_client_field {
    const char *name;
    znear_client_type type;
    bool indexed; /* a filter on a rare value then reads only the matches */
} znear_client_field;

typedef enum znear_client_variant {
    ZNEAR_CLIENT_ROTATION,
    ZNEAR_CLIENT_REFLECTION,
    ZNEAR_CLIENT_RANDOM_AXIS,
} znear_client_variant;

/* Settings of particular kinds. A kind refuses those of others. */
typedef struct znear_client_tuning {
    double eps;                   /* voronoi: the nearest may be 1+eps times too far (0.1) */
    uint32_t facets;              /* voronoi: the most planes in a cell */
    uint32_t trees;               /* forest (8) */
    znear_client_variant variant; /* forest */
    double recall;                /* auto: is kept, and has no effect */
} znear_client_tuning;

/* Kinds other than those for vectors always store doubles. */
typedef enum znear_client_precision {
    ZNEAR_CLIENT_DOUBLE_PRECISION, /* vectors are stored as floats until a write brings a value that no float holds */
    ZNEAR_CLIENT_SINGLE_PRECISION, /* vectors, queries too, are rounded to floats */
} znear_client_precision;

typedef struct znear_client_config {
    size_t dimension; /* may be left out for geo */
    znear_client_metric metric;
    double p;         /* for Minkowski */
    const char *kind; /* NULL for "morton" up to 16 dimensions, and "auto" above */
    bool text_ids;
    const znear_client_field *fields; /* others are added when first written */
    size_t field_count;
    znear_client_tuning tuning;
    znear_client_precision precision;
    bool zones; /* a zone set, whose rows have regions in place of points */
} znear_client_config;

typedef struct znear_client_polytope_info {
    uint64_t halfspaces; /* 0 for an index of points */
    double eps;
    uint32_t facets, depth;
    uint64_t leaves;
} znear_client_polytope_info;

/* An index, or a polytope, whose config has just the dimension and the kind "polytope". */
typedef struct znear_client_index {
    const char *name;
    znear_client_config config;
    uint64_t points, bytes;
    bool expiring;
    const char *method; /* what the kind has built, and which queries take the exact path, in words */
    double factor;      /* by default the nearest may be this many times too far; 1 if it is exact */
    double recall;      /* the mean share of the true answers that the `audited` queries found; or 0 */
    uint64_t pending;   /* changes that no rebuild has taken in yet; they are searched on the side */
    bool rebuilding;
    uint64_t trainings;
    znear_client_polytope_info polytope;
    uint32_t coordinate_bytes; /* as stored now: 4 or 8 */
    double recall_asked;       /* the mean recall that the `audited` queries asked for; or 0 */
    uint64_t audited;          /* the recent queries with a recall that were checked against the exact scan */
} znear_client_index;

/* ---- Replies ---- */

typedef enum znear_client_guarantee {
    ZNEAR_CLIENT_EXACT,
    ZNEAR_CLIENT_FACTOR, /* the i-th answer is at most `bound` times as far as the true i-th */
    ZNEAR_CLIENT_RECALL, /* a share `bound` of the true answers is expected */
    ZNEAR_CLIENT_BUDGET, /* nothing is promised: about `bound` points were compared */
    ZNEAR_CLIENT_EDGE,   /* points within `bound` times a region's diameter of its edge may have gone either way */
} znear_client_guarantee;

/* It belongs to the client, and is valid until the client gives another; a stream's, until that stream does.
 * What does not apply is zero. */
typedef struct znear_client_reply {
    uint64_t request; /* see znear_client_last_request() */

    /* Searches and gets: `count` rows, as columns. */
    size_t count;
    const uint64_t *ids;
    const znear_client_text *text_ids;
    const double *distances;
    znear_client_points points;
    const znear_client_column *columns;
    size_t column_count;
    const int64_t *expires_at; /* milliseconds since 1970; 0 for never */
    const uint32_t *counts;    /* counts[i] of the rows answer query first_query + i */
    size_t first_query, query_count;
    znear_client_ids sources; /* in a graph, pairs or a range over zones: the point or zone that each query is */
    const char *after;        /* continues a paged search; NULL on its last page */
    znear_client_guarantee guarantee;
    double bound;
    uint64_t blocks_examined, points_examined; /* these three with select.stats */
    uint64_t exact_path;                       /* queries that the kind's own structure did not answer */

    /* Writes. Rows count from 0 through all the changes. */
    uint64_t applied;
    const uint32_t *skipped_rows, *missing_rows; /* a condition did not hold; there was no such point */
    size_t skipped, missing;
    uint64_t first_id; /* of the first row that had none */

    const znear_client_index *indexes;
    size_t index_count;

    znear_client_text data; /* a piece of a backup */

    /* Polytopes: `count` answers, one for each point or ray. Rays have `distances` too. */
    const uint8_t *inside;
    const uint32_t *halfspaces;

    const znear_client_regions *regions; /* of zones: for each row, a list of its one region */
} znear_client_reply;

/* Where a call puts its reply: the address of your pointer, NULL to wait and keep only the status, or ZNEAR_LATER to
 * queue the request and return at once. */
typedef const znear_client_reply **znear_client_out;

ZNEAR_CLIENT_API extern const znear_client_reply *znear_client_later;
#define ZNEAR_LATER (&znear_client_later)

/* ---- Indexes ---- */

ZNEAR_CLIENT_API znear_client_status znear_client_create(znear_client *client, const char *index,
                                                         const znear_client_config *config, znear_client_out reply);
ZNEAR_CLIENT_API znear_client_status znear_client_drop(znear_client *client, const char *index, znear_client_out reply);
ZNEAR_CLIENT_API znear_client_status znear_client_info(znear_client *client, const char *index, znear_client_out reply);
ZNEAR_CLIENT_API znear_client_status znear_client_list(znear_client *client, znear_client_out reply);
ZNEAR_CLIENT_API znear_client_status znear_client_ping(znear_client *client, znear_client_out reply);

/* Atomic. With `replace`, whatever has the name `to` is dropped, and every request finds either that or this index. */
ZNEAR_CLIENT_API znear_client_status znear_client_rename(znear_client *client, const char *index, const char *to,
                                                         bool replace, znear_client_out reply);

typedef struct znear_client_field_rename {
    const char *name, *to;
} znear_client_field_rename;

/* The drops come first, then all the renames at once, and then `fields`. */
typedef struct znear_client_alteration {
    /* Each is added if there is none of its name. Otherwise it has that field's type, and sets whether it is indexed.
     */
    const znear_client_field *fields;
    size_t field_count;
    const char *const *drops;
    size_t drop_count;
    const znear_client_field_rename *renames;
    size_t rename_count;
} znear_client_alteration;

/* Changes the fields of an index or a zone set, all or none. */
ZNEAR_CLIENT_API znear_client_status znear_client_alter(znear_client *client, const char *index,
                                                        const znear_client_alteration *alteration,
                                                        znear_client_out reply);

/* While this is set, calls are for the staged version of their index, which only this connection sees. Create it, write
 * to it, and then rename it to its own name with `replace`. Alter, info and drop work too, and other calls are refused.
 * The server drops it if the connection ends, and the calls after that get ZNEAR_CLIENT_NOT_FOUND. */
ZNEAR_CLIENT_API void znear_client_set_staged(znear_client *client, bool staged);

/* ---- Writes ---- */

typedef enum znear_client_action {
    ZNEAR_CLIENT_PUT,          /* inserts each point, or replaces it whole */
    ZNEAR_CLIENT_UPDATE,       /* sets what is given and keeps the rest; an absent value unsets its field */
    ZNEAR_CLIENT_DELETE,       /* by id */
    ZNEAR_CLIENT_DELETE_WHERE, /* whatever matches `where` in `regions` */
    ZNEAR_CLIENT_UPSERT,       /* an update that inserts a missing point; needs ids and points */
} znear_client_action;

/* The same action on some rows. */
typedef struct znear_client_change {
    znear_client_action action;
    znear_client_ids ids; /* a put without them takes new ones, above every id the index has held */
    znear_client_points points;
    const znear_client_column *columns;
    size_t column_count;
    uint64_t ttl_ms;           /* every row expires this long after the write, or ... */
    const int64_t *expires_at; /* ... each at its own time */

    /* A row is skipped unless all its conditions hold. */
    bool if_absent;
    znear_client_filter where; /* the stored point matches */
    const char *if_newer;      /* this field is greater in the row than in the stored point, if that has it */

    /* Where to delete. In a zone set, in place of `points`: a region for each row, or ... */
    znear_client_regions regions;
    const znear_client_regions *row_regions; /* ... for rows of different shapes, a list of one region for each id */

    /* A further condition, in an update: the stored point is exactly at the row's position in this list. */
    znear_client_points if_at;
} znear_client_change;

/* Applies the changes in order, all or none. A batch too large for one frame is ZNEAR_CLIENT_LIMIT. */
ZNEAR_CLIENT_API znear_client_status znear_client_write(znear_client *client, const char *index,
                                                        const znear_client_change *changes, size_t count,
                                                        znear_client_out reply);

/* Short forms of that. Putting an id again moves its point. */
ZNEAR_CLIENT_API znear_client_status znear_client_put(znear_client *client, const char *index, znear_client_ids ids,
                                                      znear_client_points points, znear_client_out reply);
ZNEAR_CLIENT_API znear_client_status znear_client_delete(znear_client *client, const char *index, znear_client_ids ids,
                                                         znear_client_out reply);

/* Writes a change of any size as several batches, and sets *done to the rows acknowledged, also after an error. */
ZNEAR_CLIENT_API znear_client_status znear_client_bulk(znear_client *client, const char *index,
                                                       const znear_client_change *change, size_t *done);

/* ---- Reads ---- */

/* counts has a 1 or a 0 for each id. A NULL `select` asks for everything. */
ZNEAR_CLIENT_API znear_client_status znear_client_get(znear_client *client, const char *index, znear_client_ids ids,
                                                      const znear_client_select *select, znear_client_out reply);

typedef struct znear_client_query {
    znear_client_points from; /* any number of points; a stream takes one */
    znear_client_ids from_id; /* or one stored point, which is then left out of the answer */
    uint64_t k;               /* 0 means 10; for a stream, the most to send, and 0 means all */
    double eps;               /* the i-th answer may be up to 1+eps times as far as the true i-th */
    bool capped;              /* only points at most `within` away; implied by a `within` that is not 0 */
    double within;
    znear_client_filter where;
    znear_client_select select;
    bool paged;        /* return `after` */
    const char *after; /* start behind the page that returned this */
    /* In place of eps, for the kinds that store floats; the others stay exact. A stream then comes nearly sorted. Pages
     * stay in order and repeat no point, and a point that one misses comes in no later one. */
    double recall;               /* the share of the true answers to aim for (1 is exact in every kind), or ... */
    uint64_t checks;             /* ... about how many points to compare */
    znear_client_regions region; /* only points in it; one region, with no eps */
} znear_client_query;

/* The k nearest to each point, by distance and then id. A blocking call of this, or of znear_client_get(), splits a
 * batch that is past the server's limits or would take long, and joins the replies. */
ZNEAR_CLIENT_API znear_client_status znear_client_nearest(znear_client *client, const char *index,
                                                          const znear_client_query *query, znear_client_out reply);

/* Which points to claim, and what to set in them. */
typedef struct znear_client_claim_request {
    znear_client_query query; /* one point in `from`, and any of k (0 means 1), the cap, region, where and select */
    const znear_client_column *columns; /* of one row, which every claimed point gets */
    size_t column_count;
    uint64_t ttl_ms;           /* they expire this long after the write, or ... */
    const int64_t *expires_at; /* ... at this one time; 0 is never */
} znear_client_claim_request;

/* One write that updates the k nearest matches, and gives them as updated, nearest first. No two claims get the same
 * point, unless it still matches after the first. */
ZNEAR_CLIENT_API znear_client_status znear_client_claim(znear_client *client, const char *index,
                                                        const znear_client_claim_request *claim,
                                                        znear_client_out reply);

typedef struct znear_client_range {
    znear_client_regions regions;
    znear_client_filter where;
    znear_client_select select;
    /* Unless 0, a total divides one box into cells: rows along the first coordinate, and columns along the second.
     * Cells are half-open but for the last of each axis. They stand in for the regions, row after row. */
    uint32_t grid_rows, grid_columns;
    const char *zones; /* for a stream, in place of regions: the zones of this set, in no particular order */
    znear_client_filter zones_where;
} znear_client_range;

typedef enum znear_client_aggregate {
    ZNEAR_CLIENT_COUNT = 1,
    ZNEAR_CLIENT_ANY,
    ZNEAR_CLIENT_SUM,
    ZNEAR_CLIENT_MIN,
    ZNEAR_CLIENT_MAX,
} znear_client_aggregate;

/* counts has the matches in each region. A sum, minimum or maximum of `field` adds one column with a row per region. */
ZNEAR_CLIENT_API znear_client_status znear_client_total(znear_client *client, const char *index,
                                                        const znear_client_range *range,
                                                        znear_client_aggregate aggregate, const char *field,
                                                        znear_client_out reply);

/* ---- Zone sets ----
 *
 * They are made, written, read by id and listed by the calls for indexes. */

typedef struct znear_client_locate_query {
    znear_client_points points;
    znear_client_filter where; /* on the zones */
    znear_client_select select;
} znear_client_locate_query;

/* The zones that hold each point, by id. A blocking call splits a large batch, as znear_client_nearest() does. */
ZNEAR_CLIENT_API znear_client_status znear_client_locate(znear_client *client, const char *zones,
                                                         const znear_client_locate_query *query,
                                                         znear_client_out reply);

/* ---- Polytopes ---- */

/* The points that are in every halfspace. They must make a bounded body that is not flat. */
typedef struct znear_client_polytope {
    size_t dimension;
    const double *halfspaces; /* one row after another: a1 ... ad b, for a·x <= b */
    size_t count;
    double eps;      /* a distance, above 0: points outside but no farther than this may get either answer */
    uint32_t facets; /* the most halfspaces that a query tests; 16 by default */
} znear_client_polytope;

/* Polytopes share the names of indexes, and are listed, described and dropped by the same calls. */
ZNEAR_CLIENT_API znear_client_status znear_client_create_polytope(znear_client *client, const char *name,
                                                                  const znear_client_polytope *polytope,
                                                                  znear_client_out reply);

/* inside[i] is 1 if point i is in the polytope, boundary included, and 0 if it is farther than eps from it.
 * Blocking calls of these two split a large batch, as znear_client_nearest() does. */
ZNEAR_CLIENT_API znear_client_status znear_client_contains(znear_client *client, const char *name,
                                                           znear_client_points points, znear_client_out reply);

/* From one origin inside. The point distances[i] along ray i is on the plane of row halfspaces[i], is not before the
 * true exit, and is within eps of the polytope. */
ZNEAR_CLIENT_API znear_client_status znear_client_shoot(znear_client *client, const char *name,
                                                        znear_client_points origin, znear_client_points directions,
                                                        znear_client_out reply);

/* ---- Streams ---- */

/* A listing of one snapshot, fetched a little ahead of the reader. Many can be open on one client, beside other calls.
 * An error in the request itself comes from the first znear_client_stream_next(). */
typedef struct znear_client_stream znear_client_stream;

/* Every match, nearest first. */
ZNEAR_CLIENT_API znear_client_status znear_client_stream_nearest(znear_client *client, const char *index,
                                                                 const znear_client_query *query,
                                                                 znear_client_stream **out);

/* Every match at most query->within from each point in turn, nearest first. It takes no k, and is always exact. */
ZNEAR_CLIENT_API znear_client_status znear_client_stream_within(znear_client *client, const char *index,
                                                                const znear_client_query *query,
                                                                znear_client_stream **out);

/* The query->k nearest other matches of every match, nearest first. The query has no points. */
ZNEAR_CLIENT_API znear_client_status znear_client_stream_graph(znear_client *client, const char *index,
                                                               const znear_client_query *query,
                                                               znear_client_stream **out);

/* Every two matches at most query->within apart, once: the lesser id is the source, and the other its row. */
ZNEAR_CLIENT_API znear_client_status znear_client_stream_pairs(znear_client *client, const char *index,
                                                               const znear_client_query *query,
                                                               znear_client_stream **out);

/* Every match of each region in turn. An empty range is the whole index. */
ZNEAR_CLIENT_API znear_client_status znear_client_stream_range(znear_client *client, const char *index,
                                                               const znear_client_range *range,
                                                               znear_client_stream **out);

/* As znear_client_total(), for a range with `zones`. Each reply has the totals of some more, which `sources` names. */
ZNEAR_CLIENT_API znear_client_status znear_client_stream_zone_totals(znear_client *client, const char *index,
                                                                     const znear_client_range *range,
                                                                     znear_client_aggregate aggregate,
                                                                     const char *field, znear_client_stream **out);

/* The pieces of a file that `zneard --restore` takes. */
ZNEAR_CLIENT_API znear_client_status znear_client_stream_backup(znear_client *client, znear_client_stream **out);

/* The next rows, or ZNEAR_CLIENT_END after the last. A stream that loses its connection fails, since its snapshot is
 * gone. */
ZNEAR_CLIENT_API znear_client_status znear_client_stream_next(znear_client_stream *stream,
                                                              const znear_client_reply **reply);

/* Cancels the stream if it has not ended. Accepts NULL. */
ZNEAR_CLIENT_API void znear_client_stream_close(znear_client_stream *stream);

/* ---- Watches ---- */

/* Set one of `region`, `zones`, `point` and `near_id`, or none to watch every point. */
typedef struct znear_client_watch_query {
    znear_client_regions region; /* one, with no eps */
    const char *zones;           /* a zone set: the members are the pairs of a zone and a point in it */
    znear_client_points point;   /* the members are the nearest to this, or ... */
    znear_client_ids near_id;    /* ... to this stored point, which is left out; there are none while it is absent */
    uint64_t k;                  /* 0 means all that are `within` reach, or 10 without that */
    bool capped;                 /* only points at most `within` away; implied by a `within` that is not 0 */
    double within;
    znear_client_filter where;
    znear_client_select select; /* what each event carries */
    bool moves;                 /* also report a member's new position or fields */
} znear_client_watch_query;

typedef enum znear_client_event_kind {
    ZNEAR_CLIENT_ENTER,
    ZNEAR_CLIENT_EXIT,
    ZNEAR_CLIENT_MOVE,
} znear_client_event_kind;

typedef enum znear_client_cause {
    ZNEAR_CLIENT_NO_CAUSE,  /* the event is no exit, or was found by opening the watch again */
    ZNEAR_CLIENT_MOVED,     /* the point left */
    ZNEAR_CLIENT_CHANGED,   /* it no longer passes the filter, or its zone changed or went */
    ZNEAR_CLIENT_DELETED,   /* the point was */
    ZNEAR_CLIENT_EXPIRED,   /* the point has */
    ZNEAR_CLIENT_DISPLACED, /* others are nearer, or the point that the watch follows has moved or gone */
} znear_client_cause;

typedef struct znear_client_named_value {
    const char *name;
    znear_client_value value;
} znear_client_named_value;

/* The point is as the write left it or, if it is gone, as it last was. What does not apply is zero. */
typedef struct znear_client_event {
    znear_client_event_kind kind;
    znear_client_cause cause;
    znear_client_value id, zone; /* each is a ZNEAR_CLIENT_UINT or a ZNEAR_CLIENT_TEXT */
    double distance;
    const double *point;
    size_t dimension;
    const znear_client_named_value *fields; /* those that have a value */
    size_t field_count;
    int64_t expires_at;
} znear_client_event;

/* Events of one watch, after which its members are the query's answer at one moment. */
typedef struct znear_client_part {
    uint64_t watch; /* its id */
    const znear_client_event *events;
    size_t count;
    bool synced; /* these are the first answer, or the difference that opening the watch again has found */
    bool ended;  /* the error that came with this part is the watch's own, and has removed it */
} znear_client_part;

/* Any number of watches, on a connection of their own, for one thread at a time. A watch that loses its connection, or
 * whose reader falls too far behind, is opened again for as long as it takes. */
typedef struct znear_client_watcher znear_client_watcher;

/* Connects as `client` did, and then has no more need of it. On success *out is yours; release it with
 * znear_client_watcher_free(), which accepts NULL. */
ZNEAR_CLIENT_API znear_client_status znear_client_watcher_new(const znear_client *client, znear_client_watcher **out);
ZNEAR_CLIENT_API void znear_client_watcher_free(znear_client_watcher *watcher);

/* Adds a watch under an id of your choice, and waits for nothing. znear_client_watcher_next() opens it. */
ZNEAR_CLIENT_API znear_client_status znear_client_watcher_add(znear_client_watcher *watcher, uint64_t id,
                                                              const char *index, const znear_client_watch_query *query);

/* A short form of those two: a new watcher with one watch, whose id is 0. */
ZNEAR_CLIENT_API znear_client_status znear_client_watch(const znear_client *client, const char *index,
                                                        const znear_client_watch_query *query,
                                                        znear_client_watcher **out);

/* No more of its events are given. False if there is no watch with this id. */
ZNEAR_CLIENT_API bool znear_client_watcher_remove(znear_client_watcher *watcher, uint64_t id);

/* Waits up to `timeout_ms`, or without end if that is negative, for the next part of any watch. Connecting again may
 * take up to ten seconds more. *part is always set, and is valid until the next such call.
 *   ZNEAR_CLIENT_AGAIN  The time is up.
 *   ZNEAR_CLIENT_END    There are no watches.
 * Any other error has either `ended` one watch, whose query is wrong or whose index is gone, while the others go on; or
 * is the connection's, such as a token that is no longer valid, and the next call tries again. */
ZNEAR_CLIENT_API znear_client_status znear_client_watcher_next(znear_client_watcher *watcher, int timeout_ms,
                                                               const znear_client_part **part);

/* Why there is no connection, or NULL if there is one. */
ZNEAR_CLIENT_API const char *znear_client_watcher_outage(const znear_client_watcher *watcher);

/* ---- Pipelining, and event loops ---- */

/* The number of the request just made. Each is greater than the last. */
ZNEAR_CLIENT_API uint64_t znear_client_last_request(const znear_client *client);

/* Sends what is queued, and gives the result of the oldest ZNEAR_LATER request. Each such request gets exactly one
 * result, in order, and none is repeated. After an error *reply still has its `request`. */
ZNEAR_CLIENT_API znear_client_status znear_client_receive(znear_client *client, const znear_client_reply **reply);

/* As znear_client_receive() and znear_client_stream_next(), but ZNEAR_CLIENT_AGAIN where those would wait. Poll the
 * client and each stream until all say so; then wait for znear_client_events() on znear_client_socket(). Time-outs are
 * then yours to keep, and a frozen server is left only if you poll a few times a second. Only connecting blocks, in the
 * first request after a connection was lost. */
ZNEAR_CLIENT_API znear_client_status znear_client_poll(znear_client *client, const znear_client_reply **reply);
ZNEAR_CLIENT_API znear_client_status znear_client_stream_poll(znear_client_stream *stream,
                                                              const znear_client_reply **reply);

/* -1 while disconnected. It may change with any request. */
ZNEAR_CLIENT_API int znear_client_socket(const znear_client *client);

/* POLLIN, and POLLOUT while requests are unsent or a reply is ready to be polled. */
ZNEAR_CLIENT_API short znear_client_events(const znear_client *client);

#ifdef __cplusplus
}
#endif
#endif
