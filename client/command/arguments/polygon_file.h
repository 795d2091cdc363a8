/* The file of --polygon. */
#pragma once

#include "base/memory.h"

/* All the polygons of a GeoJSON file, as one region. Exits with a message if it has anything else. */
znear_client_polygons read_polygon_file(const char *path, bool geo);
