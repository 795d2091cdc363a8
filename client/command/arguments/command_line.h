/* The command line. It is not getopt's, which would take the point -33.9,151.2 for an option. */
#pragma once

#include "base/memory.h"

/* X(constant, spelling, the names of its values, help) */
#define OPTIONS(X)                                                                                                     \
    X(GEO, "--geo", "", "points are lat,lon, and distances are metres")                                                \
    X(DIM, "--dim", "D", "points have D coordinates, 1 to 4096")                                                       \
    X(METRIC, "--metric", "M",                                                                                         \
      "l2 (the default), l1, linf, pN such as p3, cosine, or dot for minus the inner product")                         \
    X(IDS, "--ids", "int|text", "the type of ids")                                                                     \
    X(FIELD, "--field", "NAME:TYPE", "a field of type int, double or text; add :indexed to find rare values fast")     \
    X(DROP_FIELD, "--drop-field", "NAME", "remove this field and all its values")                                      \
    X(RENAME_FIELD, "--rename-field", "OLD=NEW", "give a field another name")                                          \
    X(KIND, "--kind", "KIND", "morton (auto above 16-D), array, shifted, kdtree, voronoi, forest, kmeans or auto")     \
    X(PRECISION, "--precision", "P", "double (the default), or single, which lets vectors be rounded to floats")       \
    X(TREES, "--trees", "N", "of a forest (8)")                                                                        \
    X(VARIANT, "--variant", "V", "how a forest's trees differ: rotation (the default), reflection or axis")            \
    X(ID, "--id", "COLUMN", "the column of ids; `none` numbers the rows")                                              \
    X(COORDS, "--coords", "COLUMN,...", "the columns of coordinates, by name or number, or a range such as 2-21")      \
    X(ENCODING, "--encoding", "NAME", "the file's encoding if it is not UTF-8, such as windows-1252 or UTF-16")        \
    X(DECIMAL, "--decimal", "point|comma", "the file's decimal mark; the other then sets thousands apart")             \
    X(NULL_TEXT, "--null", "TEXT", "a cell that means no value, in any column; may be repeated")                       \
    X(QUOTE, "--quote", "none", "the table has no quoting, so its quotes are part of the text")                        \
    X(SKIP_BAD, "--skip-bad", "", "leave out the file's bad rows, and name them")                                      \
    X(APPEND, "--append", "", "add rows without ids to an index that has points")                                      \
    X(REPLACE, "--replace", "", "take the place of the index of that name, all at once")                               \
    X(TTL, "--ttl", "TIME", "expire after this long, such as 500ms, 30s, 10m, 2h or 7d; `never` takes expiry off")     \
    X(IF, "--if", "EXPR", "only if the stored point matches")                                                          \
    X(IF_ABSENT, "--if-absent", "", "only if no point has the id")                                                     \
    X(IF_NEWER, "--if-newer", "FIELD", "only if this field is greater than the stored one")                            \
    X(UPSERT, "--upsert", "", "insert the point if it is missing")                                                     \
    X(UNSET, "--unset", "FIELD", "remove this field's value")                                                          \
    X(QUERIES, "--queries", "FILE", "search from every point in a file of any kind that load reads")                   \
    X(NEAR_ID, "--near-id", "ID", "search from a stored point, and leave it out")                                      \
    X(K, "-k", "K", "how many neighbours (10, but 1 in a claim); `all` with --within")                                 \
    X(LIMIT, "--limit", "N", "stop after N results")                                                                   \
    X(BALL, "--ball", "POINT", "the centre of a ball")                                                                 \
    X(RADIUS, "--radius", "R", "its radius; for geo, metres or with a unit: 5km, 2mi, 100ft")                          \
    X(BOX, "--box", "LOW HIGH", "a box; for geo, south,west and north,east")                                           \
    X(POLYGON, "--polygon", "FILE", "GeoJSON: a geometry, a feature, or a collection taken as one region")             \
    X(ZONES, "--zones", "SET", "the zones of this set, each as a region")                                              \
    X(ZONES_WHERE, "--zones-where", "EXPR", "only the zones that match; the parameters after it are its own")          \
    X(OUTSIDE, "--outside", "", "take what is not in the region")                                                      \
    X(GRID, "--grid", "ROWS,COLUMNS", "total the cells of the box; rows divide its first coordinate, or latitude")     \
    X(EPS, "--eps", "E", "allow this relative error, in a search or a voronoi; in a polytope, this distance")          \
    X(RECALL, "--recall", "R", "the share of true neighbours that a search of vectors aims for")                       \
    X(CHECKS, "--checks", "N", "for vectors, compare about this many points")                                          \
    X(FACETS, "--facets", "T",                                                                                         \
      "the most planes that a query of a polytope or a voronoi tests; more takes less memory")                         \
    X(STATS, "--stats", "", "print the guarantee, and what was examined, on standard error")                           \
    X(WITHIN, "--within", "R", "only points at most this far; for geo, metres or with a unit: 5km, 2mi, 100ft")        \
    X(WHERE, "--where", "EXPR", "only points that match, such as \"country = 'FR' and population >= 1e5\"")            \
    X(PARAM, "--param", "VALUE", "the next of $1, $2, ... in EXPR: a number if it reads as one")                       \
    X(PARAM_TEXT, "--param-text", "VALUE", "the same, always as text")                                                 \
    X(PARAM_LIST, "--param-list", "FILE", "the same, a list for `in $1`: a value a line, numbers if all read as such") \
    X(PARAM_TEXT_LIST, "--param-text-list", "FILE", "the same, always as texts")                                       \
    X(MOVES, "--moves", "", "also print a member's new position or fields")                                            \
    X(PAGED, "--paged", "", "print a token for the next page on standard error")                                       \
    X(AFTER, "--after", "TOKEN", "the page after the one that printed this")                                           \
    X(FULL, "--full", "", "with --queries, or in a graph, print coordinates and fields too")                           \
    X(JOIN, "--join", "", "the same, with the file's own columns, and a row for a query with no match")                \
    X(COUNT, "--count", "", "print the number of matches")                                                             \
    X(ANY, "--any", "", "print 1 if there is a match, else 0")                                                         \
    X(SUM, "--sum", "FIELD", "print the sum of a field")                                                               \
    X(MIN, "--min", "FIELD", "print its least value")                                                                  \
    X(MAX, "--max", "FIELD", "print its greatest value")                                                               \
    X(DELETE, "--delete", "", "delete the matches, and print their number")                                            \
    X(POINTS, "--points", "N", "the size of the scratch index (1000000)")                                              \
    X(CONNECTIONS, "--connections", "N", "(4)")                                                                        \
    X(PIPELINE, "--pipeline", "N", "requests in flight on each connection (16)")                                       \
    X(SECONDS, "--seconds", "S", "for each workload (3)")                                                              \
    X(FORMAT, "--format", "FORMAT",                                                                                    \
      "table (on a terminal), csv (in a pipe) or json (by lines); for export, geojson or npy")                         \
    X(SERVER, "--server", "HOST:PORT,...", "or ZNEAR_SERVER (127.0.0.1:7411)")                                         \
    X(TOKEN_FILE, "--token-file", "FILE", "or ZNEAR_TOKEN_FILE: send the first token in it")                           \
    X(TLS_CA, "--tls-ca", "FILE", "or ZNEAR_TLS_CA: use TLS, and trust these certificates")                            \
    X(INSECURE, "--insecure", "", "use no TLS beyond loopback")                                                        \
    X(STALE, "--stale", "", "let a cluster answer reads from nodes that are behind or cut off")                        \
    X(TIMEOUT, "--timeout", "TIME", "for each request (60s)")                                                          \
    X(HELP, "--help", "", "print this")

