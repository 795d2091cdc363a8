/* Keeping a filter's expression and parameters, to compile them again later. */
#pragma once

#include "base/base.h"

/* The copy is one allocation of *bytes; release it with znear_free(). NULL if memory ran out. */
znear_filter *filter_source_copy(const znear_filter *source, size_t *bytes);
