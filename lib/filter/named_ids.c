#include "filter/named_ids.h"

static uint64_t id_of_cell(cell tested) {
    return (uint64_t)tested ^ (uint64_t)INT64_MIN;
}

/* Of the ids in an interval, those that the index may have held. */
static uint64_t ids_between(const id_ranges *ranges, const term *test) {
    uint64_t low = id_of_cell(test->low), high = MIN(id_of_cell(test->high), ranges->greatest);
    return low > high ? 0 : high - low + (high - low < UINT64_MAX);
}

static znear_status count_ids(void *context, const term *test, size_t *points) {
    const id_ranges *ranges = context;
    *points = SIZE_MAX;
    if (test->column != ID_COLUMN || test->negated) return ZNEAR_OK;
    if (test->kind == TERM_IN) *points = test->set->count;
    if (test->kind == TERM_TEXT && test->accepted == COMPARES_EQUAL) *points = 1;
    if (test->kind == TERM_BETWEEN && test->type == ZNEAR_TEXT) *points = test->low == test->high;
    if (test->kind == TERM_BETWEEN && test->type == ZNEAR_INT && ids_between(ranges, test) <= ranges->longest)
        *points = ids_between(ranges, test);
    return ZNEAR_OK;
}

static id_key id_named(const schema *schema, const term *test, size_t which) {
    if (test->type == ZNEAR_TEXT)
        return text_key(test->kind == TERM_IN     ? test->set->texts[which]
                        : test->kind == TERM_TEXT ? test->text
                                                  : cell_text(&test->low));
    uint64_t id = test->kind == TERM_IN ? id_of_cell(test->set->numbers[which]) : id_of_cell(test->low) + which;
    return id_key_of(schema, (znear_ids){.numbers = &id}, 0);
}

znear_status named_ids_cover(const filter *filter, id_ranges ranges, cover *cover) {
    return filter_cover(filter, count_ids, &ranges, cover);
}

void named_ids_visit(const filter *filter, id_ranges ranges, const cover *cover, id_visitor *visit, void *context) {
    for (int i = 0; i < cover->count; i++) {
        const term *test = filter_terms(filter) + cover->tests[i];
        size_t count;
        (void)count_ids(&ranges, test, &count);
        for (size_t which = 0; which < count; which++) {
            id_key id = id_named(filter->schema, test, which);
            visit(context, &id);
        }
    }
}
