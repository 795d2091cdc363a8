/* The ids of the points that have been written since a background rebuild took its snapshot. Writes append to the list,
 * and the rebuild reads it to catch up with them. Only the index's writer calls these functions. */
#pragma once

#include "records/page.h"

/* Starts as zeros, but for `most`. Release it with znear_free(ids.bytes.data). */
typedef struct dirty_ids {
    buffer bytes;       /* for each id: its number, or its size and then its text */
    size_t size, read;  /* the bytes in use, and those that dirty_ids_next() has passed */
    size_t count, most; /* More than `most` ids before the build is done cancel it. */

    /* Shared with the thread that builds. */
    atomic_bool cancelled; /* the list may lack ids, so the build is of no use */
    atomic_bool built;     /* the thread has finished */
} dirty_ids;

/* Never fails a write: if memory runs out, it cancels the rebuild instead. */
void dirty_ids_add(dirty_ids *self, const cell *id, bool is_text);

INLINE bool dirty_ids_remain(const dirty_ids *self) {
    return self->read < self->size;
}

/* The oldest id that has not been read. Its text is valid until the next dirty_ids_add(). */
id_key dirty_ids_next(dirty_ids *self, const schema *schema);
