/* Making and freeing an index. */
#include "index/audit/auditor.h"
#include "index/upkeep/background_rebuild.h"
#include "index/watch/hooks.h"
#include "index/zones/zones.h"

static znear_status first_fields(const znear_config *config, field_list **out) {
    field_draft draft;
    field_draft_init(&draft, NULL);
    if (config->zones) draft.fields[draft.count++] = (znear_field){znear_text_of(""), ZNEAR_INT}; /* ZONE_COLUMN */
    for (size_t i = 0; i < config->field_count; i++) TRY(field_draft_add(&draft, config->fields[i]));
    return field_list_new(&draft, out);
}

static znear_status first_view(const znear_config *given, znear_view *view) {
    znear_config complete = *given, *config = &complete;
    store model = {.clock = config->clock, .clock_context = config->clock_context};
    TRY(kind_choose(config, &model.context.kind));
    if (config->zones) TRY(zones_check_config(config, model.context.kind));
    TRY(space_init(&model.context.space, config, model.context.kind->is_vectors));
    bool single = model.context.space.single;
    TRY(kernels_select(&model.context.space.kernels));
    model.context.tuning = config->tuning;
    model.context.precision = config->precision;
    model.context.threads = config->threads;
    model.context.schema = (schema){.dimension = config->dimension,
                                    .width = point_width(config->dimension, single),
                                    .single = single,
                                    .text_ids = config->text_ids};
    field_list *fields;
    TRY(first_fields(config, &fields));
    *view = (znear_view){.next_id = config->next_id};
    znear_status status =
        model.context.kind->is_vectors ? auditor_new(config->rebuilds_in_tidy, &model.auditor) : ZNEAR_OK;
    if (status == ZNEAR_OK) status = store_new(&model, fields, NULL, false, &view->store);
    auditor_release(model.auditor);
    if (status != ZNEAR_OK) {
        field_list_release(fields);
        return status;
    }
    view_swap_fields(view, fields);
    view_refresh(view);
    if (config->zones) status = store_add_zone_grid(view->store);
    if (status != ZNEAR_OK) view_release(view);
    return status;
}

znear_status znear_index_new(const znear_config *config, znear_index **out) {
    hash_start();
    *out = NULL;
    znear_view live;
    TRY(first_view(config, &live));
    znear_index *index = znear_malloc(sizeof *index);
    if (index == NULL) {
        view_release(&live);
        return FAIL_MEMORY();
    }
    *index = (znear_index){.lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
                           .arena_lock = PTHREAD_MUTEX_INITIALIZER,
                           .live = live,
                           .rebuilds_in_tidy = config->rebuilds_in_tidy,
                           .room = config->room,
                           .room_context = config->room_context};
    index->live.index = index;
    *out = index;
    return ZNEAR_OK;
}

void znear_index_free(znear_index *index) {
    if (index == NULL) return;
    watches_free(index);
    auditor_close(index->live.store->auditor);
    rebuild_cancel(index);
    znear_forget(index);
    view_release(&index->live);
    pthread_rwlock_destroy(&index->lock);
    pthread_mutex_destroy(&index->arena_lock);
    znear_free(index);
}

const znear_view *znear_live(znear_index *index) {
    return &index->live;
}

znear_status znear_check(znear_index *index) {
    pthread_rwlock_wrlock(&index->lock);
    const store *store = index->live.store;
    znear_status status = store->writer->check(store->impl);
    if (status == ZNEAR_OK && view_is_zone_set(&index->live)) status = zones_check(&index->live);
    pthread_rwlock_unlock(&index->lock);
    return status;
}
