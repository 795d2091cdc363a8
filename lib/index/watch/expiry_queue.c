#include "index/watch/expiry_queue.h"

#include "index/read/search.h"
#include "records/id_copy.h"

typedef struct entry {
    int64_t expiry;
    cell id;
} entry;

/* Equal entries come out one after another, so that a point is taken once. */
static int compare(const schema *schema, const entry *a, const entry *b) {
    if (a->expiry != b->expiry) return a->expiry < b->expiry ? -1 : 1;
    return id_compare(schema, &a->id, &b->id);
}

void expiry_queue_release(expiry_queue *self, const schema *schema) {
    const entry *heap = self->heap.data;
    for (size_t i = 0; i < self->count; i++) id_copy_release(schema, heap[i].id);
    znear_free(self->heap.data);
    *self = (expiry_queue){0};
}

znear_status expiry_queue_add(expiry_queue *self, const schema *schema, int64_t expiry, const id_key *id) {
    entry added = {expiry};
    TRY(buffer_reserve(&self->heap, self->count + 1, sizeof added));
    TRY(id_copy(id, &added.id));
    entry *heap = self->heap.data;
    size_t at = self->count++;
    for (; at > 0 && compare(schema, &added, &heap[(at - 1) / 2]) < 0; at = (at - 1) / 2) heap[at] = heap[(at - 1) / 2];
    heap[at] = added;
    return ZNEAR_OK;
}

static entry pop(expiry_queue *self, const schema *schema) {
    entry *heap = self->heap.data;
    entry first = heap[0];
    entry last = heap[--self->count];
    size_t at = 0;
    for (size_t child = 1; child < self->count; child = 2 * at + 1) {
        child += child + 1 < self->count && compare(schema, &heap[child + 1], &heap[child]) < 0;
        if (compare(schema, &last, &heap[child]) <= 0) break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = last;
    return first;
}

point_ref expiry_queue_take(expiry_queue *self, const znear_view *live, int64_t now) {
    const schema *schema = view_schema(live);
    const entry *heap = self->heap.data;
    while (self->count > 0 && heap[0].expiry <= now) {
        entry due = pop(self, schema);
        bool repeats = self->count > 0 && compare(schema, &due, &heap[0]) == 0;
        id_key id = id_key_of_stored(schema, &due.id);
        point_ref point = repeats ? NULL : view_find(live, &id);
        id_copy_release(schema, due.id);
        if (point != NULL && point_expiry(live, point) == due.expiry) return point;
    }
    return NULL;
}

static size_t count_due(const expiry_queue *self, size_t at, int64_t now, size_t most) {
    if (most == 0 || at >= self->count || ((const entry *)self->heap.data)[at].expiry > now) return 0;
    size_t count = 1 + count_due(self, 2 * at + 1, now, most - 1);
    return count + count_due(self, 2 * at + 2, now, most - count);
}

size_t expiry_queue_due(const expiry_queue *self, int64_t now, size_t most) {
    return count_due(self, 0, now, most);
}

/* ---- Looking ahead ---- */

typedef struct gatherer {
    expiry_queue *queue;
    const znear_view *live;
} gatherer;

static znear_status gather(void *context, point_ref point, cell id) {
    const gatherer *self = context;
    const schema *schema = view_schema(self->live);
    id_key key = id_key_of_stored(schema, &id);
    return expiry_queue_add(self->queue, schema, point_expiry(self->live, point), &key);
}

znear_status expiry_queue_cover(expiry_queue *self, const znear_view *live, int64_t from, int64_t until) {
    enum { AHEAD_MS = 1000 };

    if (self->covers >= until) return ZNEAR_OK;
    int64_t after = MAX(self->covers, from);
    self->covers = MIN(until, NO_EXPIRY - 1 - AHEAD_MS) + AHEAD_MS;
    if (self->count == 0) { /* Many that expired at once may have left it large. */
        znear_free(self->heap.data);
        self->heap = (buffer){0};
    }
    if (!live->fields->expiring || !view_has_expired(live, self->covers)) return ZNEAR_OK;
    search search;
    search_begin_raw(&search, live);
    znear_status status = filter_require_expiry(&search.filter, after + 1, self->covers);
    if (status == ZNEAR_OK)
        status = search_visit(&search, &(region){0}, (match_visitor){gather, &(gatherer){self, live}});
    search_end(&search);
    return status;
}
