/* A zone's region as JSON: {"centre", "radius"}, {"low", "high"}, or {"polygon"} with a GeoJSON geometry. */
#pragma once

#include "bytes.h"
#include "one_region.h"

/* Check out->failed. */
void region_json_write(bytes *out, const one_region *region, size_t dimension, bool geo);
