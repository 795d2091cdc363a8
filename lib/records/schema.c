#include "records/schema.h"

#include <stdio.h>

#include "records/cell.h"

const char *type_name(znear_type type) {
    static const char *const names[] = {"null", "int", "double", "text"};
    return names[type];
}

static int find_among(const znear_field *fields, int count, znear_text name) {
    if (name.size == 0) return NO_COLUMN;
    for (int i = 0; i < count; i++)
        if (text_equal(fields[i].name, name)) return i;
    return NO_COLUMN;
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

/* ---- Drafts ---- */

void field_draft_init(field_draft *draft, const field_list *from) {
    draft->changed = false;
    draft->expiring = from != NULL && from->expiring;
    draft->count = from != NULL ? from->count : 0;
    for (int i = 0; i < draft->count; i++) draft->fields[i] = from->fields[i];
}

int field_draft_find(const field_draft *draft, znear_text name) {
    return find_among(draft->fields, draft->count, name);
}

znear_status field_draft_check_indexed(const field_draft *draft, int more) {
    int indexed = more;
    for (int i = 0; i < draft->count; i++) indexed += draft->fields[i].indexed;
    if (indexed <= ZNEAR_MAX_INDEXED_FIELDS) return ZNEAR_OK;
    return FAIL(ZNEAR_ELIMIT, "an index has at most %d indexed fields", ZNEAR_MAX_INDEXED_FIELDS);
}

znear_status field_draft_add(field_draft *draft, znear_field field) {
    TRY(field_name_check(field.name));
    if (field.type < ZNEAR_INT || field.type > ZNEAR_TEXT)
        return FAIL(ZNEAR_EINVAL, "field '%.*s' must be int, double or text", TEXT_ARGS(field.name));
    if (field_draft_find(draft, field.name) != NO_COLUMN)
        return FAIL(ZNEAR_EINVAL, "field '%.*s' is declared twice", TEXT_ARGS(field.name));
    if (draft->count == ZNEAR_MAX_FIELDS && draft->fields[0].name.size == 0)
        return FAIL(ZNEAR_ELIMIT, "a zone set has at most %d fields", ZNEAR_MAX_FIELDS - 1);
    if (draft->count == ZNEAR_MAX_FIELDS) return FAIL(ZNEAR_ELIMIT, "an index has at most %d fields", ZNEAR_MAX_FIELDS);
    TRY(field_draft_check_indexed(draft, field.indexed));
    draft->fields[draft->count++] = field;
    draft->changed = true;
    return ZNEAR_OK;
}

znear_status field_draft_widen(field_draft *draft, znear_field field) {
    int found = field_draft_find(draft, field.name);
    bool is_known_type = (unsigned)field.type <= ZNEAR_TEXT;
    if (found == NO_COLUMN || !is_known_type) return field_draft_add(draft, field); /* That refuses an unknown type. */
    znear_type *type = &draft->fields[found].type;
    if (type_takes(*type, field.type)) return ZNEAR_OK;
    if (!type_takes(field.type, *type))
        return FAIL(ZNEAR_EINVAL, "field '%.*s' is %s, and cannot take %s values", TEXT_ARGS(field.name),
                    type_name(*type), type_name(field.type));
    *type = field.type;
    draft->changed = true;
    return ZNEAR_OK;
}

bool field_draft_equals(const field_draft *a, const field_draft *b) {
    if (a->count != b->count || a->expiring != b->expiring) return false;
    for (int i = 0; i < a->count; i++)
        if (a->fields[i].type != b->fields[i].type || !text_equal(a->fields[i].name, b->fields[i].name)) return false;
    return true;
}

/* ---- Lists ---- */

znear_status field_list_new(const field_draft *draft, field_list **out) {
    size_t size = sizeof(field_list);
    for (int i = 0; i < draft->count; i++) size += sizeof(znear_field) + draft->fields[i].name.size + 1;
    field_list *list = *out = znear_calloc(1, size);
    if (list == NULL) return FAIL_MEMORY();
    atomic_init(&list->holders, 1);
    list->expiring = draft->expiring;
    list->count = draft->count;
    char *names = (char *)(list->fields + list->count);
    for (int i = 0; i < list->count; i++) {
        znear_field *field = &list->fields[i];
        *field = draft->fields[i];
        field->name.bytes = memcpy(names, field->name.bytes, field->name.size);
        names += field->name.size + 1;
    }
    return ZNEAR_OK;
}

field_list *field_list_retain(field_list *list) {
    list->holders++;
    return list;
}

void field_list_release(field_list *list) {
    if (list != NULL && atomic_fetch_sub(&list->holders, 1) == 1) znear_free(list);
}

int field_find(const field_list *list, znear_text name) {
    return find_among(list->fields, list->count, name);
}

znear_status field_require(const field_list *list, znear_text name, int *column) {
    *column = field_find(list, name);
    if (*column != NO_COLUMN) return ZNEAR_OK;

    enum { NAMES_BYTES = 160 };

    char names[NAMES_BYTES + ZNEAR_MAX_NAME_BYTES + 8] = "none";
    int size = 0, listed = field_list_hidden(list);
    for (; listed < list->count && size < NAMES_BYTES; listed++)
        size += sprintf(names + size, "%s%s", size > 0 ? ", " : "", list->fields[listed].name.bytes);
    return FAIL(ZNEAR_EINVAL, "there is no field '%.*s' (the index has %s%s)", TEXT_ARGS(name), names,
                listed < list->count ? ", ..." : "");
}
