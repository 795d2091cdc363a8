#include "kinds/vectors/misses.h"

/* The log odds of a miss are a weighted sum of the evidence. The weights were fitted to searches of real and made-up
 * sets, so that the hardest groups of queries among them still got their recall. docs/vectors.md has the method. */
typedef struct weights {
    float constant;
    float late;    /* Good rows are still turning up. */
    float breadth; /* Many rows were seen for each that was kept. */
    float once;    /* Good rows lie in cells that are not visited, too. */
    float reach;   /* The next centre is much farther than the first, and than the witnesses. */
    float alike;   /* The witnesses share a few second cells, and so tell less than their number suggests. */
    float number;  /* There are many witnesses, so the same shares are no luck. */
} weights;

static const weights WEIGHTS[] = {
    [BY_CENTRE_DISTANCE] = {1.95F, .late = 1.15F, .once = 2, .reach = -2.55F, .alike = 9.5F, .number = 0.26F},
    [BY_CENTRE_PRODUCT] = {0.1F, .late = 0.87F, .once = 1.6F, .alike = 19.9F, .number = 0.09F},
    [BY_TREES] = {5.65F, .late = 1.05F, .once = 2.35F, .alike = 13.6F, .breadth = -0.53F},
};

float log_odds_of_miss(const evidence *seen) {
    const weights *weight = &WEIGHTS[seen->order];
    float witnesses = (float)seen->witnesses;
    float late = rough_log2((seen->lateness + 0.1F) / witnesses);
    float breadth = rough_log2((float)seen->listings / witnesses);
    float once = rough_log2(((float)seen->seen_once + 1) / witnesses);
    float reach = sqrtf(rough_log2(MAX(seen->next_centre / MAX(seen->first_centre, seen->last_witness), 1)));
    return weight->constant + weight->late * late + weight->breadth * breadth + weight->once * once +
           weight->reach * reach + weight->alike / (float)seen->partners + weight->number * rough_log2(witnesses);
}
