/* Caution: how much harder than they were asked to the searches of an index try, as decided by audited queries.
 *
 * At level n a search is allowed 2^n times fewer misses than its recall says, and at the top it is exact. Two
 * sequential tests move the level by one. Each is a CUSUM of bets on the share that a query missed, which lose on
 * average unless there is something to find. That needs only that a share lies between 0 and 1, so it holds for any k,
 * for any mix of recalls, and though the misses of one query come together. */
#pragma once

#include "kinds/kind.h"

enum { CAUTION_EXACT = 6, CAUTION_STAKES = 4 };

/* Starts as {0}. */
typedef struct caution {
    int level;
    double shortfall[CAUTION_STAKES]; /* the logarithm of the winnings at each stake, since they were last at 1 */
    double surplus;                   /* likewise */
    int relapses;                     /* recent falls that had to be taken back; each doubles the wait for the next */
    bool fell_last;                   /* the latest move was down */
} caution;

/* Takes in a query that asked for a recall below 1, and at the present level found a share `found` of the answers. */
void caution_observe(caution *self, double asked, double found);

/* Raises the recall, which is below 1, as a level demands. */
INLINE void caution_apply(int level, knn_limits *limits) {
    if (level == 0) return;
    limits->recall = level == CAUTION_EXACT ? 1 : 1 - (1 - limits->recall) / (1 << level);
    limits->exact = limits->recall == 1;
}
