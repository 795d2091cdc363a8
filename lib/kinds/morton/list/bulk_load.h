/* Filling an empty list in one go. */
#pragma once

#include "kinds/kind.h"
#include "kinds/morton/list/bulk_sort.h"
#include "kinds/morton/list/list.h"

/* If the list has an id table, that has room for every id. Rows that are not placed go in `left_over`, as uint32_t.
 * After a failure, only cow_abort() makes the list whole. */
znear_status list_fill(list *list, const index_context *context, bulk_input *input, buffer *left_over,
                       size_t *left_over_count);
