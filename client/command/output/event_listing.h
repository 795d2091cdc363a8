/* Prints the events of a watch: event, id, zone, cause, distance, the coordinates and the fields. */
#pragma once

#include "output/printer.h"
#include "subcommands/target.h"

typedef struct event_listing {
    const target_index *target;
    printer *printer;
    bool distances;
    char **fields; /* the names of all that have been seen */
    size_t field_count, field_capacity;
    size_t shown_fields; /* the first so many have columns */
} event_listing;

event_listing event_listing_new(const target_index *target, printer *printer, bool distances);

/* Prints a part, and flushes standard output. */
void event_listing_add(event_listing *listing, const znear_client_part *part);
