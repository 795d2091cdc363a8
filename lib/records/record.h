/* Records: one point outside any page, or a change to one. */
#pragma once

#include "records/page.h"

/* A whole record has the values that are present. A change has those that it sets, and absent ones that it unsets. */
typedef struct record {
    cell id;
    const struct pending_row *pending; /* what a prefetch has found out about this write; may be NULL */
    int count;
    value values[MAX_COLUMNS]; /* in any order, each column once */
    double point[MAX_WIDTH];   /* as in a page; only the schema's width is set */
} record;

/* From a point as callers give it to a row's words, and back. */
INLINE void point_pack(const schema *schema, const double *point, double *row) {
    if (UNLIKELY(schema->single)) {
        row[schema->width - 1] = 0;
        for (int axis = 0; axis < schema->dimension; axis++) ((single *)row)[axis] = (float)point[axis];
    } else {
        copy_words(row, point, schema->width);
    }
}

INLINE void point_unpack(const schema *schema, const double *row, double *point) {
    if (UNLIKELY(schema->single))
        for (int axis = 0; axis < schema->dimension; axis++) point[axis] = ((const single *)row)[axis];
    else
        copy_words(point, row, schema->width);
}

/* NULL if the record says nothing of the column. */
INLINE const value *record_value(const record *record, int column) {
    for (int i = 0; i < record->count; i++)
        if (record->values[i].column == column) return &record->values[i];
    return NULL;
}

INLINE cell record_expiry(const record *record) {
    const value *found = record_value(record, EXPIRY_COLUMN);
    return found != NULL ? expiry_of(*found) : NO_EXPIRY;
}

/* Writes the point and the id. */
INLINE void page_write_row(page *page, int width, int slot, const record *record) {
    copy_words(page_point(page, width, slot), record->point, width);
    *page_id(page, width, slot) = record->id;
}

/* Returns how many there are. */
INLINE int ref_read_values(point_ref ref, value *values) {
    const page *page = ref_page(ref);
    int count = 0;
    for (const column *each = page_columns(page), *end = each + page_column_count(page); each != end; each++)
        if (column_has_slot(each, ref_slot(ref))) values[count++] = column_value(page, each, ref_slot(ref));
    return count;
}

/* `values` is where the point's values are, which is `ref` unless an overlay has them. */
void record_read(const schema *schema, point_ref ref, point_ref values, record *whole);

/* The record that a change makes of a stored point, of which it reads only the values. */
void record_apply(const schema *schema, point_ref ref, const record *change, record *whole);
