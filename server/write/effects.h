/* What a write does, as mutations for the log: the rows that apply, each with its id and without its conditions, and
 * the ids that a region or a filter deletes. Replaying them takes no search and no judgement. */
#pragma once

#include "catalog/engine_write.h"

typedef struct effects {
    const engine_write *write; /* which the index has just previewed or prepared */
    znear_index *index;
    bool text_ids;

    size_t change, row;   /* where the next mutation starts. These start as zero */
    size_t earlier_rows;  /* in the changes before that one */
    bool knows_next_id;   /* from the first change without ids on */
    uint64_t next_id;     /* as the index has it at the start of the change */
    uint64_t highest_put; /* above every id that the change has put so far */
} effects;

/* Whether the request's own mutation says just that. */
bool effects_equal_request(const engine_write *write);

/* Appends the next mutation, of up to about a megabyte, and resets `arena`. Returns false if there is no more, or with
 * out->failed. */
bool effects_append_next(effects *self, arena *arena, bytes *out);
