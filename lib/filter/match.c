/* Runs a compiled filter. */
#include "filter/intervals.h"
#include "geometry/confine.h"
#include "kernels/kernels.h"

/* The least int that is not below a double's cell, or with `below` the greatest that is not above it. */
static __int128 int_beside(cell bound, bool below) {
    double real = cell_double(MAX(MIN(bound, cell_of_double(0x1p64)), cell_of_double(-0x1p64)));
    return (__int128)(below ? floor(real) : ceil(real));
}

interval interval_of_ints(const term *test) {
    __int128 low = MAX(int_beside(test->low, false), INT64_MIN), high = MIN(int_beside(test->high, true), INT64_MAX);
    return test->low <= test->high && low <= high ? (interval){(cell)low, (cell)high}
                                                  : (interval){INT64_MAX, INT64_MIN};
}

/* ---- Points ---- */

static bool text_passes(const term *test, cell value) {
    bool tests_equality = test->accepted == COMPARES_EQUAL || test->accepted == (COMPARES_LESS | COMPARES_GREATER);
    bool surely_unequal = tests_equality && !cell_is_coded(value) && cell_text_fingerprint(value) != test->low;
    int order = surely_unequal ? 1 : text_compare(dictionary_text(test->dictionary, &value), test->text);
    return (test->accepted & (order < 0 ? COMPARES_LESS : order == 0 ? COMPARES_EQUAL : COMPARES_GREATER)) != 0;
}

static bool is_listed_text(const term *test, cell value) {
    if (!cell_is_coded(value) && !value_set_may_have_text(test->set, value)) return false;
    return value_set_has_text(test->set, dictionary_text(test->dictionary, &value));
}

/* `value` is present, and of the test's type. */
static bool cell_passes(const term *test, cell value) {
    if (test->kind == TERM_TEXT) return text_passes(test, value);
    bool inside = value >= test->low && value <= test->high;
    if (test->kind == TERM_BETWEEN) return inside != test->negated;
    bool member =
        test->type == ZNEAR_TEXT ? is_listed_text(test, value) : inside && value_set_has_number(test->set, value);
    return member != test->negated;
}

static slot_set match_ids(const filter *filter, const term *test, const page *page, slot_set slots) {
    if (test->kind == TERM_ABSENT) return test->negated ? slots : 0;
    cell to_signed = filter->schema->text_ids ? 0 : INT64_MIN;
    slot_set matches = 0;
    while (slots != 0) {
        int slot = pop_bit(&slots);
        matches |= (slot_set)cell_passes(test, *page_id(page, filter->schema->width, slot) ^ to_signed) << slot;
    }
    return matches;
}

static slot_set match_one_by_one(const term *test, const page *page, const column *found, slot_set slots) {
    slot_set matches = 0;
    while (slots != 0) {
        int slot = pop_bit(&slots);
        matches |= (slot_set)cell_passes(test, cell_as(test->type, found->type, column_get(page, found, slot))) << slot;
    }
    return matches;
}

/* `values` has the columns of the page `rows`. Bits outside `slots` mean nothing. */
INLINE slot_set match(const filter *filter, const term *test, const page *rows, const page *values, slot_set slots) {
    if (term_is_interval(test)) return match_interval(test, page_table(values), filter->kernels->between);
    if (test->column == ID_COLUMN) return match_ids(filter, test, rows, slots);
    const column *found = page_column(values, test->column);
    slot_set present = found != NULL ? found->present : 0;
    if (test->kind == TERM_ABSENT) return test->negated ? present : ~present;
    return match_one_by_one(test, values, found, present & slots);
}

INLINE slot_set match_terms(const filter *filter, const page *page, slot_set slots) {
    if (filter->deleted != NULL)
        slots &= ~tombstones_in_page(filter->deleted, page); /* Before any test, since a deleted row's text is freed. */
    if (filter->count == 0) return slots;
    const struct page *values = overlay_page(filter->overlay, page);
    const term *terms = filter_terms(filter);
    if (!filter->has_or) {
        for (int i = 0; i < filter->count; i++)
            if (terms[i].kind != TERM_AND) slots &= match(filter, &terms[i], page, values, slots);
        return slots;
    }
    slot_set waiting[FILTER_STACK], top = slots;
    for (int i = 0, depth = 0; i < filter->count; i++) {
        if (term_is_join(&terms[i])) {
            ASSUME(depth > 1);
            depth--;
            top = terms[i].kind == TERM_AND ? waiting[depth] & top : waiting[depth] | top;
        } else {
            waiting[depth++] = top;
            top = match(filter, &terms[i], page, values, slots);
        }
    }
    return top & slots;
}

slot_set filter_slots(const filter *filter, const page *page, slot_set slots) {
    slots = match_terms(filter, page, slots);
    return UNLIKELY(filter->confine != NULL) ? confine_slots(filter->confine, page, slots) : slots;
}

/* ---- Summaries ---- */

