/* Estimates the share of a query's true neighbours that lie only in cells which its search has not visited. */
#pragma once

#include "base/base.h"

/* How cells are ranked, which decides what the evidence is worth. */
typedef enum cell_order { BY_CENTRE_DISTANCE, BY_CENTRE_PRODUCT, BY_TREES } cell_order;

/* What a search has seen. Its witnesses are the best rows so far, at least as many as it is to find. */
typedef struct evidence {
    cell_order order;
    size_t witnesses, listings;
    size_t seen_once; /* witnesses whose second cell is not visited */
    size_t partners;  /* how many second cells they have, roughly; few if they are copies of each other */
    float lateness;   /* their sum of the square of when each was found, from 0 at the start to 1 now */
    float first_centre, next_centre, last_witness; /* squared distances */
} evidence;

/* In base 2. */
float log_odds_of_miss(const evidence *seen);

/* Within 0.01, for a positive normal number. */
INLINE float rough_log2(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    float fraction = (float)(bits & 0x7fffff) * 0x1p-23F;
    return (float)bits * 0x1p-23F - 127 + 0.3466F * fraction * (1 - fraction);
}
