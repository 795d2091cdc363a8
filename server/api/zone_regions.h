/* The regions of zones, between the engine's form and the protocol's. */
#pragma once

#include "base/base.h"
#include "region_list.h"

/* Of a list of one region, whose arrays it borrows. */
one_region region_for_wire(const znear_regions *only);

/* The reverse. The result also borrows from `region` itself. */
znear_regions region_for_engine(const one_region *region);

/* A message with a region for each of the rows. NULL with arena->failed. */
Znear__Regions *zone_regions_pack(arena *arena, const znear_regions *rows, size_t count, size_t dimension, bool geo);
