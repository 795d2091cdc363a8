/* The interface of a search structure.
 *
 * A kind keeps records in pages, takes its memory from the store's heap, and never changes an object that the heap
 * calls shared. Everything else is done once for all kinds, above this line: checking input, schemas, conditions,
 * expiry, atomic batches, snapshots, paging and shaping results. */
#pragma once

#include "filter/filter.h"
#include "records/hit.h"
#include "space/region.h"

/* What a kind is built on. It outlives the structure and its snapshots. */
typedef struct ground {
    space space;
    schema schema;
    heap heap;
} ground;

/* The writer's side of a structure. */
typedef struct structure structure;

/* One version of a structure: all that a reader needs. */
typedef struct roots {
    const void *root[1 + ZNEAR_MAX_INDEXED_FIELDS];
} roots;

/* What searches of every sort have in common. */
typedef struct search {
    const struct kind *kind;
    const ground *ground;
    const structure *structure; /* readers use only what never changes */
    const roots *roots;
    filter filter;
    znear_watch watch;
    uint32_t work_since_asking;
    uint64_t blocks_examined, points_examined;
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
    double within;        /* infinite for no cap */
    bool resumes;         /* only those that come after ... */
    double last_distance; /* ... this distance ... */
    sought_text last_id;  /* ... and id */
} reach;

/* A lazy source of hits. It borrows its search. */
typedef struct cursor {
    /* Appends at columns[*count] on, until *count is `most` or the hits run out. Stopping loses nothing. */
    znear_status (*next)(struct cursor *cursor, size_t most, const hit_columns *columns, size_t *count);
    size_t (*bytes)(const struct cursor *cursor);
    void (*free)(struct cursor *cursor);
} cursor;

/* Matches in a region: how many, and their summary in one column. */
typedef struct tally {
    int column; /* or NO_COLUMN */
    bool any;   /* the first match is enough */
    size_t count;
    summary values;
} tally;

/* Up to this k, neighbours are asked of a kind's nearest(); beyond it, of a cursor. */
enum { SHORT_K = 64 };

enum { PREFETCH_STAGES = 3 };

typedef struct kind {
    const char *name;

    znear_status (*create)(ground *ground, structure **out);
    void (*destroy)(structure *structure);
    size_t (*bytes)(const structure *structure); /* outside the heap */
    znear_status (*check)(const structure *structure);

    /* Writes. After reserve(), one put() or remove() and `extra` bytes of heap cannot fail. Text is the caller's. */
    znear_status (*expect)(structure *structure, size_t more_points);
    znear_status (*reserve)(structure *structure, size_t extra);
    /* Called with each stage in turn, some rows apart, before a row is written. `destination` may be NULL, or wrong. */
    void (*prefetch)(const structure *structure, uint64_t id_hash, const double *destination, int stage);
    /* `destination`, unless NULL, is the point that a put() of this id would bring, so both can be sought at once. */
    point_ref (*find)(structure *structure, const sought_text *id, const double *destination);
    void (*put)(structure *structure, point_ref replaced, const record *record);
    void (*remove)(structure *structure, point_ref point);

    /* Versions. revert() follows heap_abort(), and cannot fail. */
    void (*freeze)(const structure *structure, roots *out);
    void (*revert)(structure *structure, const roots *roots);

    /* Reads. nearest() puts query i's hits at i * k and their number in counts[i]. */
    znear_status (*nearest)(search *search, const reach *reach, int k, const double *points, size_t count,
                            const hit_columns *columns, uint32_t *counts);
    znear_status (*open_nearest)(search *search, const reach *reach, const double *point, cursor **out);
    znear_status (*open_range)(search *search, const region *region, cursor **out); /* distances are left unset */
    znear_status (*tally)(search *search, const region *region, tally *tally);
    cell (*least)(const structure *structure, const roots *roots, int column); /* INT64_MAX if the column is empty */
} kind;

extern const kind morton_kind;
