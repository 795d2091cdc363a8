/* Random searches by distance, and their true answers by brute force. */
#pragma once

#include "lib/history.h"

static const znear_select EVERYTHING = {.points = true, .expiry = true, .all_fields = true};

enum { MOST_QUESTION_POINTS = 12 };

typedef struct question {
    znear_query query;
    model_filter filter;
    double points[MOST_QUESTION_POINTS * MODEL_DIMS];
    drawn_regions region;
    uint64_t except_number;
    znear_text except_text;
} question;

/* Free drawn->filter.passes. */
void draw_question(history *history, question *drawn, size_t point_count);

/* The most that the manual allows. A stream has a k of 0. */
double allowed_factor(const history *history, const znear_query *query);

/* The true answer to one query, and how much of it the engine has given. */
typedef struct ranking {
    double factor, within; /* by which an answer may be too far; infinite if there is no promise */
    long double *by_point; /* NaN for one that does not match, or has been given */
    long double *slacks;   /* how far from that each may be reported */
    /* Those of the matches: a min-heap of `unsorted` of them, and then the least ones, in falling order. Under dot
     * their slacks are added, since equal distances may have unequal ones. */
    long double *distances;
    size_t matches, unsorted, given;
    bool sorts;  /* the answers must come in order, exact or not */
    bool is_set; /* they come in no order at all, so only their membership is judged */
    double last_distance;
    size_t last;
} ranking;

ranking *ranking_new(const history *history, const model *model, const bool *passes, const znear_query *query,
                     const double *from);
void ranking_free(ranking *ranking);

/* The true distance of the answer with that rank, from 0. */
long double ranking_distance(ranking *ranking, size_t rank);

/* Judges the engine's next answer. */
void ranking_take(ranking *ranking, const model *model, const znear_results *results, size_t row);

/* The engine says there is no more. */
void ranking_exhaust(const ranking *ranking, const model *model);
