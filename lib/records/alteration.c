#include "records/alteration.h"

#include "records/cell.h"

/* Marks a field as losing its name, which it can do only once. */
static znear_status take_name(const field_list *old, znear_text name, altered_fields *self, int *column) {
    TRY(field_name_check(name));
    TRY(field_require(old, name, column));
    if (self->loses_name[*column])
        return FAIL(ZNEAR_EINVAL, "field '%.*s' is dropped or renamed twice", TEXT_ARGS(name));
    self->loses_name[*column] = true;
    return ZNEAR_OK;
}

static znear_status drop_fields(const field_list *old, const znear_alteration *alteration, altered_fields *self) {
    for (size_t i = 0; i < alteration->drop_count; i++) {
        int column;
        TRY(take_name(old, alteration->drops[i], self, &column));
    }
    field_draft *draft = &self->draft;
    draft->count = 0;
    for (int column = 0; column < old->count; column++) {
        self->columns[column] = (int16_t)(self->loses_name[column] ? NO_COLUMN : draft->count);
        if (!self->loses_name[column]) draft->fields[draft->count++] = old->fields[column];
    }
    return ZNEAR_OK;
}

/* Clashes are sought only once all are renamed, so that two fields can exchange their names. */
static znear_status rename_fields(const field_list *old, const znear_alteration *alteration, altered_fields *self) {
    field_draft *draft = &self->draft;
    for (size_t i = 0; i < alteration->rename_count; i++) {
        int column;
        TRY(take_name(old, alteration->renames[i].name, self, &column));
        TRY(field_name_check(alteration->renames[i].to));
        draft->fields[self->columns[column]].name = alteration->renames[i].to;
    }
    for (int column = field_list_hidden(old); column < draft->count; column++)
        if (field_draft_find(draft, draft->fields[column].name) != column)
            return FAIL(ZNEAR_EINVAL, "there already is a field '%.*s'", TEXT_ARGS(draft->fields[column].name));
    return ZNEAR_OK;
}

static znear_status declare_field(field_draft *draft, znear_field field) {
    int column = field_draft_find(draft, field.name);
    if (column == NO_COLUMN) {
        TRY(field_draft_add(draft, (znear_field){field.name, field.type}));
        column = draft->count - 1;
    }
    if (draft->fields[column].type != field.type)
        return FAIL(ZNEAR_EINVAL, "field '%.*s' is %s; to give it another type, drop it as well, which empties it",
                    TEXT_ARGS(field.name), type_name(draft->fields[column].type));
    draft->fields[column].indexed = field.indexed;
    return ZNEAR_OK;
}

static znear_status declare_fields(const znear_alteration *alteration, field_draft *draft) {
    for (size_t i = 0; i < alteration->field_count; i++) {
        TRY(declare_field(draft, alteration->fields[i]));
        for (size_t earlier = 0; earlier < i; earlier++)
            if (text_equal(alteration->fields[earlier].name, alteration->fields[i].name))
                return FAIL(ZNEAR_EINVAL, "field '%.*s' is declared twice", TEXT_ARGS(alteration->fields[i].name));
    }
    return field_draft_check_indexed(draft, 0);
}

znear_status fields_alter(const field_list *old, const znear_alteration *alteration, altered_fields *out) {
    field_draft_init(&out->draft, old);
    memset(out->loses_name, 0, sizeof out->loses_name);
    TRY(drop_fields(old, alteration, out));
    TRY(rename_fields(old, alteration, out));
    TRY(declare_fields(alteration, &out->draft));
    out->changes_storage = alteration->drop_count > 0;
    for (int column = 0; column < out->draft.count; column++)
        out->changes_storage |=
            out->draft.fields[column].indexed != (column < old->count && old->fields[column].indexed);
    return ZNEAR_OK;
}

znear_status fields_reorder(const field_list *old, const znear_config *config, altered_fields *out) {
    *out = (altered_fields){.changes_storage = true};
    field_draft *draft = &out->draft;
    field_draft_init(draft, old);
    draft->count = field_list_hidden(old);
    for (size_t i = 0; i < config->field_count; i++) {
        int column = field_find(old, config->fields[i].name);
        TRY(field_draft_add(draft, column != NO_COLUMN ? old->fields[column] : config->fields[i]));
    }
    for (int column = field_list_hidden(old); column < old->count; column++) {
        out->columns[column] = (int16_t)field_draft_find(draft, old->fields[column].name);
        if (out->columns[column] == NO_COLUMN)
            return FAIL(ZNEAR_EINVAL, "the new order lacks field '%.*s'", TEXT_ARGS(old->fields[column].name));
    }
    return ZNEAR_OK;
}
