/* Fetching ahead for rows that are about to be written. */
#pragma once

#include "kinds/morton/list/list.h"

/* Takes the rows through each step of their writes together, so that their cache misses overlap, and notes each one's
 * position and likely leaf. The list has an id table. */
void list_prefetch(list *list, pending_row *rows, int count);
