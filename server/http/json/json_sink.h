/* Replies as JSON. */
#pragma once

#include "api/reply_sink.h"

/* With AS_NOTHING a success is an empty object, whatever the reply held. A watch has one of the last two. */
typedef enum layout { AS_RESULTS, AS_ONE, AS_LINES, AS_TOTALS, AS_NOTHING, AS_EVENT_LINES, AS_EVENT_STREAM } layout;

static inline bool layout_is_of_watch(layout layout) {
    return layout == AS_EVENT_LINES || layout == AS_EVENT_STREAM;
}

/* What a reply does not say about the request that it answers. */
typedef struct form {
    layout layout;
    bool batch; /* several points or regions were given as a list */
    bool new_ids;
    bool must_apply;       /* its one row is an error if it is missing or skipped */
    bool by_zone;          /* each line names its zone ... */
    bool zone_totals;      /* ... and has its total, in place of a row */
    uint32_t grid_columns; /* 0 unless the totals are those of a grid */
} form;

/* How far the answer to one request has come. Starts as {0}, but for the form. */
typedef struct json_answer {
    form form;
    uint64_t rows;
    bool begun, ended, failed;
    bool synced, partial; /* of a watch: it has had its first answer; its latest events leave a write unfinished */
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
