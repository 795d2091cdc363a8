/* An index, its store, and its views.
 *
 * A store holds the points. A rebuild makes a new one, and the old one lives on until its last snapshot goes. */
#pragma once

#include <pthread.h>

#include "index/id_list.h"
#include "kinds/kind.h"

typedef struct store {
    index_context context;
    const kind_writer *writer; /* the kind's */
    index_impl *impl;
    struct auditor *auditor; /* of vectors, else NULL; it passes from store to store, and each is one of its holders */
    struct zone_grid *zones; /* NULL unless it is of a zone set */
    int64_t (*clock)(void *context);
    void *clock_context;
    uint16_t longest_text[1 + ZNEAR_MAX_FIELDS]; /* ever stored: as an id, then in each field */
    bool had_wide_int[ZNEAR_MAX_FIELDS];         /* the field has held an int that no double holds exactly */
    uint64_t layout; /* changes when filters must be compiled again; no two stores share a value */

    ALIGNED atomic_size_t holders; /* the index, and each snapshot */
    _Atomic int64_t latest_time;
    atomic_size_t abandoned_bytes; /* its size, once only snapshots hold it */
} store;

struct znear_view {
    store *store;
    field_list *fields; /* the view is one of its holders */
    version_roots roots;
    size_t count;
    size_t bytes, spare_bytes; /* set only in a snapshot */
    size_t row_text_bytes;     /* no point has more text than this */
    uint64_t next_id;          /* UINT64_MAX once there is none left */
    znear_index *index;        /* NULL in a snapshot */
    struct dirty_ids *dirty;   /* NULL unless a background rebuild is under way; a snapshot must not follow it */
};

struct znear_index {
    pthread_rwlock_t lock;      /* exclusive for writes; shared for reads that must not overlap one */
    pthread_mutex_t arena_lock; /* under a shared lock, for pinning the arena or reading its sizes */
    znear_view live;
    znear_view before;       /* during a transaction, which may have left its store; else that is NULL */
    struct preview *preview; /* NULL if nothing is previewed */
    deletions deleted;       /* by the batch last previewed or prepared */
    size_t lacked;           /* as in znear_usage */
    bool keeps_store;        /* No rebuild may replace the store, since `deleted` points into it. */
    bool tidy_stays_short;   /* znear_takes_long() has said that the next tidy is short; under `arena_lock` */
    bool rebuilds_in_tidy;
    struct watch_set *watch_set;       /* from the first watch on */
    struct watch_set *_Atomic watches; /* the same while it is in use, else NULL */
    size_t (*room)(void *context);
    void *room_context;
    double rebuilt_at, rebuild_seconds; /* when the last background rebuild ended, and what it took */
    size_t changes_seen;                /* the number of pending changes when that was last looked at */
    double seen_at;                     /* when `changes_seen` last changed */
    double retry_at;                    /* no rebuild starts before this, since the last one failed */
};

INLINE const schema *view_schema(const znear_view *view) {
    return &view->store->context.schema;
}

INLINE const space *view_space(const znear_view *view) {
    return &view->store->context.space;
}

INLINE const kind_writer *view_writer(const znear_view *view) {
    return view->store->writer;
}

/* An empty store like `model`, of which only the space, schema, kind, tuning, precision, threads, clock and auditor
 * count. It keeps postings for those of `fields` that are indexed. Shares the training, which may be NULL. With
 * `widens` it stores doubles, whatever the model does. */
znear_status store_new(const store *model, const field_list *fields, training *training, bool widens, store **out);

/* Lets go of a writer's view. Snapshots may hold its store longer. */
void view_release(znear_view *view);

/* Gives a writer's view another list of fields. Returns the one it had, which is then the caller's. */
field_list *view_swap_fields(znear_view *view, field_list *fields);

/* The time: `given` unless that is 0, else the clock's, but never earlier than it has said before. */
int64_t store_time(store *store, int64_t given);

/* As znear_usage.needed, of a writer's view. */
size_t view_bytes_needed(const znear_view *live);

/* Brings a writer's view up to date with its structure. */
void view_refresh(znear_view *view);

/* The caller holds index->lock, shared or exclusive. */
znear_status snapshot_take_locked(znear_index *index, znear_view **out);
size_t snapshot_pinned(const znear_view *snapshot);

/* ---- Storing values, in a writer's view ---- */

/* Precedes the storing of a field's texts. */
znear_status view_prepare_text(znear_view *view, int column);

/* These draw on the arena's reservation. */
cell view_store_id(znear_view *view, const id_key *id);
cell view_store_text(znear_view *view, int column, znear_text text);

INLINE void view_note_int(znear_view *view, int column, int64_t value) {
    if (UNLIKELY((uint64_t)value + (UINT64_C(1) << 53) > UINT64_C(1) << 54) && !fits_double(value))
        view->store->had_wide_int[column] = true;
}

/* The text in a field's cell. Points into *text when that is short. */
INLINE znear_text view_text(const znear_view *view, int column, const cell *text) {
    return dictionary_text(atomic_load_explicit(&view->store->context.dictionaries[column], memory_order_acquire),
                           text);
}

/* NULL in a kind that never has one. */
INLINE const overlay *view_overlay(const znear_view *view) {
    return view->store->context.kind->base != NULL ? &view->roots.overlay : NULL;
}

/* Where a point's values are. No value is read from a point of a view but through this. */
INLINE point_ref view_values(const znear_view *view, point_ref point) {
    return overlay_values(&view->roots.overlay, point);
}

/* As the writer's put(). The view's overlay follows at once, since the next row may read what this one wrote. */
INLINE void view_put(znear_view *view, point_ref replaced, const record *record) {
    view_writer(view)->put(view->store->impl, replaced, record);
    if (UNLIKELY(view_overlay(view) != NULL)) view_refresh(view);
}

INLINE filter_scope view_scope(const znear_view *view) {
    const index_context *context = &view->store->context;
    return (filter_scope){&context->schema, view->fields, context->dictionaries, context->space.kernels,
                          view_overlay(view)};
}
