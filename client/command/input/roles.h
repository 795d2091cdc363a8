/* Gives each column that is neither a coordinate nor the id its part: the expiry, a field with a name, or none. */
#pragma once

#include "input/survey.h"

/* For the columns from `first` on. Fails with the table's error. */
bool assign_roles(file_scan *scan, const scan_request *request, size_t first);

/* After the last row: marks the columns that were only padding, and fails if the index cannot take the rest. */
bool check_field_names(file_scan *scan, const scan_request *request);
