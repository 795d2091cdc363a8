/* Applying mutations for the only writer of a catalog. */
#include "catalog/alter.h"
#include "catalog/lease.h"

static bool create(catalog *catalog, const mutation *mutation, error *error) {
    entry *made;
    if (!catalog_prepare(catalog, mutation, NULL, &made, error)) return false;
    catalog_publish(made);
    return true;
}

static bool train(entry *entry, znear_text training, error *error) {
    if (!check_status(znear_restore_training(entry->index, training), error)) return false;
    znear_info info;
    znear_describe(znear_live(entry->index), &info);
    if (training.size > 0 && compare_names(info.training, training) == 0) entry->trainings_logged = info.trainings;
    return true;
}

static bool write_rows(entry *entry, const mutation *mutation, int64_t now, write_step *step, znear_outcome *outcome,
                       error *error) {
    arena arena = {.budget = SIZE_MAX};
    engine_write write = {*mutation, .arena = &arena, .outcome.fates = outcome != NULL ? outcome->fates : NULL};
    bool done = check_status(write_run(&write, entry->index, step, now, (znear_watch){0}), error);
    if (done && outcome != NULL) *outcome = write.outcome;
    znear_free(write.row_errors);
    arena_release(&arena);
    return done;
}

static bool takes_long(entry *entry, const mutation *mutation) {
    if (mutation->type == MUTATION_FIELDS) return mutation->config.field_count > 0;
    return mutation->type == MUTATION_TRAINING ||
           znear_takes_long(entry->index, &(znear_batch){mutation->changes, mutation->change_count});
}

static bool change_index(entry *entry, const mutation *mutation, int64_t now, write_step *step, znear_outcome *outcome,
                         error *error) {
    if (!entry_check_type(entry, ENTRY_INDEX, error) ||
        !points_suit_index(&entry->info.config, mutation->dimension, mutation->geo, error))
        return false;
    bool is_long = entry->home->has_readers && takes_long(entry, mutation);
    if (is_long) fair_lock_lengthen(&entry->write_lock);
    write_begin(entry, is_long ? READERS_USE_READER_SNAPSHOT : READERS_BLOCK);
    bool done = mutation->type == MUTATION_TRAINING ? train(entry, mutation->training, error)
                : mutation->type == MUTATION_FIELDS
                    ? check_status(znear_widen(entry->index, &mutation->config, now), error)
                    : write_rows(entry, mutation, now, step, outcome, error);
    write_end(entry);
    return done;
}

static bool alter(entry *entry, const znear_alteration *alteration, error *error) {
    znear_altered *altered;
    if (!entry_prepare_alter(entry, alteration, &altered, error)) return false;
    entry_commit_alter(entry, alteration, altered);
    znear_altered_free(altered);
    return true;
}

static bool rename_entry(entry *renamed, const mutation *rename, error *error) {
    if (!rename->replaces && !catalog_has_no(renamed->home, rename->to, error)) return false;
    if (compare_names(rename->index, rename->to) == 0) return true;
    entry *replaced = catalog_hold(renamed->home, rename->to);
    if (replaced != NULL) entry_lock_replaced(renamed, replaced, (znear_watch){0});
    catalog_rename(renamed, rename->to, replaced);
    if (replaced != NULL) fair_lock_release(&replaced->write_lock);
    entry_release(replaced);
    return true;
}

bool catalog_apply(catalog *catalog, const mutation *mutation, int64_t now, write_step *step, znear_outcome *outcome,
                   error *error) {
    if (mutation->type == MUTATION_CREATE || mutation->type == MUTATION_POLYTOPE)
        return create(catalog, mutation, error);
    entry *target = catalog_hold(catalog, mutation->index);
    if (target == NULL) return refuse_unknown_index(mutation->index, error);
    bool done = true;
    fair_lock_take(&target->write_lock, mutation->type == MUTATION_WRITE ? HOLD_SHORT : HOLD_LONG);
    if (mutation->type == MUTATION_DROP)
        catalog_drop(target);
    else if (mutation->type == MUTATION_RENAME)
        done = rename_entry(target, mutation, error);
    else if (mutation->type == MUTATION_ALTER)
        done = alter(target, &mutation->alteration, error);
    else
        done = change_index(target, mutation, now, step, outcome, error);
    fair_lock_release(&target->write_lock);
    entry_release(target);
    return done;
}

bool catalog_rewind(catalog *catalog, int64_t from, int64_t to, error *error) {
    bool done = true;
    for (size_t i = 0; done && i < catalog->count; i++) {
        entry *entry = catalog->entries[i];
        if (entry->index == NULL) continue;
        fair_lock_take(&entry->write_lock, HOLD_LONG);
        write_begin(entry, READERS_WAIT);
        done = check_status(znear_rewind(entry->index, from, to), error);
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
