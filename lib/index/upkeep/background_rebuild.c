#include "index/upkeep/background_rebuild.h"

#include "base/background_thread.h"
#include "index/read/search.h"
#include "index/upkeep/copy_store.h"
#include "index/write/apply.h"
#include "index/write/dirty_ids.h"

enum { MOST_BUILDERS = 2 };

static atomic_int builders; /* in the whole process */

typedef struct background_rebuild {
    dirty_ids dirty; /* first, since the live view points at this member */
    pthread_t thread;
    bool joined;

    /* The thread owns these until it sets dirty.built. */
    znear_view *from; /* the snapshot that it copies */
    int64_t now;
    size_t room;
    znear_view to;
    znear_status status;
    char error[256];
    double seconds; /* that the build took */
} background_rebuild;

/* NULL if none is under way. */
static background_rebuild *rebuild_of(const znear_index *index) {
    return (background_rebuild *)index->live.dirty;
}

static void *build(void *context) {
    background_rebuild *self = context;
    background_thread_lower_priority();
    double start = steady_seconds();
    self->status = view_load(self->from, self->now, self->room, &self->dirty.cancelled, &self->to);
    self->seconds = steady_seconds() - start;
    snprintf(self->error, sizeof self->error, "%s", znear_error());
    znear_snapshot_release(self->from);
    builders--;
    self->dirty.built = true;
    return NULL;
}

static bool start_thread(background_rebuild *self) {
    builders++;
    bool started = background_thread_start(&self->thread, build, self);
    builders -= !started;
    return started;
}

static znear_status start(znear_index *index, int64_t now) {
    background_rebuild *self = znear_malloc(sizeof *self);
    if (self == NULL) return FAIL_MEMORY();
    /* After more writes than it has points, the result would be stale on arrival. */
    *self = (background_rebuild){.dirty.most = index->live.count + 4096, .now = now};
    znear_status status = snapshot_take_locked(index, &self->from);
    if (status == ZNEAR_OK)
        self->room = index->room != NULL ? self->from->bytes + index->room(index->room_context) : SIZE_MAX;
    if (status == ZNEAR_OK && !start_thread(self)) {
        znear_snapshot_release(self->from);
        status = FAIL(ZNEAR_ENOMEM, "cannot start a thread");
    }
    if (status == ZNEAR_OK)
        index->live.dirty = &self->dirty;
    else
        znear_free(self);
    return status;
}

static void join(background_rebuild *self) {
    if (!self->joined) pthread_join(self->thread, NULL);
    self->joined = true;
}

void rebuild_cancel(znear_index *index) {
    background_rebuild *self = rebuild_of(index);
    if (self == NULL) return;
    self->dirty.cancelled = true;
    join(self);
    if (self->status == ZNEAR_OK && self->to.store != NULL) view_release(&self->to);
    index->rebuilt_at = steady_seconds();
    index->rebuild_seconds = self->seconds;
    index->live.dirty = NULL;
    znear_free(self->dirty.bytes.data);
    znear_free(self);
}

void replace_store(znear_index *index, const znear_view *rebuilt) {
    rebuild_cancel(index);
    view_release(&index->live);
    index->live = *rebuilt;
}

static znear_status catch_up_one(background_rebuild *self, const znear_view *live) {
    id_key id = dirty_ids_next(&self->dirty, view_schema(live));
    point_ref was = view_find(&self->to, &id);
    point_ref is = view_find(live, &id);
    int width = view_schema(live)->width;
    if (was != NULL && is != NULL && same_words(ref_point(was, width), ref_point(is, width), width))
        return view_copy_values(live, is, &self->to, was);
    if (was != NULL) TRY(remove_point(&self->to, was, false));
    return is != NULL ? view_copy_point(live, is, &self->to) : ZNEAR_OK;
}

