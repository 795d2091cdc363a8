#include "records/dictionary.h"

static cell code_of(int entry) {
    return INT8_MIN + 2 * entry;
}

/* Returns the bucket that has the text, and then sets its fingerprint; or else the empty one where it would go. */
static size_t probe_buckets(const dictionary *dictionary, id_key *key) {
    for (size_t at = key->hash % DICTIONARY_BUCKETS;; at = (at + 1) % DICTIONARY_BUCKETS) {
        int entry = atomic_load_explicit(&dictionary->buckets[at], memory_order_acquire) - 1;
        if (entry < 0) return at;
        const dictionary_entry *held = &dictionary->entries[entry];
        if (!text_equal((znear_text){held->bytes, held->size}, key->text)) continue;
        key->fingerprint = code_of(entry);
        return at;
    }
}

id_key dictionary_lookup(const dictionary *dictionary, znear_text text) {
    id_key key = text_key(text);
    if (dictionary != NULL && text.size <= DICTIONARY_TEXT_BYTES) probe_buckets(dictionary, &key);
    return key;
}

id_key dictionary_add(dictionary *dictionary, znear_text text) {
    id_key key = text_key(text);
    if (text.size > DICTIONARY_TEXT_BYTES) return key;
    size_t bucket = probe_buckets(dictionary, &key);
    if (cell_is_coded(key.fingerprint) || dictionary->count == DICTIONARY_SIZE) return key;
    dictionary_entry *added = &dictionary->entries[dictionary->count];
    added->size = (uint8_t)text.size;
    if (text.size > 0) memcpy(added->bytes, text.bytes, text.size);
    key.fingerprint = code_of(dictionary->count++);
    atomic_store_explicit(&dictionary->buckets[bucket], (uint8_t)dictionary->count, memory_order_release);
    return key;
}
