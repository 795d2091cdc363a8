#include "cluster/log/restore_stage.h"

static bool is_in_stage(const entry *entry, bytes stage) {
    return stage.size <= STAGE_PREFIX_BYTES && name_is_staged(name_text(&entry->name)) &&
           memcmp(entry->name.bytes, stage.data, stage.size) == 0;
}

bool restore_stage_publish(shard_state *shard_state, bytes stage, uint64_t count, error *error) {
    catalog *catalog = shard_state->catalog;
    if (catalog_count(catalog) > 0) return FAIL(error, EXISTS, "the cluster already holds data");
    size_t found = 0;
    for (size_t i = 0; i < catalog->count; i++) found += is_in_stage(catalog->entries[i], stage);
    if (found != count) return FAIL(error, NOT_FOUND, "some of the restored indexes were dropped meanwhile");

    pthread_mutex_lock(&shard_state->schema_lock);
    pthread_mutex_lock(&catalog->cut_queue); /* So that no list or backup has only some of them. */
    /* A renamed entry moves before the staged ones, so those after it keep their places. A rename needs no memory. */
    for (size_t i = 0; i < catalog->count; i++) {
        if (!is_in_stage(catalog->entries[i], stage)) continue;
        name_buffer name = catalog->entries[i]->name;
        mutation rename = {MUTATION_RENAME, name_text(&name), .to = name_as_given(name_text(&name))};
        catalog_apply(catalog, &rename, shard_state->progress.time, znear_write, NULL, error);
    }
    pthread_mutex_unlock(&catalog->cut_queue);
    shard_state->progress.version++;
    pthread_mutex_unlock(&shard_state->schema_lock);
    return true;
}

void restore_stage_discard(shard_state *shard_state, bytes stage) {
    catalog *catalog = shard_state->catalog;
    pthread_mutex_lock(&shard_state->schema_lock);
    for (size_t i = catalog->count; i-- > 0;) {
        if (!is_in_stage(catalog->entries[i], stage)) continue;
        name_buffer name = catalog->entries[i]->name;
        catalog_apply(catalog, &(mutation){MUTATION_DROP, name_text(&name)}, shard_state->progress.time, znear_write,
                      NULL, &(error){0});
    }
    shard_state->progress.version++;
    pthread_mutex_unlock(&shard_state->schema_lock);
}
