/* The writer's right to change a block, and putting one block in the place of another.
 *
 * Invariant: all that lies below a block that a snapshot can see is visible too. So the blocks above an owned one are
 * owned. */
#pragma once

#include "kinds/morton/list/list.h"

/* Makes `made` the block with the number and the place of `old`, which it retires. Returns `made`. */
block *list_replace_block(list *list, block *old, block *made);

block *list_copy_block(list *list, block *visible);

/* The block, or a copy in its place if a snapshot can see it. */
INLINE block *list_own(list *list, block *wanted) {
    return UNLIKELY(cow_is_visible(list->arena, &wanted->object)) ? list_copy_block(list, wanted) : wanted;
}

/* Frees the number of a block that no link leads down to any more, and retires it. */
void list_drop_block(list *list, block *dropped);

/* Before a change in place to a member of a block that cannot be worked out again from the others. */
#define SAVE(list, holder, member) cow_save((list)->arena, &(holder)->object, &(member), sizeof(member))

/* The arena's callback, after it has moved a block. */
void list_note_moved(block_owner *owner, object *copy);
