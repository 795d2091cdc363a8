/* What a program needs to keep one logical index in several: checking a batch before it is split, agreeing on fields
 * and ids, and paging through merged answers. */
#include "index/read/token.h"
#include "index/write/validate.h"

static znear_text name_in_batch(const znear_batch *batch, znear_text name) {
    for (const znear_change *change = batch->changes; change != batch->changes + batch->count; change++)
        for (size_t i = 0; i < change->column_count; i++)
            if (text_equal(change->columns[i].name, name)) return change->columns[i].name;
    return (znear_text){0};
}

znear_status znear_precheck(const znear_view *view, const znear_batch *batch, znear_field needed[ZNEAR_MAX_FIELDS],
                            size_t *count) {
    field_draft draft;
    field_list *fields;
    *count = 0;
    TRY(validate_rows(view, batch));
    TRY(validate_expiry_units(view, batch));
    TRY(validate_fields(view->fields, batch, NULL, &draft));
    if (!draft.changed) return validate_against_fields(view, view->fields, batch);
    TRY(field_list_new(&draft, &fields));
    znear_status status = validate_against_fields(view, fields, batch);
    field_list_release(fields);
    for (int i = 0; status == ZNEAR_OK && i < draft.count; i++)
        if (i >= view->fields->count || draft.fields[i].type != field_type(view->fields, i))
            needed[(*count)++] = (znear_field){name_in_batch(batch, draft.fields[i].name), draft.fields[i].type};
    return status;
}

static znear_status widen_locked(znear_view *live, const znear_config *config, int64_t now) {
    field_draft draft;
    field_draft_init(&draft, live->fields);
    for (size_t i = 0; i < config->field_count; i++) TRY(field_draft_widen(&draft, config->fields[i]));
    if (draft.changed) {
        field_list *fields;
        TRY(widen_fields(live, &draft, store_time(live->store, now), &fields));
        field_list_release(view_swap_fields(live, fields));
    }
    live->next_id = MAX(live->next_id, config->next_id);
    return ZNEAR_OK;
}

znear_status znear_widen(znear_index *index, const znear_config *config, int64_t now) {
    pthread_rwlock_wrlock(&index->lock);
    znear_status status = widen_locked(&index->live, config, now);
    pthread_rwlock_unlock(&index->lock);
    return status;
}

size_t znear_page_token(const znear_view *view, const znear_query *query, const double *point, double distance,
                        znear_ids id, char token[ZNEAR_MAX_TOKEN_BYTES]) {
    znear_text id_bytes = id.texts != NULL ? *id.texts : (znear_text){(const char *)id.numbers, sizeof *id.numbers};
    return id_bytes.size <= ZNEAR_MAX_ID_BYTES ? token_format(view, query, point, distance, id_bytes, token) : 0;
}
