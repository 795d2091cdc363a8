#include "filter/cover.h"

/* The cover of a subexpression: a run of the tests chosen. */
typedef struct part_cover {
    int first, count;
    size_t points;
} part_cover;

/* An OR needs the covers of both sides, and an AND only the smaller. */
znear_status filter_cover(const filter *filter, test_counter *count_test, void *context, cover *found) {
    part_cover waiting[FILTER_STACK], top = {0};
    for (int i = 0, depth = 0; i < filter->count; i++) {
        const term *step = filter_terms(filter) + i;
        if (!term_is_join(step)) {
            waiting[depth++] = top;
            top.first += top.count;
            found->tests[top.first] = (uint16_t)i;
            TRY(count_test(context, step, &top.points));
            top.count = top.points != SIZE_MAX;
            continue;
        }
        ASSUME(depth > 1);
        part_cover left = waiting[--depth];
        if (step->kind == TERM_OR) {
            left.count += top.count;
            if (__builtin_add_overflow(left.points, top.points, &left.points)) left.points = SIZE_MAX;
        } else if (top.points < left.points) {
            memmove(found->tests + left.first, found->tests + top.first, top.count * sizeof *found->tests);
            left.count = top.count;
            left.points = top.points;
        }
        top = left;
    }
    found->count = top.count;
    found->points = top.points;
    return ZNEAR_OK;
}
