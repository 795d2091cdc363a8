/* Bases: structures that are built in one go, and never change.
 *
 * A layered kind is a base, tombstones on the rows that have since been deleted from it, an overlay of the values that
 * have been updated in it, and a small dynamic structure of recent points. A base sees the tombstones and the overlay
 * as part of each search's filter, so it only builds and reads, and must not read a page's columns by itself. */
#pragma once

#include "kinds/search/page_array.h"
#include "records/id_table.h"

/* The first member of each sort of base, which starts as zeros. */
typedef struct base {
    index_context *context;
    page_array pages; /* in a base whose pages are not full, `rows` counts the gaps too */
    size_t count;
    size_t bytes; /* all that it holds; whoever allocates adds to it */
    id_table ids; /* a place is a row */
    cell soonest;
    void *memory;
} base;

/* The most points that are quicker to measure one by one than to search for the k nearest of them among `rows`. */
typedef size_t listing_limit(const schema *schema, size_t rows, const knn_limits *limits, size_t k);

typedef struct base_kind {
    size_t size;
    /* There is at least one point. release() follows, even a failure. */
    znear_status (*build)(base *base, index_context *context, rebuild_input *input);
    void (*release)(base *base); /* what it added to the base; may be NULL */
    const kind_reader *reader;   /* whose structure is the base */
    const kind *recent;          /* holds the points that are not in the base */
    void (*explain)(const base *base, znear_method *method);
    listing_limit *listing_limit; /* NULL if it searches by place */
    bool has_summaries; /* of its values, which an overlay would falsify; so any update moves a point out of it */
} base_kind;

/* Makes room for rows, with `lead_bytes` before each page for the base's own use. */
znear_status base_allocate(base *base, size_t rows, size_t count, size_t lead_bytes);

/* Copies up to 32 points of the input into a page. */
znear_status base_fill_page(base *base, rebuild_input *input, size_t number, const point_ref *points, int count);

/* Does base_allocate() and base_fill_page(), for full pages that hold the input in the given order. */
znear_status base_fill(base *base, rebuild_input *input, const uint32_t *order);

/* Like allocate_large(), and counts the bytes. */
void *base_take(base *base, size_t bytes);

/* NULL if there is no such row, or it has a tombstone. */
point_ref base_find(const base *base, const tombstones *deleted, const id_key *id);

INLINE bool base_holds(const base *base, point_ref point) {
    return (uintptr_t)ref_page(point) - (uintptr_t)base->memory < page_array_count(&base->pages) * base->pages.stride;
}

/* The keys of the input's points, one after another; free them. NULL if memory ran out. */
double *rebuild_input_keys(const rebuild_input *input, const space *space);

/* The box of the bulk of some keys: all but a thousandth on each side, and any far outliers. */
znear_status keys_bulk(const double *keys, size_t count, int dims, double *low, double *high);

extern const kind_writer layered_writer;
extern const kind_reader layered_reader;
void layered_explain(const index_impl *impl, znear_method *method);

#define LAYERED(base_kind)                                                                                             \
    .writer = &layered_writer, .reader = &layered_reader, .explain = layered_explain, .base = &(base_kind)
