/* What a program needs to keep one logical index in several: checking a batch before it is split, agreeing on fields
 * and ids, and paging through merged answers. */
#include "index/admit.h"
#include "index/rebuild.h"
#include "index/renewal.h"
#include "index/token.h"

static znear_text name_in_batch(const znear_batch *batch, znear_text name) {
    for (const znear_change *change = batch->changes; change != batch->changes + batch->count; change++)
        for (size_t i = 0; i < change->column_count; i++)
            if (text_equal(change->columns[i].name, name)) return change->columns[i].name;
    return (znear_text){0};
}

znear_status znear_precheck(const znear_view *view, const znear_batch *batch, znear_field needed[ZNEAR_MAX_FIELDS],
                            size_t *count) {
    const schema *current = view_schema(view);
    schema wider;
    bool widens = false;
    *count = 0;
    TRY(admit_rows(view, batch));
    znear_status status = admit_schema(current, batch, &wider, &widens);
    if (status == ZNEAR_OK) status = admit_under(view, widens ? &wider : current, batch);
    for (int i = 0; status == ZNEAR_OK && widens && i < wider.field_count; i++)
        if (i >= current->field_count || wider.fields[i].type != current->fields[i].type)
            needed[(*count)++] = (znear_field){name_in_batch(batch, wider.fields[i].name), wider.fields[i].type};
    schema_destroy(&wider);
    return status;
}

static znear_status take_field(schema *wider, znear_field field, bool *changed) {
    int found = schema_find(wider, field.name);
    znear_type type = found == NO_COLUMN ? ZNEAR_NULL : schema_type(wider, found);
    if (found != NO_COLUMN && (type == field.type || (type == ZNEAR_DOUBLE && field.type == ZNEAR_INT)))
        return ZNEAR_OK;
    *changed = true;
    if (found == NO_COLUMN) return schema_add_field(wider, field);
    if (type != ZNEAR_INT || field.type != ZNEAR_DOUBLE)
        return FAIL(ZNEAR_EINVAL, "field '%.*s' is %s, and cannot take %s values", TEXT_ARGS(field.name),
                    type_name(type), type_name(field.type));
    wider->fields[found].type = ZNEAR_DOUBLE;
    return ZNEAR_OK;
}

znear_status znear_widen(znear_index *index, const znear_config *config, int64_t now) {
    znear_view *live = &index->live, rebuilt;
    schema wider;
    bool changed = false;
    pthread_mutex_lock(&index->lock);
    znear_status status = schema_copy(&wider, view_schema(live));
    for (size_t i = 0; status == ZNEAR_OK && i < config->field_count; i++)
        status = take_field(&wider, config->fields[i], &changed);
    if (status == ZNEAR_OK && changed)
        status = view_rebuild(live, &wider, live->store->ground.training, store_time(live->store, now), &rebuilt);
    if (status == ZNEAR_OK && changed) replace_store(index, &rebuilt);
    if (status == ZNEAR_OK) live->next_id = MAX(live->next_id, config->next_id);
    pthread_mutex_unlock(&index->lock);
    schema_destroy(&wider);
    return status;
}

size_t znear_page_token(const znear_view *view, const znear_query *query, const double *point, double distance,
                        znear_ids id, char token[ZNEAR_MAX_TOKEN_BYTES]) {
    znear_text id_bytes = id.texts != NULL ? *id.texts : (znear_text){(const char *)id.numbers, sizeof *id.numbers};
    return id_bytes.size <= ZNEAR_MAX_ID_BYTES ? token_spell(view, query, point, distance, id_bytes, token) : 0;
}
