/* Widening a field in a shard that holds ints which no double can. Release 1 could let one in as the field widened.
 * Such ints move to a field of their own, so that nothing is lost, and leave the nearest double in their place. */
#pragma once

#include "catalog/catalog.h"

typedef char field_name_buffer[ZNEAR_MAX_NAME_BYTES + 1];

/* The int field that takes those of the config's field in this slot. Its name is put in the buffer. */
znear_field wide_ints_field(const znear_config *config, size_t slot, field_name_buffer name);

/* For the only writer of the catalog. The index has both fields, as ints. After a failure it can be repeated. */
bool wide_ints_move(catalog *catalog, znear_text index, znear_text from, znear_text to, int64_t now, error *error);
