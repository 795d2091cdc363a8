/* A page's columns before they are laid out: values are collected at full width, and then stored as narrowly as they
 * allow. Every page whose columns change shape is made through one. */
#pragma once

#include "records/record.h"

typedef struct column_draft {
    int count;
    uint8_t numbers[MAX_COLUMNS]; /* of the columns in use, in order */
    uint64_t used[(MAX_COLUMNS + 63) / 64];

    struct drafted_column {
        slot_set present;
        znear_type type;
        uint64_t bits; /* the union of the values' significant bits */
        cell cells[PAGE_SLOTS];
    } columns[MAX_COLUMNS]; /* by number */
} column_draft;

INLINE void column_draft_init(column_draft *draft) {
    draft->count = 0;
    memset(draft->used, 0, sizeof draft->used);
}

/* Sets the values of a whole record in a slot that has none. */
void column_draft_add_record(column_draft *draft, int slot, const record *record);

/* Sets the values of some slots of a page in consecutive slots, from `first` on. */
void column_draft_add_slots(column_draft *draft, int first, const page *page, slot_set slots);

/* Makes sure that the columns could take the record's values, and sets none. */
void column_draft_expect(column_draft *draft, const record *record);

/* The bytes that the columns take, with `room` cells each, are list_bytes + room * slot_bytes. */
typedef struct column_sizes {
    size_t list_bytes, slot_bytes;
} column_sizes;

column_sizes column_draft_sizes(const column_draft *draft);

/* Lays the columns out at `memory`, and makes them the page's. */
void column_draft_store(const column_draft *draft, page *page, void *memory, int room);

/* For a page whose columns are a fixed object of their own: makes that. Draws on page_columns_cost(). */
void column_draft_store_apart(const column_draft *draft, page *page, cow_arena *arena);

/* For such a page, whose first `rows` slots are in use: gives one the values of a whole record. The columns are made
 * afresh, since older versions may share them. Draws on page_columns_cost(). */
void page_replace_values(page *page, cow_arena *arena, int rows, int slot, const record *whole);

/* NULL if the page has no columns. */
INLINE object *page_columns_object(const page *page) {
    return page_column_count(page) > 0 ? (object *)page_columns(page) - 1 : NULL;
}

INLINE size_t page_columns_cost(int column_count) {
    return pool_cost(sizeof(object) + column_count * (sizeof(column) + PAGE_SLOTS * sizeof(cell)) + COLUMN_OVERREAD);
}

/* Whether a column can take a value that is present, as it is laid out. */
INLINE bool column_takes(const column *column, value incoming) {
    if (column == NULL || !type_takes(column->type, incoming.type)) return false;
    int unused_bits = 64 - (8 << column->size_log);
    return (cell)((uint64_t)incoming.cell << unused_bits) >> unused_bits == incoming.cell;
}

INLINE bool page_takes(const page *page, const record *record) {
    for (const value *each = record->values; each != record->values + record->count; each++)
        if (each->type != ZNEAR_NULL && !column_takes(page_column(page, each->column), *each)) return false;
    return true;
}
