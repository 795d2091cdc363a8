/* Numbers as people write them: with a decimal point or a decimal comma, and perhaps with thousands set apart. */
#pragma once

#include "base/values.h"

enum { NUMERAL_ROOM = 64 };

/* The text as read_double() takes it, in `room` if it had to change; what is no number does not become one.
 * With a `decimal` of '.' or ',', the other and spaces may set thousands apart. With 0, either is the decimal mark. */
text plain_numeral(text written, char decimal, char room[NUMERAL_ROOM]);

typedef enum decimal_mark {
    MARK_NONE,
    MARK_POINT,
    MARK_COMMA,
    MARK_AMBIGUOUS_POINT, /* as in 1.234, where it could set thousands apart */
    MARK_AMBIGUOUS_COMMA,
    MARK_COUNT
} decimal_mark;

/* The mark in a number that plain_numeral() takes with a `decimal` of 0. */
decimal_mark mark_of(text written);

/* A cell that is kept for a message. */
typedef struct sample_cell {
    bool seen;
    size_t place;
    char text[44];
} sample_cell;

/* Keeps the first that it is given. */
void sample_cell_keep(sample_cell *sample, size_t place, text text);

/* The first number with each mark, in one column. */
typedef struct decimal_marks {
    sample_cell first[MARK_COUNT];
} decimal_marks;

static inline bool marks_have_point(const decimal_marks *marks) {
    return marks->first[MARK_POINT].seen || marks->first[MARK_AMBIGUOUS_POINT].seen;
}

static inline bool marks_have_comma(const decimal_marks *marks) {
    return marks->first[MARK_COMMA].seen || marks->first[MARK_AMBIGUOUS_COMMA].seen;
}

void marks_merge(decimal_marks *all, const decimal_marks *more);

/* A number in the column that could be a thousand times what it was read as, given the marks of the whole file; or
 * NULL. Semicolons between cells are the sign of decimal commas. */
const sample_cell *marks_find_ambiguous(const decimal_marks *column, const decimal_marks *file, bool semicolons);

/* The end of a message about text that is no number: a word on --decimal if that would make it one, or else "". */
const char *decimal_hint(text written, char decimal);

/* What R, NumPy, databases and spreadsheets write for a missing number: NA, NaN, NULL, \N and the like. */
bool is_null_mark(text written);

/* The forms that a column's numbers have. Starts as {0}. */
typedef struct numeral_forms {
    uint8_t zeros[32]; /* by the number of decimals that count: how many zeros followed them, plus one */
    bool differ;       /* two numbers may be equal and yet not be written alike */
} numeral_forms;

void numeral_forms_add(numeral_forms *forms, text plain);

/* An id like 12.0, as a table that went through floats has them. Past 15 digits it may have been rounded. */
bool read_id_with_point(text written, uint64_t *id);
