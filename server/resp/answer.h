/* What a session answered to a command's request. A reply in RESP begins with its length and may need other orders or
 * further requests, so the rows are collected here first. */
#pragma once

#include "api/reply_sink.h"
#include "resp/geometry.h"

/* STOREDIST keeps each distance in this field, and a point that has it has that as its score. */
#define SCORE_FIELD "_distance"

typedef struct resp_row {
    position place; /* if the request selected points */
    double value;   /* in a search, the distance in Redis's metres; otherwise the score, if the collector wants it */
    uint32_t member_at, member_size;
} resp_row;

/* Starts as {0}. */
typedef struct row_list {
    bytes rows;    /* resp_row */
    bytes members; /* their texts */
    bytes ends;    /* size_t: for each query or id, the number of rows up to its end */
} row_list;

static inline size_t row_count(const row_list *list) {
    return list->rows.size / sizeof(resp_row);
}

static inline resp_row *rows_of(const row_list *list) {
    return (resp_row *)list->rows.data;
}

static inline znear_text row_member(const row_list *list, const resp_row *row) {
    return (znear_text){(const char *)list->members.data + row->member_at, row->member_size};
}

/* The rows of one query or id are those from first_row_of(query) up to first_row_of(query + 1). */
static inline size_t first_row_of(const row_list *list, size_t query) {
    return query == 0 ? 0 : ((const size_t *)list->ends.data)[query - 1];
}

size_t row_list_bytes(const row_list *list);
void row_list_clear(row_list *list);
void row_list_release(row_list *list);

/* By value, and then by member. */
typedef enum row_order { ORDER_AS_GIVEN, ORDER_ASCENDING, ORDER_DESCENDING } row_order;

/* Which rows of one query to keep. {0} keeps all. */
typedef struct collector {
    bool wants_scores;
    bool (*keeps)(const void *context, znear_text member, const resp_row *row); /* may be NULL */
    const void *context;
    row_order order;
    size_t most; /* unless 0, only the first so many in that order */
} collector;

typedef enum key_type {
    KEY_UNKNOWN,
    KEY_MISSING,
    KEY_GEO, /* a geo index of points with text ids */
    KEY_OTHER,
} key_type;

typedef struct key_info {
    key_type type;
    uint64_t size;
    bool exists;     /* As in Redis, a geo key with no members does not. */
    bool has_scores; /* it has SCORE_FIELD */
} key_info;

key_info key_info_of(const Znear__Index *index);

/* Starts as {0}. */
typedef struct answer {
    collector collector;
    row_list list;
    key_info key;    /* from an `info` */
    bool has_cutoff; /* The first `most` rows are sorted, and no row after the last of those can be wanted. */
    bool failed;
    error error;
} answer;

extern const error WRONG_TYPE;

/* Forgets the last answer, and its collector. */
void answer_clear(answer *answer);

void answer_fail(answer *answer, const error *error);

static inline bool answer_failed_with(const answer *answer, Znear__Error__Code code) {
    return answer->failed && answer->error.code == code;
}

/* Fails the answer if the rows are not of a geo key, or would take more than `most_bytes`. */
void answer_add_rows(answer *answer, const znear_results *results, row_span span, row_shape shape, size_t most_bytes);

/* Whether further rows would change nothing. */
static inline bool answer_is_complete(const answer *answer) {
    const collector *collector = &answer->collector;
    return answer->failed ||
           (collector->order == ORDER_AS_GIVEN && collector->most > 0 && row_count(&answer->list) == collector->most);
}

/* Puts the rows in the collector's order, and drops those past its `most`. */
void answer_sort(answer *answer);
