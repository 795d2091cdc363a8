/* Mutations: the one form in which every change reaches an index, whether from a client, the log or a snapshot.
 * docs/storage.md gives the encoding, which later releases must keep reading. */
#pragma once

#include "base/base.h"
#include "znear_polytope.h"

typedef enum mutation_type {
    MUTATION_CREATE = 1,
    MUTATION_DROP = 2,
    MUTATION_WRITE = 3,
    MUTATION_TRAINING = 4,
    MUTATION_POLYTOPE = 5,
    MUTATION_FIELDS = 6, /* as znear_widen() */
    MUTATION_RENAME = 7,
    MUTATION_ALTER = 8,
} mutation_type;

typedef struct mutation {
    mutation_type type;
    znear_text index;

    znear_config config; /* MUTATION_CREATE and MUTATION_FIELDS */

    znear_change *changes; /* MUTATION_WRITE */
    size_t change_count;
    size_t dimension;   /* of every point in the changes; 0 if there is none */
    bool geo;           /* they were given as latitude and longitude */
    bool separate_rows; /* each row is a request of its own, and is refused alone */

    znear_text training; /* MUTATION_TRAINING */

    znear_polytope_config polytope; /* MUTATION_POLYTOPE, which holds what to build and not the tree */

    znear_text to; /* MUTATION_RENAME */
    bool replaces;

    znear_alteration alteration; /* MUTATION_ALTER */
} mutation;

/* Appends a multiple of 8 bytes, to `out` that holds such a multiple. Check out->failed. */
void mutation_encode(const mutation *mutation, bytes *out);

/* The same into room that is large enough, or with NULL nowhere. Returns the size. */
size_t mutation_encode_at(const mutation *mutation, uint8_t *out);

/* The size of the mutation that `data` starts with, or 0 if no mutation fits in `size`. */
size_t mutation_size(const uint8_t *data, size_t size);

/* `data` is aligned to 8, and the result borrows from it and from the arena. False if the bytes are
 * no mutation or, with arena->failed, memory ran out. */
bool mutation_decode(const uint8_t *data, size_t size, arena *arena, mutation *mutation);

/* Of an encoded mutation. */
mutation_type mutation_type_of(const uint8_t *data, size_t size);
znear_text mutation_name(const uint8_t *data, size_t size);

/* Makes *slice the change of some of another's rows, whose arrays it borrows. Check arena->failed. */
void change_slice(const znear_change *whole, size_t dimension, size_t first, size_t count, arena *arena,
                  znear_change *slice);

static inline bool change_lacks_ids(const znear_change *change) {
    return change->count > 0 && change->ids.numbers == NULL && change->ids.texts == NULL;
}

static inline bool change_has_conditions(const znear_change *change) {
    return change->if_absent || change->where.expression.size > 0 || change->if_newer.size > 0 || change->if_at != NULL;
}

static inline bool mutation_deletes_where(const mutation *mutation) {
    for (size_t i = 0; i < mutation->change_count; i++)
        if (mutation->changes[i].action == ZNEAR_DELETE_WHERE) return true;
    return false;
}

/* The number of rows in a write. */
size_t mutation_rows(const mutation *mutation);
