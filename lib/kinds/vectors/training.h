/* A training is a codebook and any centres. Trainings are stored, so a change to their
 * layout needs a new TRAINING_FORMAT. */
#pragma once

#include "kinds/vectors/candidate_index.h"

/* The generation of a stored training, or 0 if it is damaged or does not suit this index. */
uint64_t training_check(const index_context *context, znear_text training);

/* Lends the context's training to a candidate index: its codebook, quantizer and centres. False if there is none. */
bool training_read(const index_context *context, candidate_index *index);

/* Builds a candidate index, with the context's training if that still suits the points, or else with a new one. */
znear_status training_apply(index_context *context, const rebuild_input *input, candidate_index *index,
                            uint32_t *order);
