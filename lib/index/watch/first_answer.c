#include "index/watch/first_answer.h"

#include "index/read/search.h"

/* It is large, and so is made only once the answer is being read. */
typedef struct listing {
    search search;
    region region;
    hit_cursor *cursor; /* of the current area; NULL before it opens */
    double deadline;
} listing;

struct first_answer {
    znear_view *snapshot;
    int64_t now;
    listing *listing;
    size_t current, count;
    fence *areas[];
};

znear_status first_answer_new(znear_index *index, int64_t now, fence *const *areas, size_t count, first_answer **out) {
    first_answer *self = znear_malloc(sizeof *self + count * sizeof(fence *));
    if (self == NULL) return FAIL_MEMORY();
    *self = (first_answer){.now = now, .count = count};
    for (size_t i = 0; i < count; i++) self->areas[i] = fence_retain(areas[i]);
    znear_status status = snapshot_take_locked(index, &self->snapshot);
    if (status == ZNEAR_OK)
        *out = self;
    else
        first_answer_free(self);
    return status;
}

void first_answer_free(first_answer *self) {
    if (self == NULL) return;
    if (self->listing != NULL) {
        if (self->listing->cursor != NULL) self->listing->cursor->free(self->listing->cursor);
        search_end(&self->listing->search);
        znear_free(self->listing);
    }
    for (size_t i = self->current; i < self->count; i++) fence_release(self->areas[i]);
    znear_snapshot_release(self->snapshot);
    znear_free(self);
}

size_t first_answer_bytes(const first_answer *self) {
    return self != NULL ? sizeof *self + self->count * sizeof(fence *) : 0;
}

size_t first_answer_pinned(const first_answer *self) {
    return snapshot_pinned(self->snapshot);
}

static bool is_late(void *deadline) {
    return steady_seconds() > *(const double *)deadline;
}

static znear_status begin_listing(first_answer *self, const watch *watch) {
    listing *made = znear_malloc(sizeof *made);
    if (made == NULL) return FAIL_MEMORY();
    self->listing = made;
    made->cursor = NULL;
    znear_status status = search_begin(&made->search, self->snapshot, watch->where, self->now);
    made->search.watch = (znear_watch){is_late, &made->deadline};
    return status;
}

/* Lists a few more points of the current area, and moves on if it has no more. */
static znear_status list_some(first_answer *self, const watch *watch, event_list *events) {
    enum { STEP = 64 };

    listing *listing = self->listing;
    const znear_view *view = self->snapshot;
    fence *area = self->areas[self->current];
    if (listing->cursor == NULL) {
        fence_region(area, view_space(view), &listing->region);
        listing->region.outside = watch->outside;
        TRY(listing->search.reader->open_range(&listing->search, &listing->region, &listing->cursor));
    }
    cell ids[STEP];
    point_ref refs[STEP];
    size_t count = 0;
    znear_status status = listing->cursor->next(listing->cursor, STEP, &(hit_columns){NULL, ids, refs}, &count);
    for (size_t i = 0; i < count; i++)
        if (!watch_leaves_out(watch, view_schema(view), refs[i]))
            TRY(watch_encode(watch, events, view, area, (event){ZNEAR_ENTER, .point = refs[i]}));
    if (status != ZNEAR_OK || count == STEP) return status;
    listing->cursor->free(listing->cursor);
    listing->cursor = NULL;
    fence_release(area);
    self->current++;
    return ZNEAR_OK;
}

static znear_status list_for_a_while(first_answer *self, const watch *watch, event_list *events) {
    enum { MOST_EVENTS = DECODED_EVENTS / 2, MOST_BYTES = DECODED_BYTES / 4 };

    const double seconds = 0.5e-3;
    if (self->listing == NULL) TRY(begin_listing(self, watch));
    self->listing->deadline = steady_seconds() + seconds;
    while (self->current < self->count && events->count < MOST_EVENTS && events->size < MOST_BYTES) {
        TRY(list_some(self, watch, events));
        TRY(watch_check(self->listing->search.watch));
    }
    return ZNEAR_OK;
}

znear_status first_answer_next(first_answer *self, const watch *watch, part **out) {
    part *made = znear_malloc(sizeof *made);
    if (made == NULL) return FAIL_MEMORY();
    *made = (part){.fields = field_list_retain(self->snapshot->fields)};
    znear_status status = list_for_a_while(self, watch, &made->events);
    if (status != ZNEAR_OK && status != ZNEAR_ESTOPPED) {
        part_free(made);
        return status;
    }
    made->synced = self->current == self->count;
    *out = made;
    return ZNEAR_OK;
}
