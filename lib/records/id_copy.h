/* Ids that outlive their points. A copy is a cell like a page's, but a long text of it lies on the heap. */
#pragma once

#include "records/page.h"

INLINE znear_status id_copy(const id_key *id, cell *copy) {
    *copy = id->fingerprint;
    if (id->text.size <= SHORT_TEXT_BYTES) return ZNEAR_OK;
    long_text *text = znear_malloc(sizeof *text + id->text.size);
    if (text == NULL) return FAIL_MEMORY(); /* The copy has no address, so releasing it is harmless. */
    text->size = (uint16_t)id->text.size;
    memcpy(text->bytes, id->text.bytes, id->text.size);
    *copy |= (cell)(uintptr_t)text;
    return ZNEAR_OK;
}

INLINE void id_copy_release(const schema *schema, cell copy) {
    if (schema->text_ids && cell_is_long(copy)) znear_free(cell_long_text(copy));
}
