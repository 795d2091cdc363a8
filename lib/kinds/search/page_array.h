/* Page arrays: rows that fill page after page, with no tree above them. They are searched by halving runs of pages. */
#pragma once

#include "kinds/search/enumerator.h"

typedef struct page_array {
    size_t rows;
    const page *first;                  /* if the pages lie side by side: the first of them */
    size_t stride;                      /* bytes from page to page or, in a radix array, from an item to its page */
    const cow_radix_array *radix_array; /* has an item for each page; NULL if they lie side by side */
} page_array;

INLINE size_t page_array_count(const page_array *pages) {
    return (pages->rows + PAGE_SLOTS - 1) / PAGE_SLOTS;
}

INLINE page *page_array_at(const page_array *pages, size_t number) {
    if (pages->radix_array != NULL)
        return (page *)((char *)radix_array_get(pages->radix_array, number) + pages->stride);
    return (page *)((const char *)pages->first + number * pages->stride);
}

INLINE int page_array_rows_in(const page_array *pages, size_t page_number) {
    return (int)MIN(pages->rows - page_number * PAGE_SLOTS, PAGE_SLOTS);
}

INLINE point_ref page_array_ref(const page_array *pages, size_t row) {
    return ref_of(page_array_at(pages, row / PAGE_SLOTS), (int)(row % PAGE_SLOTS));
}

/* The same, for pages that are known to lie side by side. */
INLINE point_ref page_array_plain_ref(const page_array *pages, size_t row) {
    return ref_of((const page *)((const char *)pages->first + row / PAGE_SLOTS * pages->stride),
                  (int)(row % PAGE_SLOTS));
}

/* What a structure can tell of a run of its pages without reading them all. Cursors keep a copy of its `size` bytes. */
typedef struct page_bounds {
    size_t size;
    page_array pages;
    /* Bounds the gaps from a probe. */
    void (*gaps)(const struct page_bounds *bounds, const probe *from, part run, double *near, double *far);
    /* A box around the keys. May be NULL. */
    void (*box)(const struct page_bounds *bounds, part run, double *low, double *high);
    /* If all the run's points have one position, the one with the least id that is not deleted; else NULL. May be NULL.
     */
    point_ref (*least)(const struct page_bounds *bounds, const tombstones *deleted, part run);
} page_bounds;

typedef struct page_array_enumerator {
    enumerator enumerator;
    const page_bounds *bounds;
    slot_set *pooled; /* for each page, rows to pass over; may be NULL */
} page_array_enumerator;

/* Makes a struct of `size` bytes that starts with a page_array_enumerator, and has yet to be started. */
void *page_array_enumerator_new(size_t size, search *search, const knn_limits *limits, const page_bounds *bounds,
                                part_opener *open);

/* Opens a run of pages. */
part_opener page_array_open_run;

znear_status page_array_open_nearest(search *search, const page_bounds *bounds, const knn_limits *limits,
                                     const double *point, hit_cursor **out);
znear_status page_array_open_range(search *search, const page_bounds *bounds, const region *region, hit_cursor **out);
