/* What an alteration makes of a list of fields. */
#pragma once

#include "records/schema.h"

typedef struct altered_fields {
    field_draft draft;                 /* borrows names from the old list and from the alteration */
    int16_t columns[ZNEAR_MAX_FIELDS]; /* the new column of each old one; NO_COLUMN if it is dropped */
    bool loses_name[ZNEAR_MAX_FIELDS]; /* of each old column: it is dropped or renamed */
    bool changes_storage;              /* a field is dropped, or the indexed ones are others than before */
} altered_fields;

/* The fields that remain keep their order, and new ones follow them. */
znear_status fields_alter(const field_list *old, const znear_alteration *alteration, altered_fields *out);

/* As znear_reorder_prepare() says. */
znear_status fields_reorder(const field_list *old, const znear_config *config, altered_fields *out);