static znear_status catch_up(znear_index *index, size_t most, size_t *done) {
    znear_view *live = &index->live;
    background_rebuild *self = rebuild_of(index);
    join(self);
    if (self->status != ZNEAR_OK) return FAIL(self->status, "%s", self->error);
    field_list_release(view_swap_fields(&self->to, field_list_retain(live->fields)));
    for (; most > 0 && dirty_ids_remain(&self->dirty); most--, ++*done) TRY(catch_up_one(self, live));
    if (dirty_ids_remain(&self->dirty)) return ZNEAR_OK;

    znear_view rebuilt = self->to;
    self->to.store = NULL;
    rebuilt.index = index;
    rebuilt.next_id = live->next_id;
    store_time(rebuilt.store, atomic_load(&live->store->latest_time));
    view_refresh(&rebuilt);
    replace_store(index, &rebuilt);
    return ZNEAR_OK;
}

/* Updates that put off an expiry leave the bound on it behind, so that alone is no reason for a rebuild. Looks at about
 * `most` points. */
static bool base_has_expired(znear_view *live, int64_t now, size_t most) {
    const store *store = live->store;
    if (store->context.kind->base == NULL || !live->fields->expiring || !view_has_expired(live, now)) return false;
    if (live->roots.changes > 0) return true;
    bool confirmed = store->writer->confirm_expiry(store->impl, now, most);
    view_refresh(live);
    return confirmed;
}

static size_t pending_changes(znear_view *live, int64_t now, size_t most) {
    size_t expired = base_has_expired(live, now, most) ? live->count / 128 + 1 : 0; /* a guess */
    return live->roots.changes + expired;
}

/* The pause between two builds is as long as the last one took when an eighth of the points have changed: shorter when
 * more have, and up to 50 times longer when fewer. There is none after a burst of writes that changed a hundredth. */
static bool is_due(znear_index *index, int64_t now) {
    enum { POINTS_PER_LOOK = 32768 };

    const double least_seconds = 0.02, pause_seconds = 0.15;
    size_t changes = pending_changes(&index->live, now, POINTS_PER_LOOK);
    if (changes == 0 || steady_seconds() < index->retry_at || builders >= MOST_BUILDERS) return false;
    double time = steady_seconds(), pause_factor = (double)index->live.count / (8 * (double)changes);
    if (changes != index->changes_seen) {
        index->changes_seen = changes;
        index->seen_at = time;
    }
    if (time - index->rebuilt_at > MAX(index->rebuild_seconds, least_seconds) * MIN(pause_factor, 50)) return true;
    return changes >= index->live.count / 100 && time - index->seen_at > pause_seconds;
}

bool rebuild_is_built(const znear_index *index) {
    const background_rebuild *self = rebuild_of(index);
    return self != NULL && self->dirty.built;
}

void rebuild_poll(znear_index *index, int64_t now, bool may_start, size_t most, size_t *done) {
    background_rebuild *self = rebuild_of(index);
    if (self == NULL && may_start && is_due(index, now)) (void)start(index, now); /* It will be due again. */
    if (self == NULL || !self->dirty.built) return;
    bool failed = !self->dirty.cancelled && catch_up(index, most, done) != ZNEAR_OK;
    if (failed || (index->live.dirty != NULL && self->dirty.cancelled)) rebuild_cancel(index);
    if (failed) index->retry_at = index->rebuilt_at + 1 + 10 * index->rebuild_seconds;
}

znear_status rebuild_and_wait(znear_index *index, int64_t now) {
    const background_rebuild *running = rebuild_of(index);
    if (running != NULL && (running->dirty.count > 0 || running->now != now)) rebuild_cancel(index);
    if (index->live.dirty == NULL && pending_changes(&index->live, now, SIZE_MAX) > 0) TRY(start(index, now));
    size_t done = 0;
    znear_status status = index->live.dirty != NULL ? catch_up(index, SIZE_MAX, &done) : ZNEAR_OK;
    rebuild_cancel(index);
    return status;
}
