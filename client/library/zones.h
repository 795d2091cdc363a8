/* The regions of zones, which have one for each row. */
#pragma once

#include "region_list.h"
#include "status.h"

/* The regions in a list of one shape. */
size_t regions_count(const znear_client_regions *regions);

/* Of checked row_regions. NULL with arena->failed. */
Znear__Regions *encode_row_regions(const znear_client_regions *rows, size_t count, arena *arena);

/* Sets *rows to a list of one for each region, or to NULL if there are none. False if the message makes no sense, or
 * has other than `count`, or with arena->failed. */
bool decode_row_regions(const Znear__Regions *message, size_t count, arena *arena, const znear_client_regions **rows);

/* Refuses a row that has other than one region, or one that encode_row_regions() would change the meaning of. */
status check_row_regions(const znear_client_regions *rows, size_t count);
