#include "records/cell.h"

#include <unistr.h>

id_key text_key(znear_text text) {
    id_key key = {.text = text};
    if (text.size > SHORT_TEXT_BYTES) {
        key.hash = hash_text(text);
        key.fingerprint = (cell)(key.hash >> (ADDRESS_BITS + 2) << ADDRESS_BITS) | LONG_TEXT_BIT;
    } else {
        uint64_t packed = text.size << 1 | 1;
        for (size_t i = 0; i < text.size; i++) packed |= (uint64_t)(uint8_t)text.bytes[i] << (8 * i + 8);
        key.fingerprint = (cell)packed;
        key.hash = hash_number(packed);
    }
    return key;
}

int text_compare(znear_text a, znear_text b) {
    size_t common = MIN(a.size, b.size);
    int order = common == 0 ? 0 : memcmp(a.bytes, b.bytes, common);
    return order != 0 ? order : (a.size > b.size) - (a.size < b.size);
}

bool text_is_utf8(znear_text text) {
    return u8_check((const uint8_t *)text.bytes, text.size) == NULL;
}

cell cell_store_text(cow_arena *arena, const id_key *key) {
    if (!cell_is_long(key->fingerprint)) return key->fingerprint;
    long_text *stored = cow_allocate(arena, offsetof(long_text, bytes) + key->text.size, 0);
    stored->size = (uint16_t)key->text.size;
    memcpy(stored->bytes, key->text.bytes, key->text.size);
    return key->fingerprint | (cell)(uintptr_t)stored;
}
