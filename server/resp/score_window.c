#include "resp/score_window.h"

/* Listing so many members costs less than another round. */
enum { FEW_MEMBERS = 256 };

static uint64_t highest_bit(uint64_t number) {
    return UINT64_C(1) << (63 - __builtin_clzll(number | 1));
}

static void divide(score_span span, uint64_t largest, score_blocks *blocks) {
    blocks->count = 0;
    while (span.low < span.high) {
        uint64_t alignment = UINT64_C(1) << __builtin_ctzll(span.low | largest);
        uint64_t size = MIN(alignment, highest_bit(span.high - span.low));
        blocks->spans[blocks->count++] = (score_span){span.low, span.low + size};
        span.low += size;
    }
}

void score_blocks_of(score_span span, score_blocks *blocks) {
    divide(span, REDIS_SCORES, blocks);
}

void score_window_begin(score_window *self, score_span span, bool descends, uint64_t first, int64_t last) {
    bool is_empty = span.low >= span.high;
    self->descends = descends;
    self->first = (window_end){span, first, is_empty || first == 0};
    self->last = (window_end){span, (uint64_t)last, is_empty || last < 0};
}

void score_window_plan(score_window *self) {
    const window_end *end = !self->first.found ? &self->first : &self->last;
    self->counted.count = 0;
    if (!end->found) divide(end->span, highest_bit((end->span.high - end->span.low) / 8), &self->counted);
}

static void narrow_end(const score_window *self, window_end *end, const size_t *counts) {
    const score_blocks *blocks = &self->counted;
    for (size_t passed = 0; passed < blocks->count; passed++) {
        size_t block = self->descends ? blocks->count - 1 - passed : passed;
        if (end->rank < counts[block]) {
            end->span = blocks->spans[block];
            end->found = counts[block] <= FEW_MEMBERS || end->span.high - end->span.low == 1;
            return;
        }
        end->rank -= counts[block];
    }
    uint64_t beyond = self->descends ? end->span.low : end->span.high;
    end->span = (score_span){beyond, beyond};
    end->found = true;
}

void score_window_narrow(score_window *self, const size_t *counts) {
    if (self->counted.count == 0) return;
    bool together = self->first.span.low == self->last.span.low && self->first.span.high == self->last.span.high;
    if (!self->last.found && (self->first.found || together)) narrow_end(self, &self->last, counts);
    if (!self->first.found) narrow_end(self, &self->first, counts);
}

score_span score_window_span(const score_window *self) {
    const window_end *lower = self->descends ? &self->last : &self->first;
    const window_end *higher = self->descends ? &self->first : &self->last;
    return (score_span){lower->span.low, higher->span.high};
}
