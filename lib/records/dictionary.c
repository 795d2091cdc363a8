#include "records/dictionary.h"

static cell code_of(int entry) {
    return INT8_MIN + 2 * entry;
}

/* Returns the bucket that has the text, and then sets its mark; or else the empty one where it would go. */
static size_t probe_buckets(const dictionary *dictionary, sought_text *sought) {
    for (size_t at = sought->hash % DICTIONARY_BUCKETS;; at = (at + 1) % DICTIONARY_BUCKETS) {
        int entry = atomic_load_explicit(&dictionary->buckets[at], memory_order_acquire) - 1;
        if (entry < 0) return at;
        const dictionary_entry *held = &dictionary->entries[entry];
        if (!text_equal((znear_text){held->bytes, held->size}, sought->text)) continue;
        sought->mark = code_of(entry);
        return at;
    }
}

sought_text dictionary_seek(const dictionary *dictionary, znear_text text) {
    sought_text sought = text_seek(text);
    if (dictionary != NULL && text.size <= DICTIONARY_TEXT_BYTES) probe_buckets(dictionary, &sought);
    return sought;
}

sought_text dictionary_add(dictionary *dictionary, znear_text text) {
    sought_text sought = text_seek(text);
    if (text.size > DICTIONARY_TEXT_BYTES) return sought;
    size_t bucket = probe_buckets(dictionary, &sought);
    if (cell_is_coded(sought.mark) || dictionary->count == DICTIONARY_SIZE) return sought;
    dictionary_entry *added = &dictionary->entries[dictionary->count];
    added->size = (uint8_t)text.size;
    if (text.size > 0) memcpy(added->bytes, text.bytes, text.size);
    sought.mark = code_of(dictionary->count++);
    atomic_store_explicit(&dictionary->buckets[bucket], (uint8_t)dictionary->count, memory_order_release);
    return sought;
}
