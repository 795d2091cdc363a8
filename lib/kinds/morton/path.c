#include "kinds/morton/path.h"

#include "kinds/morton/leaf.h"
#include "kinds/morton/node.h"

block *list_new_block(list *list, int lane) {
    block *born = heap_allocate(list->heap, lane == 0 ? list->format.leaf_bytes : list->format.node_bytes);
    if (lane > 0) {
        node_init(&list->format, born, lane);
    } else {
        leaf_init(&list->format, born);
        if (list->directory != NULL) directory_add_leaf(list->directory, born);
    }
    return born;
}

void list_retire_block(list *list, block *block) {
    if (block->lane == 0 && list->directory != NULL) directory_remove_leaf(list->directory, block);
    heap_retire(list->heap, &block->object);
}

static void copy_bytes(block *copy, const block *original, size_t from, size_t to) {
    memcpy((char *)copy + from, (const char *)original + from, to - from);
}

block *list_own(list *list, block **link) {
    const list_format *format = &list->format;
    block *original = *link;
    if (!heap_is_shared(list->heap, &original->object)) return original;
    block *copy = heap_allocate(list->heap, original->lane == 0 ? format->leaf_bytes : format->node_bytes);
    if (original->lane > 0) {
        copy_bytes(copy, original, sizeof(object), format->node_bytes);
    } else { /* Unused rows are not worth fetching. */
        size_t rows = leaf_page_offset(format->dims), all_rows = page_rows_bytes(format->schema->width);
        copy_bytes(copy, original, sizeof(object), rows + all_rows / LEAF_SIZE * original->count);
        copy_bytes(copy, original, rows + all_rows, format->leaf_bytes);
        if (list->directory != NULL) directory_set_leaf(list->directory, copy);
    }
    heap_retire(list->heap, &original->object);
    return *link = copy;
}

void list_own_path(list *list, path *path) {
    if (!heap_is_shared(list->heap, &path->leaf->object)) return; /* Then nor is any block above it. */
    block **link = &list->root;
    for (int step = 0; step < path->depth; step++) {
        path->nodes[step] = list_own(list, link);
        link = &links_of(path->nodes[step], list->format.dims)->child[path->entries[step]];
    }
    path->leaf = list_own(list, link);
}
