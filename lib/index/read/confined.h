/* The k nearest within a confine. */
#pragma once

#include "kinds/kind.h"

/* Has only nearest(), which needs the hits' refs. It stands in front of the search's own reader. */
extern const kind_reader confined_reader;
