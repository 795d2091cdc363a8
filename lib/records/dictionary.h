/* Dictionaries: the first 128 short texts of a field, which its cells then name in one byte.
 *
 * Entries are only ever added, so a text is coded either from its first use on or never, and equal texts have equal
 * fingerprints. Readers may look up while the writer adds. */
#pragma once

#include "records/cell.h"

enum { DICTIONARY_SIZE = 128, DICTIONARY_TEXT_BYTES = 39, DICTIONARY_BUCKETS = 4 * DICTIONARY_SIZE };

typedef struct dictionary_entry {
    uint8_t size;
    char bytes[DICTIONARY_TEXT_BYTES];
} dictionary_entry;

/* Starts as zeros. */
typedef struct dictionary {
    int count;                                   /* of entries; only the writer reads it */
    _Atomic uint8_t buckets[DICTIONARY_BUCKETS]; /* an entry's number plus 1, or 0 */
    dictionary_entry entries[DICTIONARY_SIZE];
} dictionary;

INLINE bool cell_is_coded(cell text) {
    return (text & 1) == 0 && text < LONG_TEXT_BIT;
}

/* The text in a field's cell. Points into *text when that is short. */
INLINE znear_text dictionary_text(const dictionary *dictionary, const cell *text) {
    if (!cell_is_coded(*text)) return cell_text(text);
    const dictionary_entry *entry = &dictionary->entries[(*text - INT8_MIN) / 2];
    return (znear_text){entry->bytes, entry->size};
}

/* As text_key(), but if the text is coded, that is its fingerprint. `dictionary` may be NULL. */
id_key dictionary_lookup(const dictionary *dictionary, znear_text text);

/* The same, after adding the text if it fits. */
id_key dictionary_add(dictionary *dictionary, znear_text text);
