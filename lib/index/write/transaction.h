/* The open transaction of an index: all changes from its beginning on can be taken back. These are the writer's. */
#pragma once

#include "index/store.h"

void transaction_begin(znear_index *index);
void transaction_commit(znear_index *index);

/* Gives back the memory that the transaction took. If it changed anything, this takes time in proportion to the index.
 */
void transaction_abort(znear_index *index);
