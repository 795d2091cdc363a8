/* What a node decides about entries before it logs them, so that every replica treats them alike. */
#pragma once

#include "cluster/log/entry.h"
#include "write/database.h"

/* Starts as {0}. */
typedef struct admitted {
    bytes entries; /* check `failed` */
    size_t count;
    size_t growth; /* the memory that they may add */
    bool has_tentative;
} admitted;

/* Replaces the entries that --max-memory has no room for with their refusals, and marks as tentative those that may
 * take long or much memory. */
void admit_entries(database *database, bytes entries, admitted *out);
