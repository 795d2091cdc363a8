/* Long jobs that are not writes: create, drop, rename and alter. Each is checked and made ready first, so that nothing
 * can fail once it is logged. */
#include "catalog/alter.h"
#include "write/long/long_write.h"

static bool create_or_drop(long_write *self) {
    entry *made;
    if (!definition_prepare(self->catalog, self->job, self->entry, &made, &self->error)) return false;
    bool committing = begin_commit(self);
    bool logged = committing && log_definition(self);
    if (made != NULL)
        (logged ? catalog_publish : catalog_discard)(made);
    else if (logged)
        catalog_drop(self->entry);
    if (committing) end_commit(self);
    return logged;
}

/* ---- Renaming ---- */

static bool log_and_rename(long_write *self, const mutation *rename, entry *replaced) {
    if (!begin_commit(self)) return false;
    bool logged = log_definition(self);
    if (logged) catalog_rename(self->entry, rename->to, replaced);
    end_commit(self);
    return logged;
}

/* The scheduler has claimed both names, so neither entry can come or go meanwhile. */
static bool rename_entry(long_write *self, const mutation *rename) {
    if (!rename->replaces && !catalog_has_no(self->catalog, rename->to, &self->error)) return false;
    if (compare_names(rename->index, rename->to) == 0) return true;
    entry *replaced = self->replaced = catalog_hold(self->catalog, rename->to);
    if (replaced != NULL && !entry_lock_replaced(self->entry, replaced, deadline_watch(self)))
        return FAIL_TIMEOUT(&self->error);
    bool renamed = log_and_rename(self, rename, replaced);
    if (replaced != NULL) fair_lock_release(&replaced->write_lock);
    return renamed;
}

/* ---- Altering ---- */

static bool alter_entry(long_write *self, znear_alteration *alteration) {
    entry *entry = self->entry;
    znear_altered *altered;
    alteration->watch = deadline_watch(self);
    memory_set_priority(write_priority(entry));
    if (!entry_prepare_alter(entry, alteration, &altered, &self->error)) return false;
    bool may_grow = alteration->field_count > 0;
    bool fits = !may_grow || znear_altered_bytes(altered) <= entry->needed + catalog_room(self->catalog) ||
                refuse_growth(self->catalog, &self->error);
    bool committing = fits && begin_commit(self);
    bool logged = committing && log_definition(self);
    if (logged) entry_commit_alter(entry, alteration, altered);
    if (committing) end_commit(self);
    znear_altered_free(altered);
    return logged;
}

bool run_definition(long_write *self) {
    job *job = self->job;
    memory_set_priority(MEMORY_REQUEST);
    if (job->type != MUTATION_RENAME && job->type != MUTATION_ALTER) return create_or_drop(self);
    if (self->entry == NULL) return refuse_unknown_index(job->index, &self->error);
    arena arena = {.budget = SIZE_MAX};
    mutation mutation;
    bool done = mutation_decode(job->mutation, job->size, &arena, &mutation) || FAIL_MEMORY(&self->error);
    if (done)
        done = job->type == MUTATION_RENAME ? rename_entry(self, &mutation) : alter_entry(self, &mutation.alteration);
    arena_release(&arena);
    return done;
}
