#include "records/schema.h"

#include <stdio.h>

#include "records/cell.h"

const char *type_name(znear_type type) {
    static const char *const names[] = {"null", "int", "double", "text"};
    return names[type];
}

void schema_destroy(schema *schema) {
    for (int i = 0; i < schema->field_count; i++) free((char *)schema->fields[i].name.bytes);
    free(schema->fields);
}

static znear_status append_field(schema *schema, znear_field field) {
    znear_field *fields = realloc(schema->fields, (schema->field_count + 1) * sizeof *fields);
    if (fields == NULL) return FAIL_MEMORY();
    schema->fields = fields;
    char *name = calloc(field.name.size + 1, 1);
    if (name == NULL) return FAIL_MEMORY();
    field.name.bytes = memcpy(name, field.name.bytes, field.name.size);
    fields[schema->field_count++] = field;
    schema->column_count++;
    return ZNEAR_OK;
}

znear_status schema_copy(schema *copy, const schema *original) {
    *copy = (schema){.dimension = original->dimension,
                     .width = original->width,
                     .single = original->single,
                     .text_ids = original->text_ids};
    if (original->expiring) schema_add_expiry(copy);
    for (int i = 0; i < original->field_count; i++) TRY(append_field(copy, original->fields[i]));
    return ZNEAR_OK;
}

znear_status field_name_check(znear_text name) {
    if (name.size == 0 || name.size > ZNEAR_MAX_NAME_BYTES)
        return FAIL(ZNEAR_EINVAL, "a field's name must have 1 to %d bytes, not %zu", ZNEAR_MAX_NAME_BYTES, name.size);
    bool printable = text_is_utf8(name);
    for (size_t i = 0; i < name.size; i++) printable &= (uint8_t)name.bytes[i] >= ' ' && name.bytes[i] != 0x7f;
    if (!printable) return FAIL(ZNEAR_EINVAL, "a field's name must be UTF-8 without control characters");
    if (text_equal(name, znear_text_of("id"))) return FAIL(ZNEAR_EINVAL, "'id' names a point's id, not a field");
    return ZNEAR_OK;
}

znear_status schema_add_field(schema *schema, znear_field field) {
    TRY(field_name_check(field.name));
    if (field.type < ZNEAR_INT || field.type > ZNEAR_TEXT)
        return FAIL(ZNEAR_EINVAL, "field '%.*s' must be int, double or text", TEXT_ARGS(field.name));
    if (schema_find(schema, field.name) != NO_COLUMN)
        return FAIL(ZNEAR_EINVAL, "field '%.*s' is declared twice", TEXT_ARGS(field.name));
    if (schema->field_count == ZNEAR_MAX_FIELDS)
        return FAIL(ZNEAR_ELIMIT, "an index has at most %d fields", ZNEAR_MAX_FIELDS);
    int indexed = field.indexed;
    for (int i = 0; i < schema->field_count; i++) indexed += schema->fields[i].indexed;
    if (indexed > ZNEAR_MAX_INDEXED_FIELDS)
        return FAIL(ZNEAR_ELIMIT, "an index has at most %d indexed fields", ZNEAR_MAX_INDEXED_FIELDS);
    return append_field(schema, field);
}

void schema_add_expiry(schema *schema) {
    schema->column_count += !schema->expiring;
    schema->expiring = true;
}

int schema_find(const schema *schema, znear_text name) {
    for (int i = 0; i < schema->field_count; i++)
        if (text_equal(schema->fields[i].name, name)) return i;
    return NO_COLUMN;
}

znear_status schema_require(const schema *schema, znear_text name, int *column) {
    *column = schema_find(schema, name);
    if (*column != NO_COLUMN) return ZNEAR_OK;

    enum { LIST_BYTES = 160 };

    char list[LIST_BYTES + ZNEAR_MAX_NAME_BYTES + 8] = "none";
    int size = 0, listed = 0;
    for (; listed < schema->field_count && size < LIST_BYTES; listed++)
        size += sprintf(list + size, "%s%s", listed > 0 ? ", " : "", schema->fields[listed].name.bytes);
    return FAIL(ZNEAR_EINVAL, "there is no field '%.*s' (the index has %s%s)", TEXT_ARGS(name), list,
                listed < schema->field_count ? ", ..." : "");
}
