/* Pages: the records of up to 32 points, in a form that every index kind and every query shares.
 *
 *     rows      32 x (coordinates, id)     together, since an answer needs both and should cost one cache miss
 *     presence  a 32-bit mask per column   only with columns
 *     cells     32 per column              apart, so that a filter reads just the columns it names */
#pragma once

#include "records/cell.h"
#include "records/schema.h"
#include "space/space.h"

enum { PAGE_SLOTS = 32, MAX_WIDTH = ZNEAR_MAX_DIMENSION / 2 };

typedef struct page page; /* aligned to a cache line */

/* A bit for each slot of a page. */
typedef uint32_t slot_set;

/* A stored point: its page's address plus its slot. */
typedef const struct point_in_page *point_ref;

INLINE point_ref ref_of(const page *page, int slot) {
    return (point_ref)((const char *)page + slot);
}

INLINE int ref_slot(point_ref ref) {
    return (int)((uintptr_t)ref % PAGE_SLOTS);
}

INLINE const page *ref_page(point_ref ref) {
    return (const page *)((const char *)ref - ref_slot(ref));
}

INLINE size_t page_rows_bytes(int width) {
    return sizeof(double) * PAGE_SLOTS * (width + 1);
}

INLINE size_t page_cells_offset(const schema *schema) {
    return page_rows_bytes(schema->width) + round_up(schema->column_count * sizeof(slot_set), CACHE_LINE);
}

INLINE size_t page_bytes(const schema *schema) {
    return page_cells_offset(schema) + sizeof(cell) * PAGE_SLOTS * schema->column_count;
}

INLINE double *page_point(const page *page, int width, int slot) {
    return (double *)page + (ptrdiff_t)slot * (width + 1);
}

INLINE cell *page_id(const page *page, int width, int slot) {
    return (cell *)(page_point(page, width, slot) + width);
}

INLINE slot_set *page_presence(const schema *schema, const page *page) {
    return (slot_set *)((char *)page + page_rows_bytes(schema->width));
}

INLINE cell *page_cells(const schema *schema, const page *page, int column) {
    return (cell *)((char *)page + page_cells_offset(schema)) + (ptrdiff_t)column * PAGE_SLOTS;
}

INLINE const double *ref_point(point_ref ref, int width) {
    return page_point(ref_page(ref), width, ref_slot(ref));
}

INLINE const cell *ref_id(point_ref ref, int width) {
    return page_id(ref_page(ref), width, ref_slot(ref));
}

/* NULL if the point has no value in the column. */
INLINE const cell *ref_cell(const schema *schema, point_ref ref, int column) {
    bool present = page_presence(schema, ref_page(ref))[column] >> ref_slot(ref) & 1;
    return present ? page_cells(schema, ref_page(ref), column) + ref_slot(ref) : NULL;
}

/* One point, outside any page. Only the schema's share of each array is set. */
typedef struct record {
    cell id;
    double point[MAX_WIDTH]; /* as in a page */
    bool present[MAX_COLUMNS];
    cell cells[MAX_COLUMNS];
} record;

/* From a point as callers give it to a row's words, and back. */
INLINE void point_pack(const schema *schema, const double *point, double *row) {
    if (UNLIKELY(schema->single)) {
        row[schema->width - 1] = 0;
        for (int axis = 0; axis < schema->dimension; axis++) ((single *)row)[axis] = (float)point[axis];
    } else {
        for (int axis = 0; axis < schema->width; axis++) row[axis] = point[axis];
    }
}

INLINE void point_unpack(const schema *schema, const double *row, double *point) {
    if (UNLIKELY(schema->single))
        for (int axis = 0; axis < schema->dimension; axis++) point[axis] = ((const single *)row)[axis];
    else
        for (int axis = 0; axis < schema->width; axis++) point[axis] = row[axis];
}

/* INT64_MAX for never. */
INLINE cell record_expiry(const schema *schema, const record *record) {
    int column = schema_expiry_column(schema);
    return schema->expiring && record->present[column] ? record->cells[column] : INT64_MAX;
}

void page_clear(const schema *schema, page *page);
void page_write(const schema *schema, page *page, int slot, const record *record);
void page_read(const schema *schema, point_ref ref, record *record);
void page_copy_slot(const schema *schema, page *page, int slot, point_ref from);

/* The id's hash, and the number that orders points at one position. */
INLINE uint64_t id_hash(const schema *schema, cell id) {
    return schema->text_ids ? cell_text_hash(id) : hash_number((uint64_t)id);
}

INLINE uint64_t id_tie(const schema *schema, cell id) {
    return schema->text_ids ? cell_text_hash(id) : (uint64_t)id;
}

/* An id from outside. A number is its own mark, and has no text. */
INLINE sought_text id_seek(const schema *schema, znear_ids ids, size_t row) {
    ASSUME(schema->text_ids ? ids.texts != NULL : ids.numbers != NULL);
    if (schema->text_ids) return text_seek(ids.texts[row]);
    return (sought_text){.mark = (cell)ids.numbers[row], .hash = hash_number(ids.numbers[row])};
}

/* The same for an id in a cell, which it may point into. */
INLINE sought_text id_seek_stored(const schema *schema, const cell *id) {
    return schema->text_ids ? text_seek(cell_text(id)) : (sought_text){.mark = *id, .hash = id_hash(schema, *id)};
}

INLINE bool id_matches(const schema *schema, cell stored, const sought_text *sought) {
    return schema->text_ids ? cell_holds_text(stored, sought) : stored == sought->mark;
}

/* Refuses ids of the wrong type, and text that is empty, too long or not UTF-8. Rows count from `first`. */
znear_status ids_check(const schema *schema, znear_ids ids, size_t count, size_t first);
