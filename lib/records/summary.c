#include "records/summary.h"

INLINE summary add_cells(znear_type type, const cell *cells, slot_set slots) {
    summary total = SUMMARY_EMPTY;
    while (slots != 0) {
        summary one = summary_of_cell(type, cells[pop_bit(&slots)]);
        summary_add(&total, type, &one);
    }
    return total;
}

summary summary_of_slots(const schema *schema, const page *page, int column, slot_set slots) {
    const cell *cells = page_cells(schema, page, column);
    slots &= page_presence(schema, page)[column];
    switch (schema_type(schema, column)) { /* A loop for each type, with no test inside. */
    case ZNEAR_INT: return add_cells(ZNEAR_INT, cells, slots);
    case ZNEAR_DOUBLE: return add_cells(ZNEAR_DOUBLE, cells, slots);
    default: return add_cells(ZNEAR_TEXT, cells, slots);
    }
}

summary summary_of_group(znear_type type, const summary_group *group, int count) {
    summary total = SUMMARY_EMPTY;
    for (int member = 0; member < count; member++) {
        summary part = summary_get(group, member);
        summary_add(&total, type, &part);
    }
    return total;
}
