#include "kinds/morton/list/ownership.h"

#include "kinds/morton/list/leaf.h"

/* The link down to the block is in an owned node. */
static void link_to(list *list, block *made) {
    block_links *links = lanes_of(&list->lanes, made);
    block *parent = lanes_parent(&list->lanes, made);
    links->block = made;
    if (parent == NULL) {
        list->root = made;
        return;
    }
    block **down = &links_of(parent, list->format.dims)->child[links->entry];
    cow_save(list->arena, &parent->object, down, sizeof(block *));
    *down = made;
}

block *list_replace_block(list *list, block *old, block *made) {
    block *parent = lanes_parent(&list->lanes, old);
    if (parent != NULL) list_own(list, parent);
    made->number = old->number;
    link_to(list, made);
    cow_retire(list->arena, &old->object);
    return made;
}

block *list_copy_block(list *list, block *visible) {
    size_t size = object_size(&visible->object);
    block *copy = cow_allocate(list->arena, size, list->owner_number);
    memcpy(&copy->object + 1, &visible->object + 1, size - sizeof(object));
    if (copy->lane == 0) leaf_note_moved(copy, list->format.dims);
    return list_replace_block(list, visible, copy);
}

void list_drop_block(list *list, block *dropped) {
    if (list->sweep_next == dropped->number) list->sweep_next = lanes_of(&list->lanes, dropped)->next;
    lanes_remove(&list->lanes, dropped);
    cow_retire(list->arena, &dropped->object);
}

void list_note_moved(block_owner *owner, object *copy) {
    list *self = (list *)owner;
    block *moved = (block *)copy;
    if (moved->lane == 0) leaf_note_moved(moved, self->format.dims);
    link_to(self, moved);
}