typedef enum option {

#define X(constant, spelling, values, help) OPTION_##constant,
    OPTIONS(X)
#undef X
} option;

/* A bit for each option. */
typedef unsigned __int128 option_set;

#define WITH(constant) ((option_set)1 << OPTION_##constant)

/* Each of these gives the next parameter of a filter. */
#define BINDING (WITH(PARAM) | WITH(PARAM_TEXT) | WITH(PARAM_LIST) | WITH(PARAM_TEXT_LIST))

#define REGION (WITH(BALL) | WITH(RADIUS) | WITH(BOX) | WITH(POLYGON) | WITH(OUTSIDE))

typedef struct given_option {
    option option;
    const char *values[2];
} given_option;

typedef struct arguments {
    const char **words; /* all that is no option, less the command's name once that is known */
    size_t word_count;
    given_option *options; /* in the order given */
    size_t option_count;
    option_set present;
} arguments;

arguments arguments_read(int argc, char **argv);

/* The first value of an option, or NULL if it was not given. */
const char *option_value(const arguments *arguments, option option);
const given_option *option_given(const arguments *arguments, option option);

/* These exit with a message that names the option if its value is wrong. */
uint64_t option_count(const arguments *arguments, option option, uint64_t fallback);
double option_number(const arguments *arguments, option option, double fallback);
double option_share(const arguments *arguments, option option); /* above 0 and at most 1; 0 if not given */
double option_distance(const arguments *arguments, option option, znear_client_metric metric);
uint64_t option_milliseconds(const arguments *arguments, option option);

/* Exits unless at most one of the set was given. */
void options_exclude(const arguments *arguments, option_set set);

/* Exits if any of the set was given without the option. */
void options_require(const arguments *arguments, option_set set, option needed);

/* The set must not be empty. */
option first_option(option_set set);

const char *option_spelling(option option);
void options_print_help(option_set set);