static uint32_t equal_counts(const uint32_t *a, const uint32_t *b) {
    uint32_t equal = 0;
    for (int member = 0; member < GROUP_SIZE; member++) equal |= (uint32_t)(a[member] == b[member]) << member;
    return equal;
}

static verdict negation(verdict of) {
    return (verdict){~of.all, ~of.some};
}

static uint32_t group_between(const filter *filter, const summaries *all, const cell *cells, cell low, cell high) {
    return filter->kernels->between(cells, 3, all->room, low, high);
}

/* Judges as if every point had a value; the caller allows for absent ones. */
static verdict judge_interval(const filter *filter, const term *test, const summaries *all, int place) {
    summary_group group = summaries_group(all, place);
    interval wanted = interval_for(test, all->labels[place].type);
    if (wanted.low > wanted.high) return (verdict){0};
    verdict inside = {
        .some = group_between(filter, all, group.min, INT64_MIN, wanted.high) &
                group_between(filter, all, group.max, wanted.low, INT64_MAX),
        .all = group_between(filter, all, group.min, wanted.low, INT64_MAX) &
               group_between(filter, all, group.max, INT64_MIN, wanted.high),
    };
    if (test->low == test->high)
        inside.some &= filter->kernels->covering(group.bloom, bloom_bits(test->type, test->low));
    return inside;
}

/* Several ids share a rank, so only ranks strictly inside the interval's are sure to be in it. */
static verdict judge_ids(const term *test, const id_group *ids) {
    if (test->type != ZNEAR_INT || test->kind == TERM_ABSENT) return (verdict){.some = UINT32_MAX};
    float low = id_rank((uint64_t)test->low ^ (uint64_t)INT64_MIN),
          high = id_rank((uint64_t)test->high ^ (uint64_t)INT64_MIN);
    verdict inside = {0};
    for (int member = 0; member < GROUP_SIZE && test->low <= test->high; member++) {
        bool all =
            (ids->low[member] > low || test->low == INT64_MIN) && (ids->high[member] < high || test->high == INT64_MAX);
        inside.some |= (uint32_t)(ids->low[member] <= high && ids->high[member] >= low) << member;
        inside.all |= (uint32_t)(all && test->kind == TERM_BETWEEN) << member;
    }
    return test->negated ? negation(inside) : inside;
}

static verdict judge_expiry(const filter *filter, const term *test, const summaries *all) {
    expiry_group group = all->expiry;
    if (group.soonest == NULL) return test->kind == TERM_LIVE ? (verdict){UINT32_MAX, UINT32_MAX} : (verdict){0};
    if (test->kind == TERM_BETWEEN)
        return (verdict){.some = group_between(filter, all, group.soonest, INT64_MIN, test->high) &
                                 group_between(filter, all, group.latest, test->low, INT64_MAX)};
    return (verdict){~group_between(filter, all, group.latest, INT64_MIN, test->low),
                     ~group_between(filter, all, group.soonest, INT64_MIN, test->low)};
}

static verdict judge(const filter *filter, const term *test, const summaries *all) {
    static const uint32_t zeros[GROUP_SIZE];
    if (test->column == ID_COLUMN) return judge_ids(test, all->ids);
    if (test->column == EXPIRY_COLUMN) return judge_expiry(filter, test, all);
    int place = summaries_find(all, test->column);
    const uint32_t *counts = place >= 0 ? summaries_group(all, place).count : NULL;
    verdict present = {0};
    if (place >= 0) present = (verdict){~equal_counts(counts, zeros), equal_counts(counts, all->sizes)};
    if (test->kind == TERM_ABSENT) return test->negated ? present : negation(present);
    bool ordered = test->kind == TERM_TEXT
                       ? test->accepted == COMPARES_EQUAL /* Fingerprints tell unequal texts apart. */
                       : test->kind == TERM_BETWEEN || test->type != ZNEAR_TEXT;
    if (place < 0 || !ordered) return (verdict){.some = present.some};

    verdict inside = judge_interval(filter, test, all, place);
    if (test->kind != TERM_BETWEEN) inside.all = 0;
    if (test->negated) inside = negation(inside);
    return (verdict){inside.some & present.some, inside.all & present.all};
}

verdict filter_groups(const filter *filter, const summaries *groups) {
    verdict waiting[FILTER_STACK], top = {UINT32_MAX, UINT32_MAX};
    int depth = 0;
    for (int i = 0; i < filter->count; i++) {
        const term *step = filter_terms(filter) + i;
        if (term_is_join(step)) {
            ASSUME(depth > 1);
            verdict left = waiting[--depth];
            top = step->kind == TERM_AND ? (verdict){left.some & top.some, left.all & top.all}
                                         : (verdict){left.some | top.some, left.all | top.all};
        } else {
            waiting[depth++] = top;
            top = judge(filter, step, groups);
        }
    }
    return (verdict){top.some, filter->deleted == NULL ? top.all : 0};
}
