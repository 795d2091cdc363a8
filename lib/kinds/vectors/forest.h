/* The coarse quantizer of the `forest` kind. */
#pragma once

#include "kinds/vectors/candidate_index.h"

enum { DEFAULT_TREES = 8, MOST_TREES = 32 };

extern const coarse_quantizer forest_quantizer;
