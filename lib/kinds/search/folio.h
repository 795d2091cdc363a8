/* Folios: rows that fill page after page, with no tree above them. They are searched by halving runs of pages. */
#pragma once

#include "kinds/search/enumerator.h"

typedef struct folio {
    size_t rows;
    const page *first; /* with `stride`, pages that lie side by side; or ... */
    size_t stride;
    const shelf *shelf; /* ... each `stride` bytes into its item on a shelf */
} folio;

INLINE size_t folio_pages(const folio *folio) {
    return (folio->rows + PAGE_SLOTS - 1) / PAGE_SLOTS;
}

INLINE page *folio_page(const folio *folio, size_t number) {
    if (folio->shelf != NULL) return (page *)((char *)shelf_get(folio->shelf, number) + folio->stride);
    return (page *)((const char *)folio->first + number * folio->stride);
}

INLINE int folio_rows_in(const folio *folio, size_t page_number) {
    return (int)MIN(folio->rows - page_number * PAGE_SLOTS, PAGE_SLOTS);
}

INLINE point_ref folio_ref(const folio *folio, size_t row) {
    return ref_of(folio_page(folio, row / PAGE_SLOTS), (int)(row % PAGE_SLOTS));
}

/* The same, for pages that are known to lie side by side. */
INLINE point_ref folio_plain_ref(const folio *folio, size_t row) {
    return ref_of((const page *)((const char *)folio->first + row / PAGE_SLOTS * folio->stride),
                  (int)(row % PAGE_SLOTS));
}

/* What a structure can tell of a run of its pages without reading them all. Cursors keep a copy of its `size` bytes. */
typedef struct scout {
    size_t size;
    folio folio;
    /* Bounds the gaps from a probe. */
    void (*gaps)(const struct scout *scout, const probe *from, part run, double *near, double *far);
    /* A box around the keys. May be NULL. */
    void (*box)(const struct scout *scout, part run, double *low, double *high);
} scout;

typedef struct folio_enumerator {
    enumerator enumerator;
    const scout *scout;
    slot_set *pooled; /* for each page, rows to pass over; may be NULL */
} folio_enumerator;

/* Makes a struct of `size` bytes that starts with a folio_enumerator, and has yet to be started. */
void *folio_enumerator_new(size_t size, search *search, const reach *reach, const scout *scout, part_opener *open);

/* Opens a run of pages. */
part_opener folio_open_run;

znear_status folio_open_nearest(search *search, const scout *scout, const reach *reach, const double *point,
                                cursor **out);
znear_status folio_open_range(search *search, const scout *scout, const region *region, cursor **out);
