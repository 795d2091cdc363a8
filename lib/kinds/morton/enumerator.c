/* Nearest-first enumeration, in bulk.
 *
 * Unopened blocks wait in a heap by the gap to their box; the points of opened leaves wait unsorted in a pool. No
 * unopened point is nearer than the heap's top, so every pooled point strictly nearer than that is ready, ties and
 * all. Each round opens about as many points as are still wanted, then sorts the ready ones in one go. */
#include "kinds/morton/kernels.h"
#include "kinds/morton/source.h"

typedef struct waiting_block {
    double gap;
    const block *block;
} waiting_block;

typedef struct enumerator {
    cursor cursor;
    search *search;
    const list_format *format;
    reach reach;
    probe from;
    double outer_gap; /* blocks beyond this are past the cap */
    double inner_gap; /* blocks wholly within this were listed by earlier pages */

    buffer heap, pool, ready, scratch;
    size_t heap_count, pool_count, ready_count, ready_given;
} enumerator;

static void heap_push(enumerator *self, waiting_block added) {
    waiting_block *heap = self->heap.data;
    size_t at = self->heap_count++;
    for (; at > 0 && heap[(at - 1) / 2].gap > added.gap; at = (at - 1) / 2) heap[at] = heap[(at - 1) / 2];
    heap[at] = added;
}

/* The hole sinks to the bottom without a comparison that could mispredict, and the last block rises from there. */
static const block *heap_pop(enumerator *self) {
    waiting_block *heap = self->heap.data, last = heap[--self->heap_count];
    const block *top = heap[0].block;
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < self->heap_count; at = child) {
        child += heap[child + 1].gap < heap[child].gap; /* At the end this reads `last`, which is harmless. */
        heap[at] = heap[child];
    }
    for (; at > 0 && heap[(at - 1) / 2].gap > last.gap; at = (at - 1) / 2) heap[at] = heap[(at - 1) / 2];
    heap[at] = last;
    return top;
}

static void open_node(enumerator *self, const block *node) {
    const list_format *format = self->format;
    const node_links *links = links_of(node, format->dims);
    double near[NODE_SIZE], far[NODE_SIZE];
    format->kernels->gaps(format->space, node, self->from.key, near, self->reach.resumes ? far : NULL);
    uint32_t entries = low_bits(node->count);
    if (self->search->filter.count > 0)
        entries &= filter_groups(&self->search->filter, node_summaries(node, format->dims), links->size).some;
    while (entries != 0) {
        int entry = pop_bit(&entries);
        if (near[entry] > self->outer_gap || (self->reach.resumes && far[entry] < self->inner_gap)) continue;
        heap_push(self, (waiting_block){near[entry], links->child[entry]});
    }
}

static bool was_listed(const enumerator *self, hit found) {
    const reach *reach = &self->reach;
    if (found.distance != reach->last_distance) return found.distance < reach->last_distance;
    const schema *schema = self->format->schema;
    const cell *id = ref_id(found.ref, schema->width);
    return schema->text_ids ? text_compare(cell_text(id), reach->last_id.text) <= 0
                            : (uint64_t)*id <= (uint64_t)reach->last_id.mark;
}

INLINE void pool_add(enumerator *self, size_t *count, hit found) {
    ((hit *)self->pool.data)[*count] = found;
    *count += found.distance <= self->reach.within && !(UNLIKELY(self->reach.resumes) && was_listed(self, found));
}

static void open_leaf(enumerator *self, const block *leaf) {
    const space *space = self->format->space;
    const page *page = leaf_page(leaf, self->format->dims);
    self->search->points_examined += leaf->count;
    slot_set slots = low_bits(leaf->count);
    if (self->search->filter.count > 0) slots = filter_slots(&self->search->filter, page, slots);
    if (slots == 0) return;
    double distances[PAGE_SLOTS];
    space->kernels->measure_rows(space, &self->from, page_point(page, space->width, 0), leaf->count, distances);
    size_t count = self->pool_count;
    while (slots != 0) {
        int slot = pop_bit(&slots);
        pool_add(self, &count, (hit){distances[slot], ref_of(page, slot)});
    }
    self->pool_count = count;
}

static void prefetch_top(const enumerator *self) {
    const list_format *format = self->format;
    const waiting_block *heap = self->heap.data;
    if (self->heap_count > 0)
        prefetch_bytes(heap[0].block, leaf_page_offset(format->dims) + page_rows_bytes(format->schema->width));
}

/* Opens blocks until the pool has gained `wanted` points. */
static znear_status open_blocks(enumerator *self, size_t wanted) {
    for (size_t goal = self->pool_count + wanted; self->heap_count > 0 && self->pool_count < goal;) {
        if (search_should_stop(self->search, 1)) return FAIL_STOPPED();
        TRY(buffer_reserve(&self->heap, self->heap_count + 4 * (size_t)NODE_SIZE, sizeof(waiting_block)));
        TRY(buffer_reserve(&self->pool, self->pool_count + 2 * (size_t)LEAF_SIZE, sizeof(hit)));
        const block *next = heap_pop(self);
        prefetch_top(self);
        self->search->blocks_examined++;
        if (next->lane > 0)
            open_node(self, next);
        else
            open_leaf(self, next);
    }
    return ZNEAR_OK;
}

