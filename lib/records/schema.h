/* What an index stores for each point. Fields are columns 0 to field_count - 1, and expiry, once any point has had
 * one, is an int column after them. A store's schema never changes: a wider one gets a new store. */
#pragma once

#include "base/base.h"

enum { MAX_COLUMNS = ZNEAR_MAX_FIELDS + 1, NO_COLUMN = -1 };

typedef struct schema {
    int dimension; /* coordinates in a point */
    int width;     /* the 8-byte words that they take */
    bool single;   /* they are floats */
    bool text_ids, expiring;
    int field_count, column_count;
    znear_field *fields; /* owned, with their names */
} schema;

/* A deep copy; release it with schema_destroy(), also after a failure. */
znear_status schema_copy(schema *copy, const schema *original);
void schema_destroy(schema *schema);

znear_status field_name_check(znear_text name);

/* Refuses a bad name or type, a name in use, and one field too many. */
znear_status schema_add_field(schema *schema, znear_field field);
void schema_add_expiry(schema *schema);

/* NO_COLUMN if there is none. */
int schema_find(const schema *schema, znear_text name);

/* The same, with an error that lists the fields there are. */
znear_status schema_require(const schema *schema, znear_text name, int *column);

INLINE int schema_expiry_column(const schema *schema) {
    return schema->field_count;
}

INLINE znear_type schema_type(const schema *schema, int column) {
    return column < schema->field_count ? schema->fields[column].type : ZNEAR_INT;
}

const char *type_name(znear_type type);
