/* Giving the engine a write mutation, whose rows may be separate requests that are refused one by one. */
#pragma once

#include "catalog/mutation.h"

/* One of the engine's ways to take a batch, such as znear_write(). */
typedef znear_status write_step(znear_index *index, const znear_batch *batch, znear_outcome *outcome);

typedef struct engine_write {
    mutation mutation; /* less the separate rows that are refused, once those are known */
    arena *arena;
    znear_outcome outcome; /* of the rows in `mutation` */
    error *row_errors; /* NULL, or from znear_calloc(): one for each row given, with code 0 if it is in `mutation` */
} engine_write;

/* If the step refuses a mutation of separate rows, it is taken again with the sound ones. */
znear_status write_run(engine_write *write, znear_index *index, write_step *step, int64_t now, znear_watch watch);

/* Moves the fates to the places of the `rows` that were given. */
void write_spread_statuses(const engine_write *write, size_t rows);
