/* What the catalog's readers and its writer share. */
#pragma once

#include "catalog/catalog.h"

void entry_release(entry *entry);

/* Returns the entry or NULL, and sets *position to where it is or would go. */
entry *catalog_search(const catalog *catalog, znear_text name, size_t *position);

/* Refuses a name that is wrong or taken. Sets *position to where it would go. */
bool catalog_find_place(const catalog *catalog, znear_text name, size_t *position, problem *problem);

bool refuse_unknown_index(znear_text name, problem *problem);
