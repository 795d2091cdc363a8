#include "records/summary.h"

void summary_widen(summary *summary, znear_type type) {
    if (summary->type == ZNEAR_INT && type == ZNEAR_DOUBLE && summary->count > 0) {
        summary->min = cell_as(type, ZNEAR_INT, summary->min);
        summary->max = cell_as(type, ZNEAR_INT, summary->max);
        summary->sum = (sum){.real = (double)summary->sum.integer};
    }
    if (summary->type == ZNEAR_NULL || type == ZNEAR_DOUBLE) summary->type = type;
}

INLINE void add_alike(summary *total, znear_type type, const summary *part) {
    total->count += part->count;
    total->min = MIN(total->min, part->min);
    total->max = MAX(total->max, part->max);
    total->bloom |= part->bloom;
    if (type == ZNEAR_INT) total->sum.integer += part->sum.integer;
    if (type == ZNEAR_DOUBLE) total->sum.real += part->sum.real;
}

void summary_add(summary *total, summary part) {
    if (part.count == 0) return;
    summary_widen(total, part.type);
    summary_widen(&part, total->type);
    add_alike(total, total->type, &part);
}

INLINE summary add_cells(znear_type type, const page *page, const column *column, slot_set slots) {
    summary total = SUMMARY_EMPTY;
    total.type = type;
    while (slots != 0) {
        cell fingerprint = fingerprint_of(type, column_get(page, column, pop_bit(&slots)));
        summary one = {1, type, fingerprint, fingerprint, bloom_bits(type, fingerprint)};
        if (type == ZNEAR_INT) one.sum.integer = fingerprint;
        if (type == ZNEAR_DOUBLE) one.sum.real = cell_double(fingerprint);
        add_alike(&total, type, &one);
    }
    return total;
}

summary summary_of_slots(const page *page, int number, slot_set slots) {
    const column *found = page_column(page, number);
    if (found == NULL || (slots &= found->present) == 0) return SUMMARY_EMPTY;
    switch (found->type) { /* A loop for each type, with no test inside. */
    case ZNEAR_INT: return add_cells(ZNEAR_INT, page, found, slots);
    case ZNEAR_DOUBLE: return add_cells(ZNEAR_DOUBLE, page, found, slots);
    default: return add_cells(ZNEAR_TEXT, page, found, slots);
    }
}

static void store_member(summary_group group, int member, const summary *value) {
    group.count[member] = value->count;
    group.min[member] = value->min;
    group.max[member] = value->max;
    group.bloom[member] = value->bloom;
    group.sum[member] = value->sum;
}

void summaries_set(const summaries *all, int place, int member, summary value) {
    group_label *label = &all->labels[place];
    if (UNLIKELY(value.count > 0 && !type_takes(label->type, value.type))) {
        for (int other = 0; other < all->room; other++) {
            summary widened = summaries_get(all, place, other);
            summary_widen(&widened, value.type);
            store_member(summaries_group(all, place), other, &widened);
        }
        label->type = (uint8_t)value.type;
    }
    if (UNLIKELY(value.type != label->type)) summary_widen(&value, label->type);
    store_member(summaries_group(all, place), member, &value);
}

summary summaries_total(const summaries *all, int column, int members) {
    summary total = SUMMARY_EMPTY;
    int place = summaries_find(all, column);
    if (place < 0) return total;
    znear_type type = all->labels[place].type;
    for (int member = 0; member < members; member++) {
        summary part = summaries_get(all, place, member);
        add_alike(&total, type, &part);
    }
    if (total.count == 0) return SUMMARY_EMPTY;
    total.type = type;
    return total;
}
