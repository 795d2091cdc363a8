/* Reading numbers and other values from text. */
#pragma once

#include "base.h"

/* A finite decimal number. */
bool read_double(text text, double *value);

/* The same, or with `decimal_comma` also one like 48,85. */
bool read_number(text text, bool decimal_comma, double *value);

/* The text with its one comma as a point, in `room`; or the text itself if it has none or is too long. */
text with_decimal_point(text text, char room[64]);

/* These two take only what they would print back, so that 007 and +1 stay text. */
bool read_int(text text, int64_t *value);
bool read_id(text text, uint64_t *value);

/* The narrowest type that keeps the value as written; ZNEAR_CLIENT_NULL for an empty one. */
znear_client_type type_of_text(text text);

/* Reads text as `type`. An int field may be given a double, and will widen. */
bool read_value(text text, znear_client_type type, znear_client_value *value);

const char *type_name(znear_client_type type);

/* Whether a spreadsheet would run this cell, or it is such a cell already guarded by apostrophes. */
bool looks_like_formula(text text);
