#include "index/upkeep/tidy.h"

#include "index/audit/auditor.h"
#include "index/read/search.h"
#include "index/upkeep/background_rebuild.h"
#include "index/upkeep/copy_store.h"
#include "index/upkeep/expiry.h"
#include "index/watch/hooks.h"

static znear_status replace_with_copy(znear_index *index, training *training, int64_t now) {
    znear_view rebuilt;
    TRY(view_copy(&index->live, training, now, &rebuilt));
    replace_store(index, &rebuilt);
    return ZNEAR_OK;
}

/* The deletes that made the holes pay for the copy. A layered kind's next background rebuild makes one anyway. */
static bool is_fragmented(const znear_view *live) {
    enum { WORTH_SHRINKING = 4 << 20, BYTES_PER_ID = 6 };

    const store *store = live->store;
    const cow_arena *arena = &store->context.arena;
    size_t unused =
        pool_holes(&arena->blocks) + pool_holes(&arena->fixed) + BYTES_PER_ID * store->writer->spare_ids(store->impl);
    return store->context.kind->base == NULL && unused >= 3 * cow_used(arena) + WORTH_SHRINKING;
}

/* A snapshot that is released after this can leave the store hollow, so the answer also binds the next tidy. */
bool tidy_takes_long(znear_index *index) {
    pthread_mutex_lock(&index->arena_lock);
    cow_collect(&index->live.store->context.arena);
    bool takes_long = is_fragmented(&index->live) || rebuild_is_built(index);
    index->tidy_stays_short = !takes_long;
    pthread_mutex_unlock(&index->arena_lock);
    return takes_long;
}

/* Each step waits until those before it have nothing to do. */
static znear_status tidy_store(znear_index *index, int64_t now, size_t most, size_t *done) {
    enum { BYTES_PER_POINT = 64 };

    znear_view *live = &index->live;
    store *store = live->store;
    if (live->fields->expiring) TRY(reclaim_expired(live, now, most, done));
    if (*done > 0) return ZNEAR_OK;
    if (!index->tidy_stays_short && is_fragmented(live)) return replace_with_copy(index, store->context.training, now);
    size_t compacted = 0;
    znear_status status = store->writer->tidy != NULL ? store->writer->tidy(store->impl, most, done) : ZNEAR_OK;
    if (status == ZNEAR_OK && *done == 0) status = cow_compact(&store->context.arena, &compacted);
    *done += compacted / BYTES_PER_POINT;
    cow_trim(&store->context.arena);
    view_refresh(live);
    return status;
}

static znear_status tidy_in_bounds(znear_index *index, int64_t now, size_t most, size_t *done) {
    const store *store = index->live.store;
    cow_arena *arena = &index->live.store->context.arena;
    size_t reserved = cow_reserved(arena);
    znear_status status = tidy_store(index, now, most, done);
    index->tidy_stays_short = false;
    if (index->live.store != store) return status;
    cow_limit_growth(arena, &reserved); /* Trimmed leaves need memory of other sizes than they leave behind. */
    view_refresh(&index->live);
    return status;
}

znear_status znear_tidy(znear_index *index, int64_t now, size_t most, size_t *done) {
    znear_view *live = &index->live;
    size_t count = 0;
    pthread_rwlock_wrlock(&index->lock);
    cow_collect(&live->store->context.arena);
    znear_status status = index_time(index, now, &now);
    if (status == ZNEAR_OK) {
        status = tidy_in_bounds(index, now, most, &count);
        if (view_writer(live)->load != NULL) rebuild_poll(index, now, true, most - MIN(count, most / 2), &count);
        auditor_poll(index); /* Last, since its snapshot would put off compaction. */
    }
    pthread_rwlock_unlock(&index->lock);
    if (done != NULL) *done = count;
    return status;
}

static znear_status shrink_locked(znear_index *index, int64_t now) {
    enum { STEP = 4096 };

    const znear_view *live = &index->live;
    TRY(index_time(index, now, &now));
    bool is_stale = live->roots.changes > live->count / 8 || (live->fields->expiring && view_has_expired(live, now));
    if (view_writer(live)->load != NULL && is_stale) TRY(rebuild_and_wait(index, now));
    for (size_t done = 1; done > 0;) {
        done = 0;
        TRY(tidy_in_bounds(index, now, STEP, &done));
    }
    return ZNEAR_OK;
}

znear_status znear_shrink(znear_index *index, int64_t now) {
    pthread_rwlock_wrlock(&index->lock);
    znear_status status = shrink_locked(index, now);
    pthread_rwlock_unlock(&index->lock);
    return status;
}

void znear_stop_rebuild(znear_index *index) {
    pthread_rwlock_wrlock(&index->lock);
    auditor_interrupt(index->live.store->auditor);
    rebuild_cancel(index);
    pthread_rwlock_unlock(&index->lock);
}

znear_status znear_settle(znear_index *index) {
    const znear_view *live = &index->live;
    pthread_rwlock_wrlock(&index->lock);
    int64_t now = live->fields->expiring ? store_time(live->store, 0) : 0;
    watches_advance(index, now);
    znear_status status = view_writer(live)->load != NULL ? rebuild_and_wait(index, now) : ZNEAR_OK;
    pthread_rwlock_unlock(&index->lock);
    return status;
}

static znear_status train_locked(znear_index *index, znear_text given) {
    const index_context *context = &index->live.store->context;
    uint64_t generation = context->kind->check_training != NULL ? context->kind->check_training(context, given) : 0;
    if (generation <= (context->training != NULL ? context->training->generation : 0)) return ZNEAR_OK;
    training *copy = training_new(generation, given.size);
    if (copy == NULL) return FAIL_MEMORY();
    memcpy(copy->bytes, given.bytes, given.size);
    znear_status status = replace_with_copy(index, copy, 1); /* A time at which nothing has expired. */
    training_release(copy);
    return status;
}

znear_status znear_restore_training(znear_index *index, znear_text training) {
    pthread_rwlock_wrlock(&index->lock);
    znear_status status = train_locked(index, training);
    pthread_rwlock_unlock(&index->lock);
    return status;
}
