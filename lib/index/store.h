/* An index, its store, and its views.
 *
 * A store holds the points under one schema. A write that widens the schema builds a new store, and the old one lives
 * on until its last snapshot goes. So nothing below this layer ever meets two schemas at once. */
#pragma once

#include <pthread.h>

#include "kinds/kind.h"

typedef struct store {
    ground ground;
    const writer *writer; /* the kind's */
    structure *structure;
    int64_t (*clock)(void *context);
    void *clock_context;
    uint16_t longest_text[1 + MAX_COLUMNS]; /* ever stored: as an id, then in each column */

    ALIGNED atomic_size_t holders; /* the index, and each snapshot */
    _Atomic int64_t latest_time;
    atomic_size_t abandoned_bytes; /* its size, once only snapshots hold it */
} store;

struct znear_view {
    store *store;
    roots roots;
    size_t count;
    size_t bytes, spare_bytes; /* set only in a snapshot */
    size_t row_text_bytes;     /* no point has more text than this */
    uint64_t next_id;          /* UINT64_MAX once there is none left */
    znear_index *index;        /* NULL in a snapshot */
    struct renewal *renewal;   /* under way; a snapshot may only test it */
};

struct znear_index {
    pthread_mutex_t lock;
    znear_view live;
    bool rebuilds_in_tidy;
    size_t (*room)(void *context);
    void *room_context;
    double renewed_at, renewal_seconds; /* when the last renewal ended, and what it took */
    size_t changes_seen;                /* the number pending, which has not changed since ... */
    double seen_at;
    double retry_at; /* after a failure */
};

INLINE const schema *view_schema(const znear_view *view) {
    return &view->store->ground.schema;
}

INLINE const space *view_space(const znear_view *view) {
    return &view->store->ground.space;
}

INLINE const writer *view_writer(const znear_view *view) {
    return view->store->writer;
}

/* An empty store like `model`, of which only the space, kind, tuning and clock count. Copies the schema, and shares the
 * training, which may be NULL. */
znear_status store_new(const store *model, const schema *schema, training *training, store **out);
void store_release(store *store);

/* The index's own release, after which only snapshots hold the store. */
void store_abandon(store *store);

/* The time: `given` unless that is 0, else the clock's, but never earlier than it has said before. */
int64_t store_time(store *store, int64_t given);

/* Brings a writer's view up to date with its structure. */
void view_refresh(znear_view *view);

znear_status snapshot_take_locked(znear_index *index, znear_view **out);

/* A reference to a snapshot equal to `view`. */
znear_status view_hold(const znear_view *view, znear_view **snapshot);
size_t snapshot_pinned(const znear_view *snapshot);

/* Stores text in the view's heap, from the reservation. `column` is ID_COLUMN for an id. */
cell view_store_text(znear_view *view, int column, const sought_text *text);

/* Whether a double holds this integer exactly. */
INLINE bool fits_double(int64_t value) {
    return (double)value < 0x1p63 && (int64_t)(double)value == value;
}
