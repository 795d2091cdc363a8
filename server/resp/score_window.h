/* Finds the scores between which a run of ranks lies, by counting the members in boxes.
 *
 * A score interleaves the bits of two cells, so an aligned block of scores is a box. Each round divides the span that
 * holds one end of the run into blocks, and their counts say which block holds it. */
#pragma once

#include "resp/geometry.h"

/* Half-open, and within REDIS_SCORES. */
typedef struct score_span {
    uint64_t low, high;
} score_span;

enum { MOST_SCORE_BLOCKS = 2 * REDIS_SCORE_BITS + 16 };

typedef struct score_blocks {
    size_t count;
    score_span spans[MOST_SCORE_BLOCKS]; /* rising */
} score_blocks;

/* The fewest aligned blocks that make up a span. */
void score_blocks_of(score_span span, score_blocks *blocks);

typedef struct window_end {
    score_span span;
    uint64_t rank; /* among the members in the span */
    bool found;
} window_end;

typedef struct score_window {
    bool descends; /* ranks count from the highest score */
    window_end first, last;
    score_blocks counted; /* the blocks of the round under way */
} score_window;

/* For the members of `span` with the ranks `first` to `last`. A negative `last` stands for all the rest. */
void score_window_begin(score_window *window, score_span span, bool descends, uint64_t first, int64_t last);

/* Lists the next blocks to count in window->counted. There are none once both ends are found. */
void score_window_plan(score_window *window);

/* Takes the number of members in each of those blocks. */
void score_window_narrow(score_window *window, const size_t *counts);

/* It holds the run, and before that window->first.rank other members. */
score_span score_window_span(const score_window *window);
