#include "records/page.h"

void page_clear(const schema *schema, page *page) {
    size_t rows = page_rows_bytes(schema->width);
    memset((char *)page + rows, 0, page_bytes(schema) - rows);
}

static void write_row(int width, page *page, int slot, const double *point, cell id) {
    double *row = page_point(page, width, slot);
    for (int axis = 0; axis < width; axis++) row[axis] = point[axis];
    *page_id(page, width, slot) = id;
}

/* `value` is NULL for an absent one. */
static void write_cell(const schema *schema, page *page, int slot, int column, const cell *value) {
    slot_set *presence = page_presence(schema, page) + column;
    page_cells(schema, page, column)[slot] = value != NULL ? *value : 0;
    *presence = (*presence & ~(1U << slot)) | (slot_set)(value != NULL) << slot;
}

void page_write(const schema *schema, page *page, int slot, const record *record) {
    write_row(schema->width, page, slot, record->point, record->id);
    for (int column = 0; column < schema->column_count; column++)
        write_cell(schema, page, slot, column, record->present[column] ? &record->cells[column] : NULL);
}

void page_copy_slot(const schema *schema, page *page, int slot, point_ref from) {
    write_row(schema->width, page, slot, ref_point(from, schema->width), *ref_id(from, schema->width));
    for (int column = 0; column < schema->column_count; column++)
        write_cell(schema, page, slot, column, ref_cell(schema, from, column));
}

void page_read(const schema *schema, point_ref ref, record *record) {
    const double *point = ref_point(ref, schema->width);
    for (int axis = 0; axis < schema->width; axis++) record->point[axis] = point[axis];
    record->id = *ref_id(ref, schema->width);
    for (int column = 0; column < schema->column_count; column++) {
        const cell *value = ref_cell(schema, ref, column);
        record->present[column] = value != NULL;
        record->cells[column] = value != NULL ? *value : 0;
    }
}

znear_status ids_check(const schema *schema, znear_ids ids, size_t count, size_t first) {
    if (count == 0) return ZNEAR_OK;
    if (!schema->text_ids) return ids.numbers != NULL ? ZNEAR_OK : FAIL(ZNEAR_EINVAL, "this index needs integer ids");
    if (ids.texts == NULL) return FAIL(ZNEAR_EINVAL, "this index needs text ids");
    for (size_t row = 0; row < count; row++) {
        znear_text id = ids.texts[row];
        if (id.size == 0 || id.size > ZNEAR_MAX_ID_BYTES)
            return FAIL(id.size == 0 ? ZNEAR_EINVAL : ZNEAR_ELIMIT, "row %zu: an id must have 1 to %d bytes, not %zu",
                        first + row, ZNEAR_MAX_ID_BYTES, id.size);
        if (!text_is_utf8(id)) return FAIL(ZNEAR_EINVAL, "row %zu: the id is not UTF-8", first + row);
    }
    return ZNEAR_OK;
}
