/* A changing set of items with extents, which finds those over a point.
 *
 * It is a hashed grid with cells of several sizes. An item lies in the few cells that it overlaps, of a size near its
 * own, so a search reads one cell of each size in use. Searches may overlap each other, but not a change. */
#pragma once

#include "geometry/extent.h"

typedef struct extent_grid extent_grid;

/* NULL if memory ran out. */
extent_grid *extent_grid_new(void);
void extent_grid_free(extent_grid *grid); /* accepts NULL, and leaves the items alone */
size_t extent_grid_count(const extent_grid *grid);
size_t extent_grid_bytes(const extent_grid *grid);

/* The item is not in the grid yet. A failure changes nothing. */
znear_status extent_grid_add(extent_grid *grid, extent bounds, void *item);

/* `bounds` are those that it was added with. It takes about constant time, even if many items have the same. */
void extent_grid_remove(extent_grid *grid, extent bounds, const void *item);

/* Starts as {0}; release it with znear_free(list.memory.data). */
typedef struct item_list {
    buffer memory;
    size_t count;
} item_list;

INLINE void **item_list_items(const item_list *list) {
    return list->memory.data;
}

/* These replace the list's items, and give each once. The first gives those whose extent holds either point. */
znear_status extent_grid_find(const extent_grid *grid, plane_point a, plane_point b, item_list *found);
znear_status extent_grid_list(const extent_grid *grid, item_list *all);

/* Shows each item once, and allocates nothing. */
void extent_grid_visit(const extent_grid *grid, void (*visit)(void *context, void *item), void *context);

/* Overlaps the cache misses that searches for up to 64 points will have. */
void extent_grid_prefetch(const extent_grid *grid, const plane_point *points, int count);
