/* The reader of each format. Each starts at the unread bytes of the table's source, adds the columns that it knows, and
 * sets the table's `read`. On failure it sets the table's error. */
#pragma once

#include "input/table.h"

/* With a `separator` of 0, the reader finds it. */
bool delimited_open(input_table *table, char separator);
bool json_open(input_table *table);
bool las_open(input_table *table);
bool npy_open(input_table *table);
bool ply_open(input_table *table);

bool pcd_recognise(text start);
bool pcd_open(input_table *table);

/* Guesses `item` from the first bytes of a file; 0 if it is not such a file. */
char vecs_recognise(text start);

/* `item` is 'f', 'b' or 'i', as in the file's extension. */
bool vecs_open(input_table *table, char item);

/* Whether the file's name is that of a format that is read through ogr2ogr. */
bool ogr_recognise(const input_table *table);
bool ogr_open(input_table *table);

/* The table's path is a Redis URL, and its source is empty. */
bool redis_open(input_table *table);

/* Reads on in the source, and fails if GDAL would misread the workbook's dates. */
bool xlsx_check_dates(input_table *table);

/* Fails, saying what to do, if the first bytes are those of a known format that no reader takes from them. */
bool refuse_other_formats(input_table *table, text start);
