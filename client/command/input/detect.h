/* Tells a file's format by its first bytes and its name, and hands it to that format's reader. */
#pragma once

#include "input/table.h"

/* Close the table even if this fails. */
bool open_table(input_table *table, const table_options *options);
