/* Filters: an expression bound to its parameters, and run on 32 points or 16 summaries at a time.
 *
 * A filter is a postfix list of tests joined by AND and OR. Parsing pushes every `not` into the tests, and a
 * comparison with an absent value is false, negated or not. That gives SQL's three-valued logic with plain bit masks.
 */
#pragma once

#include "filter/value_set.h"
#include "records/dictionary.h"
#include "records/overlay.h"
#include "records/summary.h"
#include "records/tombstones.h"

typedef enum term_kind {
    TERM_BETWEEN, /* the cell is in [low, high]; negated: is present and outside it */
    TERM_TEXT,    /* the text compares with `text` in one of the `accepted` ways */
    TERM_IN,      /* the value is in `set`, whose numbers are in [low, high]; negated: is present and not in it */
    TERM_ABSENT,  /* negated: present */
    TERM_LIVE,    /* the point expires after `low`, or never */
    TERM_AND,
    TERM_OR,
} term_kind;

enum { COMPARES_LESS = 1, COMPARES_EQUAL = 2, COMPARES_GREATER = 4, COMPARES_ANY = 7 };

typedef struct term {
    term_kind kind;
    int column;
    znear_type type; /* of the cells below; an integer id is tested as signed, less 2^63 */
    bool negated;
    uint8_t accepted;             /* but for TERM_TEXT: COMPARES_EQUAL if no widening can add to the values that pass */
    cell low, high;               /* for TERM_TEXT, both are the text's fingerprint */
    znear_text text;              /* owned */
    value_set *set;               /* owned */
    const dictionary *dictionary; /* of a text field; may be NULL */
} term;

/* The most operands that wait at once: two for each level of brackets, and a few for lists and added terms. */
enum { FILTER_STACK = 2 * ZNEAR_MAX_FILTER_DEPTH + 8 };

typedef struct filter {
    const schema *schema;
    const struct kernels *kernels;
    buffer terms;
    int count;
    bool has_or;
    const tombstones *deleted; /* rows that match nothing; may be NULL */
    const overlay *overlay;    /* of the view that it is run on; may be NULL */
    struct confine *confine;   /* the region that matches must lie in; may be NULL. filter_groups() ignores it */
} filter;

/* What the names and the texts in an expression mean. */
typedef struct filter_scope {
    const schema *schema;
    const field_list *fields;
    dictionary *_Atomic const *dictionaries; /* by column */
    const struct kernels *kernels;
    const overlay *overlay;
    bool texts_may_come; /* the dictionaries may grow while the filter is in use, so it cannot rely on fingerprints */
} filter_scope;

INLINE bool filter_is_empty(const filter *filter) {
    return ((uintptr_t)filter->count | (uintptr_t)filter->deleted | (uintptr_t)filter->confine) == 0;
}

/* Parses and binds. Call filter_destroy() afterwards, whatever this returns. */
znear_status filter_compile(filter *filter, const filter_scope *scope, const znear_filter *source);
void filter_destroy(filter *filter);

size_t filter_bytes(const filter *filter);

/* These add a test that every match of a compiled filter must also pass. */
znear_status filter_require_unexpired(filter *filter, int64_t now);
znear_status filter_require_expiry(filter *filter, int64_t earliest, int64_t latest);
znear_status filter_exclude_id(filter *filter, znear_ids id);

/* Which of `slots` match. */
slot_set filter_slots(const filter *filter, const page *page, slot_set slots);

INLINE bool filter_passes(const filter *filter, point_ref point) {
    return filter_is_empty(filter) || filter_slots(filter, ref_page(point), 1U << ref_slot(point)) != 0;
}

/* A bit for each of 16 sets of points. */
typedef struct verdict {
    uint32_t some; /* may hold a match */
    uint32_t all;  /* certainly holds nothing else */
} verdict;

verdict filter_groups(const filter *filter, const summaries *groups);

INLINE const term *filter_terms(const filter *filter) {
    return filter->terms.data;
}

INLINE bool term_is_join(const term *step) {
    return step->kind == TERM_AND || step->kind == TERM_OR;
}
