/* From reply frames to JSON. */
#pragma once

#include "base/base.h"

/* What a reply does not say about the request that it answers. */
typedef enum layout { AS_RESULTS, AS_ONE, AS_LINES, AS_TOTALS, AS_NOTHING } layout;

typedef struct form {
    layout layout;
    bool batch; /* several points or regions were given as a list */
    bool stats;
    bool new_ids;
} form;

/* The ids of the frames that are sent for one HTTP request. */
enum { REQUEST_ID = 1, HANDSHAKE_ID = 2 };

/* Starts as {0}, but for the form. */
typedef struct rendering {
    form form;
    uint64_t rows;
    bool begun, ended, failed;
    Znear__Error__Code failure; /* set if an error is all that there is to show, and not just its last line */
} rendering;

/* Appends what the whole frames say, unless the text would pass `most` bytes, which is an error. */
void render_replies(rendering *rendering, const bytes *frames, size_t most, arena *arena, bytes *out);

/* Ends the text with an error. */
void render_error(rendering *rendering, const error *error, bytes *out);
