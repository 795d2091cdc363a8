/* Prints the rows of replies: query, id, distance, coordinates, fields and expiry, as far as each applies. */
#pragma once

#include "input/batch.h"
#include "output/printer.h"
#include "subcommands/target.h"

/* A column of the file of queries. */
typedef struct joined_column {
    bool is_axis;
    size_t number; /* of the axis, or of the batch's column */
} joined_column;

/* What the server says of its own work. */
typedef struct search_stats {
    bool wanted;
    znear_client_guarantee guarantee;
    double bound;
    uint64_t queries, exact_path, blocks, points;
} search_stats;

typedef struct listing {
    const target_index *target;
    printer *printer;
    const row_batch
        *queries; /* those of a file that the replies answer; each row then starts with its query's number */
    const char *source_column, *id_column; /* in a graph or pairs, where each row starts with its source; else NULL */
    bool distances;
    bool details;    /* coordinates and fields */
    bool joined;     /* each row ends with its query's columns, and a query with no match has a row too */
    bool reloadable; /* names and values are written so that `load` gives them the types they have */

    search_stats stats;

    bool started;
    size_t next_query; /* of the batch: the first that has no row yet */
    size_t field_count;
    bool *needs_point; /* for each field: print 3.0 and not 3, so that it loads back as a double */
    joined_column *join;
    size_t join_count;
} listing;

/* What to ask for, so that the replies suit the listing. */
znear_client_select listing_select(const listing *listing);

void listing_add(listing *listing, const znear_client_reply *reply);

/* Each reply, or stream, to a batch of queries ends with this. */
void listing_end_batch(listing *listing);

/* Reads a stream to its end. */
void listing_drain(listing *listing, znear_client_stream *stream);

void listing_finish(listing *listing);

/* False at the stream's end, which closes it. */
bool next_reply(znear_client_stream *stream, const znear_client_reply **reply);

/* Fails unless a reply suits the index as it was described. */
void require_same_index(bool same);

/* Fails unless the reply has the points, and the columns that earlier ones had. */
void require_details(const target_index *target, const znear_client_reply *reply, size_t field_count, bool expiry);

znear_client_type column_type(const znear_client_column *column);

/* Prints one value of a column. */
void print_field(printer *printer, const znear_client_column *column, size_t row);
