/* The column names that mean something to `load`, and how `export` keeps a field's name apart from them. */
#pragma once

#include "base/memory.h"

#define EXPIRY_NAME "expires_at"
#define ID_TYPE_NAME "znear.ids"  /* in JSON, "text" here keeps an id of digits from being taken for a number */
#define ABSENT_PREFIX "absent."   /* in .npy, the column that marks where a field has no value */
#define SHADOWED_PREFIX "source_" /* for a column whose name no field can have, such as a second id */
#define FIELD_PREFIX "field."

/* All of these ignore letter case. */
bool name_is(text name, const char *wanted);

/* A name's words end at what is no letter or digit, and where lower case turns to upper: stop_lat, decimalLatitude. */
bool name_has_word(text name, const char *word);
bool is_latitude_name(text name);
bool is_longitude_name(text name);

/* A latitude name and a longitude name whose other words are equal. */
typedef struct name_pair {
    size_t latitude, longitude;
    bool is_bare; /* there are no other words */
} name_pair;

/* Finds up to `most` pairs among the names: only the bare ones, if there are any. Returns how many it found. */
size_t find_name_pairs(const text *names, size_t count, name_pair *pairs, size_t most);

/* x, y, z or one of x0, x1, ... */
bool is_axis_name(text name);

/* Reads 3 or 2-21, which count columns from 1, as the first and the last column from 0. */
bool read_column_range(text given, size_t *first, size_t *last);

/* The number n of a column named xn, or else SIZE_MAX. */
size_t numbered_axis(text name);

/* lat and lon, or x0, x1, ... Valid until the next call. */
const char *axis_name(size_t axis, bool geo);

/* The column that a field is exported as: its name, behind FIELD_PREFIX if `load` would take it for something else.
 * The result is yours. */
char *column_of_field(const char *field, bool geo);

/* The inverse of column_of_field(). The result points into `column`. */
const char *field_of_column(const char *column);

/* The field with exactly this name, or NULL. */
const znear_client_field *config_field(const znear_client_config *config, const char *name);