/* Moves the points nearer than every unopened block from the pool to the ready list, in order. */
static znear_status release_points(enumerator *self) {
    size_t count = self->pool_count, released = 0, kept = 0;
    TRY(buffer_reserve(&self->scratch, count + 1, sizeof(hit) + sizeof(uint32_t)));
    TRY(buffer_reserve(&self->ready, count + 1, sizeof(hit)));
    double frontier = INFINITY;
    if (self->heap_count > 0)
        frontier =
            space_least_distance(self->format->space, ((waiting_block *)self->heap.data)->gap) * (1 + self->reach.eps);
    hit *pool = self->pool.data, *unsorted = self->scratch.data;
    for (size_t i = 0; i < count; i++) {
        hit found = unsorted[released] = pool[kept] = pool[i];
        released += found.distance < frontier;
        kept += found.distance >= frontier;
    }
    hits_sort_into(self->format->schema, unsorted, released, self->ready.data, (uint32_t *)(unsorted + count));
    self->pool_count = kept;
    self->ready_count = released;
    self->ready_given = 0;
    return ZNEAR_OK;
}

static znear_status enumerator_next(cursor *base, size_t most, const hit_columns *columns, size_t *count) {
    enum { LARGEST_ROUND = 8192 }; /* stays in the cache */

    enumerator *self = (enumerator *)base;
    int width = self->format->schema->width;
    for (;;) {
        const hit *ready = (const hit *)self->ready.data;
        size_t giving = MIN(self->ready_count - self->ready_given, most - *count);
        hit_columns to = *columns;
        for (size_t i = 0, at = *count, from = self->ready_given; i < giving; i++)
            hit_store(&to, at + i, ready[from + i], width);
        self->ready_given += giving;
        *count += giving;
        if (*count == most || self->heap_count + self->pool_count == 0) return ZNEAR_OK;
        /* A round reads the whole pool, so it must add a fair share of that. */
        TRY(open_blocks(self, MAX(MIN(most - *count, LARGEST_ROUND), self->pool_count / 4)));
        TRY(release_points(self));
    }
}

static size_t enumerator_bytes(const cursor *base) {
    const enumerator *self = (const enumerator *)base;
    return sizeof *self + self->heap.capacity + self->pool.capacity + self->ready.capacity + self->scratch.capacity;
}

static void enumerator_free(cursor *base) {
    enumerator *self = (enumerator *)base;
    free(self->heap.data);
    free(self->pool.data);
    free(self->ready.data);
    free(self->scratch.data);
    free(self);
}

znear_status enumerator_restart(cursor *base, const source *source, const double *point) {
    enumerator *self = (enumerator *)base;
    const space *space = source->format->space;
    self->heap_count = self->pool_count = self->ready_count = self->ready_given = 0;
    space_probe(space, point, &self->from);
    if (source->root != NULL) {
        TRY(buffer_reserve(&self->heap, 8 * (size_t)NODE_SIZE, sizeof(waiting_block)));
        heap_push(self, (waiting_block){0, source->root});
    }
    TRY(buffer_reserve(&self->pool, source->point_count + 1, sizeof(hit)));
    for (size_t first = 0; first < source->point_count; first += PAGE_SLOTS) {
        const point_ref *refs = source->points + first;
        const double *points[PAGE_SLOTS];
        double distances[PAGE_SLOTS];
        int count = (int)MIN(source->point_count - first, PAGE_SLOTS);
        for (int i = 0; i < count; i++) points[i] = ref_point(refs[i], space->width);
        space->kernels->measure_points(space, &self->from, points, count, distances);
        for (int i = 0; i < count; i++) pool_add(self, &self->pool_count, (hit){distances[i], refs[i]});
    }
    self->search->points_examined += source->point_count;
    return ZNEAR_OK;
}

znear_status enumerator_open(search *search, const source *source, const reach *reach, const double *point,
                             cursor **out) {
    enumerator *self = malloc(sizeof *self);
    if (self == NULL) return FAIL_MEMORY();
    *self = (enumerator){
        .cursor = {enumerator_next, enumerator_bytes, enumerator_free},
        .search = search,
        .format = source->format,
        .reach = *reach,
        .outer_gap = space_outer_gap(source->format->space, reach->within),
        .inner_gap = reach->resumes ? space_inner_gap(source->format->space, reach->last_distance) : 0,
    };
    znear_status status = enumerator_restart(&self->cursor, source, point);
    if (status == ZNEAR_OK)
        *out = &self->cursor;
    else
        enumerator_free(&self->cursor);
    return status;
}
