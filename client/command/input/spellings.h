/* Finds a column that has one number written in two ways, as the sheets 12.1 and 12.10, which only text keeps apart. */
#pragma once

#include "input/scan.h"

/* Reads the staged rows again. If there is such a cell, makes it the field's first word, and returns true. */
bool find_second_spelling(const file_scan *scan, field_plan *plan);
