/* The open transaction of an index: all changes from its beginning on can be taken back. These are the writer's. */
#pragma once

#include "index/store.h"

void transaction_begin(znear_index *index);

/* The same, but the changes go to a copy of the live view, which it takes over. A commit lets go of the original, and
 * an abort of the copy. No rebuild is under way. */
void transaction_begin_on_copy(znear_index *index, const znear_view *copy);

void transaction_commit(znear_index *index);

/* Gives back the memory that the transaction took. If it changed anything, this takes time in proportion to the index.
 */
void transaction_abort(znear_index *index);
