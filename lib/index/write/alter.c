/* Altering the fields of an index.
 *
 * Stored values name their column by number, so a field is added or renamed just by giving the index another list of
 * fields. For any other change the points are copied into a new store, which then takes the place of the old one.
 * Either is made ready on the side, so a failure has nothing to take back, and snapshots keep what they had. */
#include "index/upkeep/background_rebuild.h"
#include "index/upkeep/copy_store.h"
#include "index/watch/hooks.h"
#include "records/alteration.h"

/* It holds what is new until the commit, and then what that replaced. */
struct znear_altered {
    altered_fields plan;
    field_list *fields;
    znear_view copy; /* its store is NULL if the points stay where they are */
};

void znear_altered_free(znear_altered *self) {
    if (self == NULL) return;
    if (self->copy.store != NULL) view_release(&self->copy);
    field_list_release(self->fields);
    znear_free(self);
}

/* Carries out self->plan. */
static znear_status make_ready(znear_index *index, const znear_view *from, znear_watch watch, znear_altered *self) {
    TRY(field_list_new(&self->plan.draft, &self->fields));
    if (!self->plan.changes_storage) return ZNEAR_OK;
    size_t room = index->room != NULL ? from->bytes + index->room(index->room_context) : SIZE_MAX;
    znear_view copy;
    TRY(view_copy_altered(from, self->fields, self->plan.columns, room, watch, &copy));
    self->copy = copy;
    return ZNEAR_OK;
}

/* Releases the snapshot. If there is an `order`, it takes the place of the alteration's changes. */
static znear_status prepare(znear_index *index, znear_view *snapshot, const znear_alteration *alteration,
                            const znear_config *order, znear_altered **out) {
    znear_altered *self = znear_calloc(1, sizeof *self);
    znear_status status = self == NULL    ? FAIL_MEMORY()
                          : order != NULL ? fields_reorder(snapshot->fields, order, &self->plan)
                                          : fields_alter(snapshot->fields, alteration, &self->plan);
    if (status == ZNEAR_OK) status = make_ready(index, snapshot, alteration->watch, self);
    znear_snapshot_release(snapshot);
    if (status == ZNEAR_OK)
        *out = self;
    else
        znear_altered_free(self);
    return status;
}

static void commit(znear_index *index, znear_altered *self) {
    znear_view *live = &index->live;
    if (index->watches != NULL) watches_before_alter(index->watches, &self->plan);
    if (self->copy.store == NULL) {
        self->fields = view_swap_fields(live, self->fields);
        return;
    }
    rebuild_cancel(index);
    int64_t latest = atomic_load(&live->store->latest_time);
    if (latest != 0) store_time(self->copy.store, latest);
    znear_view replaced = *live;
    *live = self->copy;
    live->index = index;
    self->copy = replaced;
}

znear_status znear_alter(znear_index *index, const znear_alteration *alteration) {
    znear_view *snapshot;
    znear_altered *altered = NULL;
    pthread_rwlock_wrlock(&index->lock);
    znear_status status = snapshot_take_locked(index, &snapshot);
    if (status == ZNEAR_OK) status = prepare(index, snapshot, alteration, NULL, &altered);
    if (status == ZNEAR_OK) commit(index, altered);
    pthread_rwlock_unlock(&index->lock);
    znear_altered_free(altered);
    return status;
}

/* ---- In steps, for a host ---- */

bool znear_alter_copies(const znear_view *view, const znear_alteration *alteration) {
    altered_fields plan;
    return fields_alter(view->fields, alteration, &plan) == ZNEAR_OK && plan.changes_storage;
}

znear_status znear_alter_prepare(znear_index *index, const znear_alteration *alteration, znear_altered **out) {
    znear_view *snapshot;
    *out = NULL;
    TRY(znear_snapshot_take(index, &snapshot));
    return prepare(index, snapshot, alteration, NULL, out);
}

znear_status znear_reorder_prepare(znear_index *index, const znear_config *config, znear_altered **out) {
    znear_view *snapshot;
    *out = NULL;
    TRY(znear_snapshot_take(index, &snapshot));
    return prepare(index, snapshot, &(znear_alteration){0}, config, out);
}

size_t znear_altered_bytes(const znear_altered *self) {
    return self->copy.store != NULL ? view_bytes_needed(&self->copy) : 0;
}

void znear_alter_commit(znear_index *index, znear_altered *altered) {
    pthread_rwlock_wrlock(&index->lock);
    commit(index, altered);
    pthread_rwlock_unlock(&index->lock);
}
