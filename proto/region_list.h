/* The regions of zones, one by one. A Regions message keeps each shape in lists of its own, which suits the wire, but
 * rows are sliced, dealt to shards and merged. */
#pragma once

#include "frame.h"
#include "one_region.h"

typedef struct region_list {
    one_region *regions;
    size_t count;
    size_t dimension; /* 0 if there are none */
    bool geo;
} region_list;

/* Returns NULL, or what is wrong with the message; check arena->failed first. The list borrows from both. `outside` and
 * `eps` are ignored, and a NULL message has no regions. */
const char *region_list_unpack(arena *arena, const Znear__Regions *message, region_list *list);

/* The message borrows nothing. NULL with arena->failed. */
Znear__Regions *region_list_pack(arena *arena, region_list list);
