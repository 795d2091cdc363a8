#include "records/page.h"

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
