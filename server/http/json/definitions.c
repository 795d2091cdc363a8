/* The translators of requests that list, describe, create, drop, rename and alter. */
#include "http/json/parts.h"

void translate_server(translation *self) {
    Znear__Hello *hello = self->request.hello = NEW_MESSAGE(self, hello);
    hello->protocol = PROTOCOL_VERSION;
    hello->token = reader_copy(&self->reader, self->token);
}

void translate_list(translation *self) {
    self->request.list = NEW_MESSAGE(self, empty);
}

void translate_info(translation *self) {
    self->request.info = NEW_MESSAGE(self, empty);
    self->form.layout = AS_ONE;
}

void translate_drop(translation *self) {
    self->request.drop = NEW_MESSAGE(self, empty);
}

static Znear__Field *read_field(translation *self, json_t *object) {
    reader *reader = &self->reader;
    Znear__Field *field = NEW_MESSAGE(self, field);
    field->name = as_text(take(reader, object, "name"));
    field->type = as_enum(take(reader, object, "type"), &znear__type__descriptor);
    field->indexed = as_bool(take(reader, object, "indexed"));
    refuse_leftovers(reader, object);
    return field;
}

static Znear__Field **read_fields(translation *self, size_t *count) {
    argument given_fields = as_list(given(self, "fields"));
    *count = size_of(given_fields);
    Znear__Field **fields = NEW_ARRAY(&self->reader, Znear__Field *, *count);
    for (size_t i = 0; i < *count; i++) fields[i] = read_field(self, as_object(item_of(given_fields, i)));
    return fields;
}

void translate_rename(translation *self) {
    Znear__Rename *rename = self->request.rename = NEW_MESSAGE(self, rename);
    rename->to = as_text(given(self, "to"));
    rename->replace = as_bool(given(self, "replace"));
}

static Znear__FieldRename *read_field_rename(translation *self, json_t *object) {
    Znear__FieldRename *rename = NEW_MESSAGE(self, field_rename);
    rename->name = as_text(take(&self->reader, object, "name"));
    rename->to = as_text(take(&self->reader, object, "to"));
    refuse_leftovers(&self->reader, object);
    return rename;
}

void translate_alter(translation *self) {
    Znear__Alter *alter = self->request.alter = NEW_MESSAGE(self, alter);
    alter->fields = read_fields(self, &alter->n_fields);
    argument drops = as_list(given(self, "drop_fields"));
    alter->n_drop_fields = size_of(drops);
    alter->drop_fields = NEW_ARRAY(&self->reader, ProtobufCBinaryData, alter->n_drop_fields);
    for (size_t i = 0; i < alter->n_drop_fields; i++) alter->drop_fields[i] = as_text(item_of(drops, i));
    argument renames = as_list(given(self, "rename_fields"));
    alter->n_rename_fields = size_of(renames);
    alter->rename_fields = NEW_ARRAY(&self->reader, Znear__FieldRename *, alter->n_rename_fields);
    for (size_t i = 0; i < alter->n_rename_fields; i++)
        alter->rename_fields[i] = read_field_rename(self, as_object(item_of(renames, i)));
}

static Znear__Tuning *read_tuning(translation *self, json_t *object) {
    reader *reader = &self->reader;
    Znear__Tuning *tuning = NEW_MESSAGE(self, tuning);
    tuning->eps = as_double(take(reader, object, "eps"));
    tuning->facets = as_small_count(take(reader, object, "facets"));
    tuning->trees = as_small_count(take(reader, object, "trees"));
    tuning->variant = as_enum(take(reader, object, "variant"), &znear__tuning__variant__descriptor);
    tuning->recall = as_double(take(reader, object, "recall"));
    refuse_leftovers(reader, object);
    return tuning;
}

void translate_create(translation *self) {
    Znear__Config *config = self->request.create = NEW_MESSAGE(self, config);
    config->dimension = as_small_count(given(self, "dimension"));
    config->metric = as_enum(given(self, "metric"), &znear__config__metric__descriptor);
    config->p = as_double(given(self, "p"));
    config->kind = as_text(given(self, "kind"));
    config->text_ids = as_choice(given(self, "ids"), (const char *[]){"int", "text", NULL}) == 1;
    config->zones = as_bool(given(self, "zones"));
    config->precision = as_enum(given(self, "precision"), &znear__config__precision__descriptor);
    config->tuning = read_tuning(self, as_object(given(self, "tuning")));
    config->fields = read_fields(self, &config->n_fields);
}

void translate_create_polytope(translation *self) {
    Znear__Polytope *polytope = self->request.create_polytope = NEW_MESSAGE(self, polytope);
    size_t width;
    argument rows = as_list(given(self, "halfspaces"));
    polytope->halfspaces = read_table(rows, &width);
    if (width == 0) REJECT(&self->reader, INVALID, "`halfspaces` is missing or empty");
    polytope->n_halfspaces = size_of(rows) * width;
    polytope->dimension = (uint32_t)(width - 1);
    polytope->eps = as_double(given(self, "eps"));
    polytope->facets = as_small_count(given(self, "facets"));
}
