/* Measures the effort that each recall takes in a candidate index. */
#pragma once

#include "kinds/vectors/candidate_index.h"

/* Fills index->calibration from so many queries. order[row] is the point of the input that lies in that row. */
znear_status candidate_index_calibrate(candidate_index *index, const index_context *context, const rebuild_input *input,
                                       const uint32_t *order, size_t queries);
