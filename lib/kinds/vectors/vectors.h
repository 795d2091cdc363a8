/* The kinds for feature vectors: `kmeans`, `forest`, and `auto`, which picks between them. Each is layered, with a base
 * of full pages under a finder, and a ledger of recent points. */
#pragma once

#include "kinds/layered/base.h"
#include "kinds/vectors/finder.h"

enum { DEFAULT_TREES = 8, MOST_TREES = 32 };

/* Fewer points than this are just measured, one and all. */
enum { LEAST_TO_LEARN = 2000 };

/* The recall at which an index is judged and described. */
INLINE double target_recall(const znear_tuning *tuning) {
    return tuning->recall != 0 ? tuning->recall : DEFAULT_RECALL;
}

typedef struct vector_base {
    base base;
    finder finder; /* has no router if the points are too few */
} vector_base;

extern const reader vector_reader;

/* Not a kind that users can choose. */
extern const kind ledger_kind;

/* ---- Training: a codebook, a choice of router, and any centres. These are stored, so a change needs a new format ----
 */

uint64_t training_judge(const ground *ground, znear_text training);

/* Sets the first members of a finder, which then borrows from the ground's training. False if there is none. */
bool training_read(const ground *ground, finder *finder);

/* Builds a finder, with the ground's training if that still suits the points, and otherwise with a new one. */
znear_status training_apply(ground *ground, const cargo *cargo, finder *finder, uint32_t *order);
