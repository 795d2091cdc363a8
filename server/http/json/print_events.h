/* The events of a watch, an object each: as JSON Lines, or as the data of server-sent events. */
#pragma once

#include "http/json/print_rows.h"

/* What lies around the members of an object that has a line of its own. */
void open_line(bytes *out, layout layout);
void close_line(bytes *out, layout layout);

/* `rows` are those of the events. Keeps answer->synced and answer->partial. */
void print_events(bytes *out, const znear_events *events, const row_set *rows, json_answer *answer);

void print_heartbeat(bytes *out, layout layout);
