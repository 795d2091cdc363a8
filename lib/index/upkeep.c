/* Work that no answer depends on: reclaiming, shrinking, rebuilding, and passing on what was learnt. */
#include "index/apply.h"
#include "index/rebuild.h"
#include "index/renewal.h"

static znear_status copy_store(znear_index *index, training *training, int64_t now) {
    znear_view rebuilt;
    TRY(view_rebuild(&index->live, view_schema(&index->live), training, now, &rebuilt));
    replace_store(index, &rebuilt);
    return ZNEAR_OK;
}

/* The deletes that made the holes pay for the copy. A layered kind's next renewal makes one anyway. */
static znear_status shrink_if_hollow(znear_index *index, int64_t now) {
    enum { WORTH_SHRINKING = 16 << 20 };

    const ground *ground = &index->live.store->ground;
    if (ground->kind->base != NULL || ground->heap.reserved < 4 * ground->heap.used + WORTH_SHRINKING) return ZNEAR_OK;
    return copy_store(index, ground->training, now);
}

znear_status znear_tidy(znear_index *index, int64_t now, size_t most, size_t *done) {
    znear_view *live = &index->live;
    size_t count = 0;
    pthread_mutex_lock(&index->lock);
    heap_collect(&live->store->ground.heap);
    now = store_time(live->store, now);
    znear_status status = reclaim_expired(live, now, most, &count);
    if (status == ZNEAR_OK && count == 0) status = shrink_if_hollow(index, now);
    if (view_writer(live)->load != NULL) renewal_tend(index, now, true, most - count, &count);
    pthread_mutex_unlock(&index->lock);
    if (done != NULL) *done = count;
    return status;
}

znear_status znear_settle(znear_index *index) {
    const znear_view *live = &index->live;
    pthread_mutex_lock(&index->lock);
    int64_t now = view_schema(live)->expiring ? store_time(live->store, 0) : 0;
    znear_status status = view_writer(live)->load != NULL ? renewal_settle(index, now) : ZNEAR_OK;
    pthread_mutex_unlock(&index->lock);
    return status;
}

static znear_status train_locked(znear_index *index, znear_text given) {
    const ground *ground = &index->live.store->ground;
    uint64_t generation = ground->kind->judge_training != NULL ? ground->kind->judge_training(ground, given) : 0;
    if (generation <= (ground->training != NULL ? ground->training->generation : 0)) return ZNEAR_OK;
    training *copy = training_new(generation, given.size);
    if (copy == NULL) return FAIL_MEMORY();
    memcpy(copy->bytes, given.bytes, given.size);
    znear_status status = copy_store(index, copy, 1); /* A time at which nothing has expired. */
    training_release(copy);
    return status;
}

znear_status znear_restore_training(znear_index *index, znear_text training) {
    pthread_mutex_lock(&index->lock);
    znear_status status = train_locked(index, training);
    pthread_mutex_unlock(&index->lock);
    return status;
}
