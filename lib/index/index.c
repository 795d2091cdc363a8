/* Making and freeing an index. */
#include "index/renewal.h"

static znear_status first_store(const znear_config *given, store **out) {
    znear_config complete = *given, *config = &complete;
    store model = {.clock = config->clock, .clock_context = config->clock_context};
    TRY(kind_choose(config, &model.ground.kind));
    bool single = model.ground.kind->single;
    TRY(space_init(&model.ground.space, config, single));
    TRY(kernels_select(&model.ground.space.kernels));
    model.ground.tuning = config->tuning;
    schema schema = {.dimension = config->dimension,
                     .width = single ? (config->dimension + 1) / 2 : config->dimension,
                     .single = single,
                     .text_ids = config->text_ids};
    znear_status status = ZNEAR_OK;
    for (size_t i = 0; i < config->field_count && status == ZNEAR_OK; i++)
        status = schema_add_field(&schema, config->fields[i]);
    if (status == ZNEAR_OK) status = store_new(&model, &schema, NULL, out);
    schema_destroy(&schema);
    return status;
}

znear_status znear_index_new(const znear_config *config, znear_index **out) {
    hash_start();
    *out = NULL;
    store *store;
    TRY(first_store(config, &store));
    znear_index *index = malloc(sizeof *index);
    if (index == NULL) {
        store_release(store);
        return FAIL_MEMORY();
    }
    *index = (znear_index){.lock = PTHREAD_MUTEX_INITIALIZER,
                           .rebuilds_in_tidy = config->rebuilds_in_tidy,
                           .room = config->room,
                           .room_context = config->room_context};
    index->live = (znear_view){.store = store, .next_id = config->next_id, .index = index};
    view_refresh(&index->live);
    *out = index;
    return ZNEAR_OK;
}

void znear_index_free(znear_index *index) {
    if (index == NULL) return;
    renewal_cancel(index);
    store_abandon(index->live.store);
    pthread_mutex_destroy(&index->lock);
    free(index);
}

const znear_view *znear_live(znear_index *index) {
    return &index->live;
}

znear_status znear_check(znear_index *index) {
    pthread_mutex_lock(&index->lock);
    const store *store = index->live.store;
    znear_status status = store->writer->check(store->structure);
    pthread_mutex_unlock(&index->lock);
    return status;
}
