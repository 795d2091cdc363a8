/* Finds the records in JSON text, and parses one at a time: objects that follow each other, the objects of an array,
 * or the features of a FeatureCollection. */
#pragma once

#include <jansson.h>

#include "input/table.h"

/* Starts as {0}. */
typedef struct json_records {
    bool begun;
    bool by_lines; /* each line is a record, so a broken one ends with its line */
    bool in_array, in_collection;
    bool after_element;
} json_records;

/* With READ_ROW, *record is an object, and yours. */
read_result json_records_read(input_table *table, json_records *records, json_t **record);
