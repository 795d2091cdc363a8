/* The options that give a region, and the totals of a grid over one. */
#pragma once

#include "output/listing.h"

/* The regions of a range, which --eps applies to. */
znear_client_regions parse_regions(const arguments *arguments, const target_index *target);

/* The region, if any, that confines a search by distance. */
znear_client_regions parse_confine(const arguments *arguments, const target_index *target);

/* Sets the grid of a range by --grid. */
void parse_grid(const arguments *arguments, znear_client_range *range);

/* Prints the cells that have points. `total_name` heads the column of totals, if the reply has one. */
void print_grid(printer *printer, const znear_client_reply *reply, uint32_t columns, const char *total_name);
