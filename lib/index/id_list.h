/* A list of stored ids. It grows by chunks and never copies, since it may name every point of a nearly full index.
 * A text id stays readable as long as its point does. */
#pragma once

#include "records/cell.h"

enum { ID_CHUNK = 4096 };

/* Starts as {0}. */
typedef struct id_list {
    buffer chunks;
    size_t count;
} id_list;

INLINE cell *id_list_at(const id_list *list, size_t place) {
    return ((cell **)list->chunks.data)[place / ID_CHUNK] + place % ID_CHUNK;
}

INLINE znear_status id_list_add(id_list *list, cell id) {
    if (list->count % ID_CHUNK == 0) {
        TRY(buffer_reserve(&list->chunks, list->count / ID_CHUNK + 1, sizeof(cell *)));
        cell *chunk = znear_malloc(ID_CHUNK * sizeof(cell));
        if (chunk == NULL) return FAIL_MEMORY();
        ((cell **)list->chunks.data)[list->count / ID_CHUNK] = chunk;
    }
    *id_list_at(list, list->count++) = id;
    return ZNEAR_OK;
}

/* Leaves {0}. */
INLINE void id_list_release(id_list *list) {
    for (size_t first = 0; first < list->count; first += ID_CHUNK) znear_free(id_list_at(list, first));
    znear_free(list->chunks.data);
    *list = (id_list){0};
}

/* What the deletes by region or filter of one batch remove. Starts as {0}. */
typedef struct deletions {
    id_list ids;
    buffer ends; /* for each change so far, the number of ids after it */
} deletions;

INLINE znear_status deletions_end_change(deletions *self, size_t change) {
    TRY(buffer_reserve(&self->ends, change + 1, sizeof(size_t)));
    ((size_t *)self->ends.data)[change] = self->ids.count;
    return ZNEAR_OK;
}

INLINE void deletions_release(deletions *self) {
    id_list_release(&self->ids);
    znear_free(self->ends.data);
    self->ends = (buffer){0};
}
