#include "input/seen_ids.h"

#include <sys/random.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* An integer id is its own key. A text id is known by a 95-bit hash. */
typedef struct seen_id {
    uint64_t key;
    uint32_t more_key; /* 0 for numbers only */
    uint32_t place;
} seen_id;

/* The slot that holds this id, or the free one where it belongs. */
static uint32_t *find_slot(const seen_ids *self, const seen_id *wanted) {
    for (uint64_t at = XXH3_64bits_withSeed(&wanted->key, sizeof wanted->key, self->seed);; at++) {
        uint32_t *slot = &self->slots[at & (self->slot_count - 1)];
        if (*slot == 0) return slot;
        const seen_id *held = &self->entries[*slot - 1];
        if (held->key == wanted->key && held->more_key == wanted->more_key) return slot;
    }
}

static void rebuild_slots(seen_ids *self) {
    free(self->slots);
    if (getentropy(&self->seed, sizeof self->seed) != 0) self->seed = (uintptr_t)self;
    for (self->slot_count = 1024; self->slot_count <= 4 * self->count;) self->slot_count *= 2;
    self->slots = allocate(self->slot_count, sizeof *self->slots);
    for (size_t i = 0; i < self->count; i++) *find_slot(self, &self->entries[i]) = (uint32_t)i + 1;
}

bool seen_ids_add(seen_ids *self, const cell *id, size_t place, size_t *first_place) {
    seen_id added = {id->unsigned_integer, 0, (uint32_t)place};
    if (id->kind == CELL_TEXT) {
        XXH128_hash_t hash = XXH3_128bits(id->text.bytes, id->text.size);
        added.key = hash.low64;
        added.more_key = (uint32_t)hash.high64 | 1;
    }
    self->entries = grow_array(self->entries, &self->capacity, self->count + 1, sizeof added);
    if (self->slots != NULL || (self->count > 0 && added.key <= self->entries[self->count - 1].key)) {
        if (2 * self->count >= self->slot_count) rebuild_slots(self);
        uint32_t *slot = find_slot(self, &added);
        if (*slot != 0) {
            *first_place = self->entries[*slot - 1].place;
            return false;
        }
        *slot = (uint32_t)self->count + 1;
    }
    self->entries[self->count++] = added;
    return true;
}

void seen_ids_release(seen_ids *self) {
    free(self->entries);
    free(self->slots);
    *self = (seen_ids){0};
}
