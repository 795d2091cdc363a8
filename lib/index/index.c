/* Making and freeing an index. */
#include "index/store.h"

static znear_status find_kind(const char *name, const kind **out) {
    static const kind *const kinds[] = {&morton_kind};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        *out = kinds[i];
        if (name == NULL || strcmp(name, kinds[i]->name) == 0) return ZNEAR_OK;
    }
    return FAIL(ZNEAR_EINVAL, "there is no index kind '%.32s'; the kinds are: morton", name);
}

static znear_status first_store(const znear_config *config, store **out) {
    store model = {.clock = config->clock, .clock_context = config->clock_context};
    TRY(find_kind(config->kind, &model.kind));
    TRY(space_init(&model.ground.space, config));
    schema schema = {.width = model.ground.space.width, .text_ids = config->text_ids};
    znear_status status = ZNEAR_OK;
    for (size_t i = 0; i < config->field_count && status == ZNEAR_OK; i++)
        status = schema_add_field(&schema, config->fields[i]);
    if (status == ZNEAR_OK) status = store_new(&model, &schema, out);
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
    pthread_mutex_init(&index->lock, NULL);
    index->live = (znear_view){.store = store, .next_id = config->next_id, .index = index};
    view_refresh(&index->live);
    *out = index;
    return ZNEAR_OK;
}

void znear_index_free(znear_index *index) {
    if (index == NULL) return;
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
    znear_status status = store->kind->check(store->structure);
    pthread_mutex_unlock(&index->lock);
    return status;
}
