/* Inserting rows that have only points and integer ids. */
#pragma once

#include "kinds/morton/list/list.h"

/* As the writer's insert(). The list has an id table, and none of its points expires. */
znear_status list_insert_bare(list *list, int field_count, const bare_rows *rows, uint64_t *inserted);
