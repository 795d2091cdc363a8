/* What a store holds for each point: a schema that never changes, and a list of fields that may.
 *
 * Stored values carry their own column and type, so the search structures need no list of fields, and a new or wider
 * field changes nothing that is stored. */
#pragma once

#include <stdatomic.h>

#include "base/base.h"

/* Field i is column i. Expiry is an int column after them all. */
enum { EXPIRY_COLUMN = ZNEAR_MAX_FIELDS, MAX_COLUMNS = ZNEAR_MAX_FIELDS + 1, NO_COLUMN = -1, ID_COLUMN = -2 };

typedef struct schema {
    int dimension; /* coordinates in a point */
    int width;     /* the 8-byte words that they take */
    bool single;   /* they are floats */
    bool text_ids;
} schema;

/* The 8-byte words that a point's coordinates take. */
INLINE int point_width(int dimension, bool single) {
    return single ? (dimension + 1) / 2 : dimension;
}

/* One version of an index's fields. Once a view holds it, it never changes. */
typedef struct field_list {
    atomic_size_t holders;
    bool expiring; /* some point has had an expiry */
    int count;
    znear_field fields[]; /* their names follow, each terminated */
} field_list;

/* A first field with no name is the engine's own. No name finds it, and callers never see it. */
INLINE int field_list_hidden(const field_list *list) {
    return list->count > 0 && list->fields[0].name.size == 0;
}

/* A list being changed. It borrows the names. */
typedef struct field_draft {
    bool expiring, changed;
    int count;
    znear_field fields[ZNEAR_MAX_FIELDS];
} field_draft;

/* `from` is NULL for no fields. */
void field_draft_init(field_draft *draft, const field_list *from);

/* Refuses a bad name or type, a name in use, and one field too many. */
znear_status field_draft_add(field_draft *draft, znear_field field);

/* Refuses a draft that would have too many indexed fields with `more`. */
znear_status field_draft_check_indexed(const field_draft *draft, int more);

/* NO_COLUMN if there is none. */
int field_draft_find(const field_draft *draft, znear_text name);

/* Adds or widens a field so that it takes values of this type, or refuses a conflict. */
znear_status field_draft_widen(field_draft *draft, znear_field field);

bool field_draft_equals(const field_draft *a, const field_draft *b);

/* On ZNEAR_OK *out has one holder. */
znear_status field_list_new(const field_draft *draft, field_list **out);
field_list *field_list_retain(field_list *list);
void field_list_release(field_list *list);

znear_status field_name_check(znear_text name);

/* NO_COLUMN if there is none. */
int field_find(const field_list *list, znear_text name);

/* The same, with an error that lists the fields there are. */
znear_status field_require(const field_list *list, znear_text name, int *column);

INLINE znear_type field_type(const field_list *list, int column) {
    return column == EXPIRY_COLUMN ? ZNEAR_INT : list->fields[column].type;
}

/* Whether a field of one type takes values of another as it is. */
INLINE bool type_takes(znear_type field, znear_type value) {
    return field == value || (field == ZNEAR_DOUBLE && value == ZNEAR_INT);
}

const char *type_name(znear_type type);
