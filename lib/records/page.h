/* Pages: the records of up to 32 points, in a form that every index kind and every query shares.
 *
 *     header    where the columns are; a page's address is that of the first row, just behind it
 *     rows      coordinates and id         together, since an answer needs both and should cost one cache miss
 *     columns   a list, then their cells   apart, so that a filter reads just the columns it names
 *
 * A page has only the columns that its own points use, each as narrow as their values allow. */
#pragma once

#include "records/cell.h"
#include "records/schema.h"
#include "space/space.h"

enum { PAGE_SLOTS = 32, MAX_WIDTH = ZNEAR_MAX_DIMENSION };

typedef struct page page;

/* A bit for each slot of a page. */
typedef uint32_t slot_set;

typedef struct column {
    slot_set present;
    uint16_t offset; /* of its cells, from the start of the list */
    uint8_t number;
    uint8_t type : 4;
    uint8_t size_log : 4; /* each cell is a signed integer of 2^size_log bytes */
} column;

/* Vector loads may read this far past a column's last cell. */
enum { COLUMN_OVERREAD = 64 };

typedef struct page_header {
    uint64_t address : ADDRESS_BITS; /* of the list of columns, which is in the order of their numbers */
    uint64_t column_count : 8;
    uint64_t room : 8; /* cells in each column */
} page_header;

INLINE page_header *header_of(const page *page) {
    return (page_header *)page - 1;
}

INLINE column *page_columns(const page *page) {
    return (column *)(uintptr_t)header_of(page)->address; // NOLINT(performance-no-int-to-ptr)
}

INLINE int page_column_count(const page *page) {
    return (int)header_of(page)->column_count;
}

typedef struct column_table {
    column *list;
    int count, room;
} column_table;

INLINE column_table page_table(const page *page) {
    return (column_table){page_columns(page), page_column_count(page), (int)header_of(page)->room};
}

/* NULL if no point of the page has had a value in it. No column lies further down the list than its number. */
INLINE column *column_find(column_table columns, int number) {
    int at = MIN(number, columns.count - 1);
    while (at >= 0 && columns.list[at].number > number) at--;
    return at >= 0 && columns.list[at].number == number ? &columns.list[at] : NULL;
}

INLINE column *page_column(const page *page, int number) {
    return column_find(page_table(page), number);
}

INLINE char *column_cells(const page *page, const column *column) {
    return (char *)page_columns(page) + column->offset;
}

/* Reads a whole word, which is quicker than choosing by the size. */
INLINE cell column_get(const page *page, const column *column, int slot) {
    int unused_bits = 64 - (8 << column->size_log);
    uint64_t word;
    memcpy(&word, column_cells(page, column) + (slot << column->size_log), sizeof word);
    return (cell)(word << unused_bits) >> unused_bits;
}

/* Leaves `present` as it is. */
INLINE void column_set(const page *page, const column *column, int slot, cell value) {
    char *target = column_cells(page, column) + (slot << column->size_log);
    switch (column->size_log) {
    case 0: memcpy(target, &value, 1); break;
    case 1: memcpy(target, &value, 2); break;
    case 2: memcpy(target, &value, 4); break;
    default: memcpy(target, &value, 8);
    }
}

INLINE bool column_has_slot(const column *column, int slot) {
    return column != NULL && (column->present >> slot & 1);
}

INLINE size_t row_bytes(int width) {
    return sizeof(double) * (width + 1);
}

INLINE double *page_point(const page *page, int width, int slot) {
    return (double *)page + (ptrdiff_t)slot * (width + 1);
}

INLINE cell *page_id(const page *page, int width, int slot) {
    return (cell *)(page_point(page, width, slot) + width);
}

/* ---- Stored points ---- */

/* A page's address, with a slot in its unused high bits. */
typedef const struct point_in_page *point_ref;

// NOLINTBEGIN(performance-no-int-to-ptr)
INLINE point_ref ref_of(const page *page, int slot) {
    return (point_ref)((uintptr_t)page | (uintptr_t)slot << 56);
}

INLINE const page *ref_page(point_ref ref) {
    return (const page *)((uintptr_t)ref << 8 >> 8);
}

// NOLINTEND(performance-no-int-to-ptr)

INLINE int ref_slot(point_ref ref) {
    return (int)((uintptr_t)ref >> 56);
}

INLINE const double *ref_point(point_ref ref, int width) {
    return page_point(ref_page(ref), width, ref_slot(ref));
}

INLINE const cell *ref_id(point_ref ref, int width) {
    return page_id(ref_page(ref), width, ref_slot(ref));
}

/* One value of a point. ZNEAR_NULL is an absent one. */
typedef struct value {
    cell cell;
    uint8_t column, type;
} value;

INLINE value column_value(const page *page, const column *column, int slot) {
    return (value){column_get(page, column, slot), column->number, column->type};
}

INLINE value ref_value(point_ref ref, int number) {
    const column *found = page_column(ref_page(ref), number);
    if (!column_has_slot(found, ref_slot(ref))) return (value){.column = (uint8_t)number};
    return column_value(ref_page(ref), found, ref_slot(ref));
}

static const cell NO_EXPIRY = INT64_MAX;

INLINE cell expiry_of(value stored) {
    return stored.type != ZNEAR_NULL ? stored.cell : NO_EXPIRY;
}

/* ---- Ids ---- */

/* The id's hash, and the number that orders points at one position. */
INLINE uint64_t id_hash(const schema *schema, cell id) {
    return schema->text_ids ? cell_text_hash(id) : hash_number((uint64_t)id);
}

INLINE uint64_t id_tie(const schema *schema, cell id) {
    return schema->text_ids ? cell_text_hash(id) : (uint64_t)id;
}

/* Negative, zero or positive. */
INLINE int id_compare(const schema *schema, const cell *a, const cell *b) {
    if (schema->text_ids) return text_compare(cell_text(a), cell_text(b));
    return ((uint64_t)*a > (uint64_t)*b) - ((uint64_t)*a < (uint64_t)*b);
}

/* The key of an id that a caller gave. A number is its own fingerprint, and has no text. */
INLINE id_key id_key_of(const schema *schema, znear_ids ids, size_t row) {
    ASSUME(schema->text_ids ? ids.texts != NULL : ids.numbers != NULL);
    if (schema->text_ids) return text_key(ids.texts[row]);
    return (id_key){.fingerprint = (cell)ids.numbers[row], .hash = hash_number(ids.numbers[row])};
}

/* The same for an id in a cell, which it may point into. */
INLINE id_key id_key_of_stored(const schema *schema, const cell *id) {
    return schema->text_ids ? text_key(cell_text(id)) : (id_key){.fingerprint = *id, .hash = id_hash(schema, *id)};
}

INLINE bool id_matches(const schema *schema, cell stored, const id_key *key) {
    return schema->text_ids ? cell_holds_text(stored, key) : stored == key->fingerprint;
}

/* Refuses ids of the wrong type, and text that is empty, too long or not UTF-8. Rows count from `first`. */
znear_status ids_check(const schema *schema, znear_ids ids, size_t count, size_t first);
