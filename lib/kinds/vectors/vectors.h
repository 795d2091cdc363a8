/* The kinds for feature vectors: `kmeans`, `forest`, and `auto`, which picks between them. Each is layered, with a base
 * of full pages under a candidate index, and a delta store of recent points. */
#pragma once

#include "kinds/layered/base.h"
#include "kinds/vectors/candidate_index.h"

enum { DEFAULT_TREES = 8, MOST_TREES = 32 };

/* Fewer points than this are just measured, one and all. */
enum { LEAST_TO_LEARN = 2000 };

/* The recall at which an index is judged and described. */
INLINE double target_recall(const znear_tuning *tuning) {
    return tuning->recall != 0 ? tuning->recall : DEFAULT_RECALL;
}

typedef struct vector_base {
    base base;
    candidate_index index; /* has no coarse quantizer if the points are too few */
} vector_base;

extern const kind_reader vector_reader;

/* Not a kind that users can choose. */
extern const kind delta_store_kind;

/* ---- Training: a codebook, a choice of coarse quantizer, and any centres. These are stored, so a change needs a new
 * format ----
 */

uint64_t training_check(const index_context *context, znear_text training);

/* Sets the first members of a candidate index, which then borrows from the context's training. False if there is none.
 */
bool training_read(const index_context *context, candidate_index *index);

/* Builds a candidate index, with the context's training if that still suits the points, and otherwise with a new one.
 */
znear_status training_apply(index_context *context, const rebuild_input *input, candidate_index *index,
                            uint32_t *order);
