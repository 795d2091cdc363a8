/* Numbers as people write them: with a decimal point or a decimal comma, and perhaps with thousands set apart. */
#pragma once

#include "values.h"

enum { NUMERAL_ROOM = 64 };

/* The text as read_double() takes it, in `room` if it had to change; what is no number does not become one.
 * With a `decimal` of '.' or ',', the other and spaces may set thousands apart. With 0, either is the decimal mark. */
text plain_numeral(text written, char decimal, char room[NUMERAL_ROOM]);

typedef enum mark {
    MARK_NONE,
    MARK_POINT,
    MARK_COMMA,
    MARK_DOUBTFUL_POINT, /* as in 1.234, where it could set thousands apart */
    MARK_DOUBTFUL_COMMA,
    MARK_COUNT
} mark;

/* The mark in a number that plain_numeral() takes with a `decimal` of 0. */
mark mark_of(text written);

/* A cell that is kept for a message. */
typedef struct example {
    bool seen;
    size_t place;
    char text[44];
} example;

/* Keeps the first that it is given. */
void example_keep(example *example, size_t place, text text);

/* The first number with each mark, in one column. */
typedef struct marks {
    example first[MARK_COUNT];
} marks;

static inline bool marks_have_point(const marks *marks) {
    return marks->first[MARK_POINT].seen || marks->first[MARK_DOUBTFUL_POINT].seen;
}

static inline bool marks_have_comma(const marks *marks) {
    return marks->first[MARK_COMMA].seen || marks->first[MARK_DOUBTFUL_COMMA].seen;
}

void marks_merge(marks *all, const marks *more);

/* A number in the column that could be a thousand times what it was read as, given the marks of the whole file; or
 * NULL. Semicolons between cells are the sign of decimal commas. */
const example *marks_find_doubt(const marks *column, const marks *file, bool semicolons);

/* The end of a message about text that is no number: a word on --decimal if that would make it one, or else "". */
const char *decimal_hint(text written, char decimal);

/* An id like 12.0, as a table that went through floats has them. Past 15 digits it may have been rounded. */
bool read_id_with_point(text written, uint64_t *id);
