/* Runs a compiled filter. */
#include "filter/filter.h"
#include "kernels/kernels.h"

static bool tests_equality(const term *test) {
    return test->accepted == COMPARES_EQUAL || test->accepted == (COMPARES_LESS | COMPARES_GREATER);
}

static slot_set match_text(const term *test, const cell *cells, slot_set slots) {
    slot_set matches = 0;
    while (slots != 0) {
        int slot = pop_bit(&slots);
        bool surely_unequal = tests_equality(test) && cell_text_mark(cells[slot]) != test->low;
        int order = surely_unequal ? 1 : text_compare(cell_text(&cells[slot]), test->text);
        int way = order < 0 ? COMPARES_LESS : order == 0 ? COMPARES_EQUAL : COMPARES_GREATER;
        matches |= (slot_set)((test->accepted & way) != 0) << slot;
    }
    return matches;
}

static slot_set match_cells(const filter *filter, const term *test, const cell *cells, slot_set present,
                            slot_set slots) {
    if (test->kind == TERM_ABSENT) return test->negated ? present : ~present;
    if (test->kind == TERM_TEXT) return match_text(test, cells, present & slots);
    slot_set inside = filter->kernels->between(cells, PAGE_SLOTS, test->low, test->high);
    return present & (test->negated ? ~inside : inside);
}

static slot_set match_ids(const filter *filter, const term *test, const page *page, slot_set slots) {
    cell ids[PAGE_SLOTS] = {0}, to_signed = filter->schema->text_ids ? 0 : INT64_MIN;
    for (slot_set rest = slots; rest != 0;) {
        int slot = pop_bit(&rest);
        ids[slot] = *page_id(page, filter->schema->width, slot) ^ to_signed;
    }
    return match_cells(filter, test, ids, slots, slots);
}

slot_set filter_slots(const filter *filter, const page *page, slot_set slots) {
    const schema *schema = filter->schema;
    if (filter->deleted != NULL) slots &= ~marks_in_page(filter->deleted, page); /* First, as their text is gone. */
    slot_set waiting[FILTER_STACK], top = slots;
    int depth = 0;
    for (int i = 0; i < filter->count; i++) {
        const term *step = filter_terms(filter) + i;
        if (step->kind == TERM_AND || step->kind == TERM_OR) {
            ASSUME(depth > 1);
            depth--;
            top = step->kind == TERM_AND ? waiting[depth] & top : waiting[depth] | top;
        } else {
            waiting[depth++] = top;
            top = step->column == ID_COLUMN ? match_ids(filter, step, page, slots)
                                            : match_cells(filter, step, page_cells(schema, page, step->column),
                                                          page_presence(schema, page)[step->column], slots);
        }
    }
    return top & slots;
}

static uint32_t equal_counts(const uint32_t *a, const uint32_t *b) {
    uint32_t equal = 0;
    for (int member = 0; member < GROUP_SIZE; member++) equal |= (uint32_t)(a[member] == b[member]) << member;
    return equal;
}

/* As if every point had a value. */
static verdict judge_interval(const filter *filter, const term *test, const summary_group *group) {
    const kernels *kernels = filter->kernels;
    verdict inside = {
        .some = kernels->between(group->min, GROUP_SIZE, INT64_MIN, test->high) &
                kernels->between(group->max, GROUP_SIZE, test->low, INT64_MAX),
        .all = kernels->between(group->min, GROUP_SIZE, test->low, INT64_MAX) &
               kernels->between(group->max, GROUP_SIZE, INT64_MIN, test->high),
    };
    if (test->low == test->high) inside.some &= kernels->covering(group->bloom, bloom_bits(test->low));
    return inside;
}

static verdict judge(const filter *filter, const term *test, const summary_group *groups, const uint32_t *sizes) {
    static const uint32_t zeros[GROUP_SIZE];
    if (test->column == ID_COLUMN) return (verdict){.some = UINT32_MAX};
    const summary_group *group = &groups[test->column];
    verdict present = {.some = ~equal_counts(group->count, zeros), .all = equal_counts(group->count, sizes)};
    if (test->kind == TERM_ABSENT) return test->negated ? present : (verdict){~present.all, ~present.some};
    if (test->kind == TERM_TEXT) /* Marks tell unequal texts apart, and no more. */
        return (verdict){.some = test->accepted == COMPARES_EQUAL ? judge_interval(filter, test, group).some
                                                                  : present.some};
    verdict inside = judge_interval(filter, test, group);
    if (test->negated) inside = (verdict){~inside.all, ~inside.some};
    return (verdict){inside.some & present.some, inside.all & present.all};
}

verdict filter_groups(const filter *filter, const summary_group *groups, const uint32_t *sizes) {
    verdict waiting[FILTER_STACK], top = {UINT32_MAX, UINT32_MAX};
    int depth = 0;
    for (int i = 0; i < filter->count; i++) {
        const term *step = filter_terms(filter) + i;
        if (step->kind == TERM_AND || step->kind == TERM_OR) {
            ASSUME(depth > 1);
            verdict left = waiting[--depth];
            top = step->kind == TERM_AND ? (verdict){left.some & top.some, left.all & top.all}
                                         : (verdict){left.some | top.some, left.all | top.all};
        } else {
            waiting[depth++] = top;
            top = judge(filter, step, groups, sizes);
        }
    }
    return (verdict){top.some, filter->deleted == NULL ? top.all : 0};
}
