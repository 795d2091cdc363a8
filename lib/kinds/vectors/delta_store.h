/* Holds the points of a vector kind that are newer than its base. Users cannot choose it as a kind of its own. */
#pragma once

#include "kinds/kind.h"

extern const kind delta_store_kind;
