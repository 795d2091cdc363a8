/* Prints the rows of replies: query, id, distance, coordinates, fields and expiry, as far as each applies. */
#pragma once

#include "command.h"
#include "output/printer.h"

typedef struct listing {
    const target *target;
    printer *printer;
    bool numbered; /* each row starts with its query's number */
    bool distances;
    bool details; /* coordinates and fields */
    bool started;
    size_t field_count;
    size_t queries_before; /* those of earlier batches */
} listing;

/* What to ask for, so that the replies suit the listing. */
znear_client_select listing_select(const listing *listing);

void listing_add(listing *listing, const znear_client_reply *reply);

/* Reads a stream to its end. */
void listing_drain(listing *listing, znear_client_stream *stream);

void listing_finish(listing *listing);

/* Prints one value of a column. */
void print_field(printer *printer, const znear_client_column *column, size_t row);
