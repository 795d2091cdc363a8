#include "kinds/morton/path.h"

#include "kinds/morton/leaf.h"
#include "kinds/morton/node.h"

/* Rows lie at the end of a leaf that has no columns, so those it does not need can be left off. */
static int room_for(const list_format *format, int count) {
    int least = MAX(count, 1), row_bytes = (int)page_rows_bytes(format->schema->width) / LEAF_SIZE;
    int filling = (int)round_up((size_t)least * row_bytes, CACHE_LINE) / row_bytes;
    return format->schema->column_count > 0 ? LEAF_SIZE : MIN(filling, LEAF_SIZE);
}

static block *allocate_leaf(list *list, int room) {
    const list_format *format = &list->format;
    size_t size = format->leaf_bytes - page_rows_bytes(format->schema->width) / LEAF_SIZE * (LEAF_SIZE - room);
    return heap_allocate(list->heap, MAX(size, HEAP_ALIGNED_SIZE));
}

block *list_new_leaf(list *list, int count) {
    int room = room_for(&list->format, count);
    block *born = allocate_leaf(list, room);
    leaf_init(&list->format, born);
    born->room = (int16_t)room;
    if (list->directory != NULL) directory_add_leaf(list->directory, born);
    return born;
}

block *list_new_node(list *list, int lane) {
    block *born = heap_allocate(list->heap, list->format.node_bytes);
    node_init(&list->format, born, lane);
    return born;
}

void list_retire_block(list *list, block *block) {
    if (block->lane == 0 && list->directory != NULL) directory_remove_leaf(list->directory, block);
    heap_retire(list->heap, &block->object);
}

static void copy_bytes(block *copy, const block *original, size_t from, size_t to) {
    memcpy((char *)copy + from, (const char *)original + from, to - from);
}

block *list_own_leaf(list *list, block **link, int count) {
    enum { GROWTH = 6 }; /* so that a leaf that is being filled is not copied each time */

    const list_format *format = &list->format;
    block *original = *link;
    bool shared = heap_is_shared(list->heap, &original->object), cramped = original->room < MIN(count, LEAF_SIZE);
    if (!shared && !cramped && original->room <= room_for(format, count + 2 * GROWTH)) return original;
    int room = room_for(format, cramped && !shared ? count + GROWTH : count);
    block *copy = allocate_leaf(list, room);
    size_t rows = leaf_page_offset(format->dims), all_rows = page_rows_bytes(format->schema->width);
    copy_bytes(copy, original, sizeof(object), rows + all_rows / LEAF_SIZE * original->count);
    if (format->schema->column_count > 0) copy_bytes(copy, original, rows + all_rows, format->leaf_bytes);
    copy->room = (int16_t)room;
    if (list->directory != NULL) directory_set_leaf(list->directory, copy);
    heap_retire(list->heap, &original->object);
    return *link = copy;
}

block *list_own_node(list *list, block **link) {
    block *original = *link;
    if (!heap_is_shared(list->heap, &original->object)) return original;
    block *copy = heap_allocate(list->heap, list->format.node_bytes);
    copy_bytes(copy, original, sizeof(object), list->format.node_bytes);
    heap_retire(list->heap, &original->object);
    return *link = copy;
}

void list_own_path(list *list, path *path, int more) {
    int dims = list->format.dims, last = path->depth - 1;
    if (heap_is_shared(list->heap, &path->nodes[last]->object)) { /* Else nor is any block above it. */
        block **link = &list->root;
        for (int step = 0; step <= last; step++) {
            path->nodes[step] = list_own_node(list, link);
            link = &links_of(path->nodes[step], dims)->child[path->entries[step]];
        }
    }
    path->leaf =
        list_own_leaf(list, &links_of(path->nodes[last], dims)->child[path->entries[last]], path->leaf->count + more);
}
