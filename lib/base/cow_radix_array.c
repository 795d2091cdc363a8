#include "base/cow_radix_array.h"

static void *own(cow_arena *arena, object *original, size_t size) {
    if (original != NULL && !cow_is_shared(arena, original)) return original;
    object *owned = cow_allocate(arena, size, 0);
    if (original == NULL) {
        memset(owned + 1, 0, size - sizeof *owned);
    } else {
        memcpy(owned + 1, original + 1, size - sizeof *owned);
        cow_retire(arena, original);
    }
    return owned;
}

void *radix_array_own(cow_arena *arena, cow_radix_array **root, size_t place, size_t item_size) {
    cow_radix_array *at = own(arena, (object *)*root, sizeof *at);
    while (place >> at->shift >= RADIX_FANOUT) {
        cow_radix_array *above = own(arena, NULL, sizeof *above);
        above->shift = at->shift + RADIX_BITS;
        above->slots[0] = at;
        at = above;
    }
    *root = at;
    while (at->shift > 0) {
        void **slot = &at->slots[(place >> at->shift) % RADIX_FANOUT];
        cow_radix_array *below = *slot = own(arena, *slot, sizeof *below);
        below->shift = at->shift - RADIX_BITS;
        at = below;
    }
    void **slot = &at->slots[place % RADIX_FANOUT];
    return *slot = own(arena, *slot, item_size);
}

void radix_array_remove(cow_arena *arena, cow_radix_array *root, size_t place) {
    while (root->shift > 0) root = root->slots[(place >> root->shift) % RADIX_FANOUT];
    cow_retire(arena, root->slots[place % RADIX_FANOUT]);
    root->slots[place % RADIX_FANOUT] = NULL;
}
