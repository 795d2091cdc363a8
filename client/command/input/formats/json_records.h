/* Finds the records in JSON text, and parses one at a time: objects that follow each other, the objects of an array,
 * or the features of a FeatureCollection. */
#pragma once

#include <jansson.h>

#include "input/table.h"

/* Starts as {0}. */
typedef struct json_records {
    json_t *record; /* the latest, an object */
    char *written;  /* a copy of its text */
    size_t size, capacity;
    json_t *crs; /* that member of the latest collection, once it has been met */

    bool begun;
    bool by_lines; /* each line is a record, so a broken one ends with its line */
    bool in_array, in_collection;
    bool after_element;
} json_records;

/* With `expects_features`, any record may be a collection; otherwise only the first. */
read_result json_records_read(input_table *table, json_records *records, bool expects_features);
void json_records_release(json_records *records);

static inline bool json_is_text(const json_t *value, const char *wanted) {
    return json_is_string(value) && strcmp(json_string_value(value), wanted) == 0;
}
