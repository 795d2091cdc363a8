#include "base/shelf.h"

static void *own(heap *heap, object *original, size_t size) {
    if (original != NULL && !heap_is_shared(heap, original)) return original;
    object *owned = heap_allocate(heap, size, 0);
    if (original == NULL) {
        memset(owned + 1, 0, size - sizeof *owned);
    } else {
        memcpy(owned + 1, original + 1, size - sizeof *owned);
        heap_retire(heap, original);
    }
    return owned;
}

void *shelf_own(heap *heap, shelf **root, size_t place, size_t item_size) {
    shelf *at = own(heap, (object *)*root, sizeof *at);
    while (place >> at->shift >= SHELF_SIZE) {
        shelf *above = own(heap, NULL, sizeof *above);
        above->shift = at->shift + SHELF_BITS;
        above->slots[0] = at;
        at = above;
    }
    *root = at;
    while (at->shift > 0) {
        void **slot = &at->slots[(place >> at->shift) % SHELF_SIZE];
        shelf *below = *slot = own(heap, *slot, sizeof *below);
        below->shift = at->shift - SHELF_BITS;
        at = below;
    }
    void **slot = &at->slots[place % SHELF_SIZE];
    return *slot = own(heap, *slot, item_size);
}

void shelf_remove(heap *heap, shelf *root, size_t place) {
    while (root->shift > 0) root = root->slots[(place >> root->shift) % SHELF_SIZE];
    heap_retire(heap, root->slots[place % SHELF_SIZE]);
    root->slots[place % SHELF_SIZE] = NULL;
}
