/* Replies as JSON. */
#pragma once

#include "api/reply_sink.h"

/* With AS_NOTHING a success is an empty object, whatever the reply held. */
typedef enum layout { AS_RESULTS, AS_ONE, AS_LINES, AS_TOTALS, AS_NOTHING } layout;

/* What a reply does not say about the request that it answers. */
typedef struct form {
    layout layout;
    bool batch; /* several points or regions were given as a list */
    bool new_ids;
    bool by_zone;     /* each line names its zone ... */
    bool zone_totals; /* ... and has its total, in place of a row */
} form;

/* How far the answer to one request has come. Starts as {0}, but for the form. */
typedef struct json_answer {
    form form;
    uint64_t rows;
    bool begun, ended, failed;
    Znear__Error__Code failure; /* set if an error is all that there is to show, and not just its last line */
} json_answer;

typedef struct json_sink_state {
    json_answer answer;
    json_answer previous; /* before the latest reply */
} json_sink_state;

/* Its state is a json_sink_state. Once the answer has ended, it writes nothing more. */
extern const reply_format json_format;

/* Ends the text with an error. */
void json_answer_fail(json_answer *answer, const error *error, bytes *out);
