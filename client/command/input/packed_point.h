/* A whole point in one cell: a list such as [0.1, 0.2, 0.3], or WKT such as POINT (2.35 48.85). */
#pragma once

#include "base/memory.h"

typedef enum packing { PACKING_NONE, PACKING_LIST, PACKING_WKT } packing;

typedef struct packed_point {
    packing packing;  /* PACKING_NONE if the text is no such point */
    size_t count;     /* of its numbers, which in WKT start with x or the longitude */
    size_t axes;      /* how many of them are coordinates, which WKT's measure is not */
    bool has_own_crs; /* it starts with an SRID other than one of longitude and latitude */
} packed_point;

/* Stores the first `room` numbers in `values`. */
packed_point read_packed_point(text written, double *values, size_t room);

/* Whether a code, such as 4326 or CRS84, is that of degrees on WGS 84 or on a datum within metres of it. */
bool is_lat_lon_crs(text code);
