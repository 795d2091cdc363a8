#include "index/write/transaction.h"

#include "index/watch/hooks.h"
#include "index/zones/zones.h"

void transaction_begin(znear_index *index) {
    assert(index->before.store == NULL);
    view_refresh(&index->live);
    index->before = index->live;
    field_list_retain(index->before.fields);
    cow_begin(&index->live.store->context.arena);
}

void transaction_begin_on_copy(znear_index *index, const znear_view *copy) {
    assert(index->before.store == NULL && index->live.dirty == NULL);
    index->before = index->live;
    index->live = *copy;
    cow_begin(&index->live.store->context.arena);
}

static bool is_on_copy(const znear_index *index) {
    return index->before.store != index->live.store; /* No rebuild replaces the store during a transaction. */
}

/* Of the original and its copy, one goes on as the live view. */
static void keep_one(znear_index *index, znear_view kept, znear_view dropped) {
    int64_t latest = atomic_load(&dropped.store->latest_time);
    if (latest != 0) store_time(kept.store, latest);
    view_release(&dropped);
    index->live = kept;
    index->before.store = NULL;
    cow_trim(&kept.store->context.arena);
}

static void transaction_end(znear_index *index, field_list *unused) {
    cow_trim(&index->live.store->context.arena);
    field_list_release(unused);
    index->before.store = NULL;
}

void transaction_commit(znear_index *index) {
    assert(index->before.store != NULL);
    zone_grid_commit(index->live.store->zones);
    cow_commit(&index->live.store->context.arena);
    if (UNLIKELY(is_on_copy(index))) return keep_one(index, index->live, index->before);
    transaction_end(index, index->before.fields);
}

void transaction_abort(znear_index *index) {
    watches_take_back(index->watches);
    if (is_on_copy(index)) return keep_one(index, index->before, index->live);
    znear_view *live = &index->live;
    store *store = live->store;
    field_list *abandoned = live->fields;
    view_refresh(live);
    /* Removing a structure's last row may touch no object, and so leave nothing in the log. */
    bool changed = store->context.arena.undo_size > 0 || live->count != index->before.count ||
                   live->roots.id_buckets != index->before.roots.id_buckets;
    zone_grid_abort(store->zones);
    cow_abort(&store->context.arena);
    cow_trim(&store->context.arena); /* First, so that there is room to make the tables smaller. */
    if (changed) store->writer->revert(store->impl, &index->before.roots);
    view_swap_fields(live, index->before.fields);
    index->before.row_text_bytes = live->row_text_bytes; /* It follows the store's maxima, which stay. */
    *live = index->before;
    transaction_end(index, abandoned);
}
