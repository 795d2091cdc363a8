/* Applying records for the only writer of a catalog. */
#include "catalog/access.h"

static bool create(catalog *catalog, const record *record, problem *problem) {
    entry *made;
    if (!catalog_prepare(catalog, record, NULL, &made, problem)) return false;
    catalog_publish(made);
    return true;
}

static bool train(entry *entry, znear_text training, problem *problem) {
    if (!engine_did(znear_restore_training(entry->index, training), problem)) return false;
    znear_info info;
    znear_describe(znear_live(entry->index), &info);
    if (training.size > 0 && compare_names(info.training, training) == 0) entry->trainings_logged = info.trainings;
    return true;
}

static bool write_rows(entry *entry, const record *record, int64_t now, write_step *step, znear_outcome *outcome,
                       problem *problem) {
    arena arena = {.budget = SIZE_MAX};
    engine_write write = {*record, .arena = &arena, .outcome.fates = outcome != NULL ? outcome->fates : NULL};
    bool done = engine_did(write_run(&write, entry->index, step, now, (znear_watch){0}), problem);
    if (done && outcome != NULL) *outcome = write.outcome;
    znear_free(write.row_problems);
    arena_release(&arena);
    return done;
}

static bool takes_long(entry *entry, const record *record) {
    if (record->type == RECORD_FIELDS) return record->config.field_count > 0;
    return record->type == RECORD_TRAINING ||
           znear_takes_long(entry->index, &(znear_batch){record->changes, record->change_count});
}

static bool change_index(entry *entry, const record *record, int64_t now, write_step *step, znear_outcome *outcome,
                         problem *problem) {
    if (!entry_check_type(entry, ENTRY_INDEX, problem) ||
        !points_suit_index(&entry->info.config, record->dimension, record->geo, problem))
        return false;
    write_begin(entry, entry->home->has_readers && takes_long(entry, record) ? READERS_USE_STAND_IN : READERS_BLOCK);
    bool done = record->type == RECORD_TRAINING ? train(entry, record->training, problem)
                : record->type == RECORD_FIELDS ? engine_did(znear_widen(entry->index, &record->config, now), problem)
                                                : write_rows(entry, record, now, step, outcome, problem);
    write_end(entry);
    return done;
}

bool catalog_apply(catalog *catalog, const record *record, int64_t now, write_step *step, znear_outcome *outcome,
                   problem *problem) {
    if (record->type == RECORD_CREATE || record->type == RECORD_POLYTOPE) return create(catalog, record, problem);
    entry *target = catalog_hold(catalog, record->index);
    if (target == NULL) return refuse_unknown_index(record->index, problem);
    bool done = true;
    fair_lock_take(&target->write_lock, HOLD_LONG);
    if (record->type == RECORD_DROP)
        catalog_drop(target);
    else
        done = change_index(target, record, now, step, outcome, problem);
    fair_lock_release(&target->write_lock);
    entry_release(target);
    return done;
}

bool catalog_rewind(catalog *catalog, int64_t from, int64_t to, problem *problem) {
    bool done = true;
    for (size_t i = 0; done && i < catalog->count; i++) {
        entry *entry = catalog->entries[i];
        if (entry->index == NULL) continue;
        fair_lock_take(&entry->write_lock, HOLD_LONG);
        write_begin(entry, READERS_WAIT);
        done = engine_did(znear_rewind(entry->index, from, to), problem);
        write_end(entry);
        fair_lock_release(&entry->write_lock);
    }
    return done;
}

void catalog_shrink(catalog *catalog, int64_t now) {
    for (size_t i = 0; i < catalog->count; i++) {
        entry *entry = catalog->entries[i];
        if (entry->index == NULL) continue;
        write_begin(entry, READERS_BLOCK);
        (void)znear_shrink(entry->index, now);
        write_end(entry);
    }
}
