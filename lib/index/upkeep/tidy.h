/* Work that no answer depends on: reclaiming, tightening, shrinking, rebuilding, and passing on what was learnt. */
#pragma once

#include "index/store.h"

/* Whether the next znear_tidy() may copy the store, or replace it. */
bool tidy_takes_long(znear_index *index);
