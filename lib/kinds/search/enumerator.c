#include "kinds/search/enumerator.h"

#include "kinds/search/top_k.h"

/* The hole sinks to the bottom without a comparison that could mispredict, and the last part rises from there. */
static waiting_part heap_pop(enumerator *self) {
    waiting_part *heap = self->heap.data, last = heap[--self->heap_count];
    waiting_part top = heap[0];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < self->heap_count; at = child) {
        child += heap[child + 1].gap < heap[child].gap; /* At the end this reads `last`, which is harmless. */
        heap[at] = heap[child];
    }
    for (; at > 0 && heap[(at - 1) / 2].gap > last.gap; at = (at - 1) / 2) heap[at] = heap[(at - 1) / 2];
    heap[at] = last;
    return top;
}

/* ---- Runs ---- */

static const schema *schema_of(const enumerator *self) {
    return &self->search->context->schema;
}

znear_status enumerator_reserve_runs(enumerator *self) {
    return buffer_reserve(&self->runs, self->run_count + 17, sizeof(waiting_run));
}

void enumerator_push_run(enumerator *self, hit first, part added) {
    if (first.distance > self->limits.within || (self->limits.resumes && first.distance < self->limits.last_distance))
        return;
    waiting_run *runs = self->runs.data;
    size_t at = self->run_count++;
    for (; at > 0 && hit_before(schema_of(self), first, runs[(at - 1) / 2].first); at = (at - 1) / 2)
        runs[at] = runs[(at - 1) / 2];
    runs[at] = (waiting_run){first, added};
}

static waiting_run pop_run(enumerator *self) {
    waiting_run *runs = self->runs.data, top = runs[0], last = runs[--self->run_count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < self->run_count; at = child) {
        child += child + 1 < self->run_count && hit_before(schema_of(self), runs[child + 1].first, runs[child].first);
        if (!hit_before(schema_of(self), runs[child].first, last.first)) break;
        runs[at] = runs[child];
    }
    runs[at] = last;
    return top;
}

/* No point of the parts that wait by their gaps is nearer. */
static double least_unopened(const enumerator *self) {
    if (self->heap_count == 0) return INFINITY;
    return space_least_distance(&self->search->context->space, ((const waiting_part *)self->heap.data)->gap);
}

static bool run_is_next(const enumerator *self) {
    return UNLIKELY(self->run_count > 0) &&
           ((const waiting_run *)self->runs.data)->first.distance < least_unopened(self);
}

static znear_status open_run(enumerator *self) {
    waiting_run next = pop_run(self);
    self->search->blocks_examined++;
    znear_status status = self->open(self, next.part);
    if (status != ZNEAR_OK) enumerator_push_run(self, next.first, next.part);
    return status;
}

/* ---- The pool ---- */

INLINE void pool_add(enumerator *self, size_t *count, hit found) {
    ((hit *)self->pool.data)[*count] = found;
    const schema *schema = &self->search->context->schema;
    *count += !knn_limits_exclude(&self->limits, schema, found) &&
              (self->last_wanted.ref == NULL || hit_before(schema, found, self->last_wanted));
}

static void trace_page(block_trace *trace, int width, const page *page, int count) {
    if (trace->count == trace->room || count == 0) return;
    double *low = trace->lows + trace->count * width, *high = trace->highs + trace->count * width;
    for (int axis = 0; axis < width; axis++) {
        low[axis] = INFINITY;
        high[axis] = -INFINITY;
    }
    for (int slot = 0; slot < count; slot++)
        for (int axis = 0; axis < width; axis++) {
            double x = page_point(page, width, slot)[axis];
            low[axis] = MIN(low[axis], x);
            high[axis] = MAX(high[axis], x);
        }
    trace->count++;
}

void enumerator_pool_page(enumerator *self, const page *page, int count, slot_set slots) {
    const space *space = &self->search->context->space;
    self->search->points_examined += count;
    if (UNLIKELY(self->search->trace != NULL)) trace_page(self->search->trace, space->width, page, count);
    if (!filter_is_empty(&self->search->filter)) slots = filter_slots(&self->search->filter, page, slots);
    if (slots == 0) return;
    double distances[PAGE_SLOTS];
    space->kernels->measure_rows(space, &self->from, page_point(page, 0, 0), count, distances);
    size_t pooled = self->pool_count;
    while (slots != 0) {
        int slot = pop_bit(&slots);
        pool_add(self, &pooled, (hit){distances[slot], ref_of(page, slot)});
    }
    self->pool_count = pooled;
}

znear_status enumerator_pool_points(enumerator *self, const point_ref *refs, size_t count) {
    TRY(buffer_reserve(&self->pool, self->pool_count + count + 1, sizeof(hit)));
    for (size_t first = 0; first < count; first += PAGE_SLOTS) {
        double distances[PAGE_SLOTS];
        int some = (int)MIN(count - first, PAGE_SLOTS);
        measure_refs(self->search->context, &self->from, refs + first, some, distances);
        for (int i = 0; i < some; i++) pool_add(self, &self->pool_count, (hit){distances[i], refs[first + i]});
    }
    self->search->points_examined += count;
    return ZNEAR_OK;
}

/* Opens parts until the pool has gained `wanted` points. */
static znear_status open_parts(enumerator *self, size_t wanted) {
    uint32_t work = 1 + self->search->context->schema.width / 8;
    for (size_t goal = self->pool_count + wanted; self->heap_count + self->run_count > 0 && self->pool_count < goal;) {
        if (search_should_stop(self->search, work)) return FAIL_STOPPED();
        TRY(buffer_reserve(&self->heap, self->heap_count + 64, sizeof(waiting_part)));
        TRY(buffer_reserve(&self->pool, self->pool_count + 2 * (size_t)PAGE_SLOTS, sizeof(hit)));
        if (run_is_next(self)) {
            TRY(open_run(self));
            continue;
        }
        waiting_part next = heap_pop(self);
        if (next.gap > self->outer_gap) {
            self->heap_count = 0;
            continue;
        }
        if (self->heap_count > 0)
            prefetch_bytes(((const waiting_part *)self->heap.data)->part.address, self->prefetched_bytes);
        self->search->blocks_examined++;
        znear_status status = self->open(self, next.part);
        if (UNLIKELY(status != ZNEAR_OK)) {
            enumerator_push(self, next.gap, INFINITY, next.part);
            return status;
        }
    }
    return ZNEAR_OK;
}

/* A pool that swells without releasing is full of ties. If only so many points are wanted, the rest can go. */
static void thin_pool(enumerator *self) {
    size_t count = self->pool_count, most = self->limits.most;
    if (most == 0 || count < 4 * most + 256) return;
    hit *sorted = self->scratch.data;
    hits_sort_into(&self->search->context->schema, self->pool.data, count, sorted, (uint32_t *)(sorted + count));
    memcpy(self->pool.data, sorted, most * sizeof *sorted);
    self->pool_count = most;
    self->last_wanted = sorted[most - 1];
    self->outer_gap = space_outer_gap(&self->search->context->space, self->last_wanted.distance);
}

/* Moves the points nearer than every unopened part from the pool to the ready list, in order. */
static znear_status release_points(enumerator *self) {
    size_t count = self->pool_count, released = 0, kept = 0;
    TRY(buffer_reserve(&self->scratch, count + 1, sizeof(hit) + sizeof(uint32_t)));
    TRY(buffer_reserve(&self->ready, count + 1, sizeof(hit)));
    double frontier = least_unopened(self) * (1 + self->limits.eps);
    hit *pool = self->pool.data, *unsorted = self->scratch.data;
    const waiting_run *run = self->run_count > 0 ? self->runs.data : NULL;
    for (size_t i = 0; i < count; i++) {
        hit found = pool[i];
        bool ready = found.distance < frontier;
        if (UNLIKELY(run != NULL)) ready = ready && hit_before(schema_of(self), found, run->first);
        unsorted[released] = pool[kept] = found;
        released += ready;
        kept += !ready;
    }
    hits_sort_into(&self->search->context->schema, unsorted, released, self->ready.data,
                   (uint32_t *)(unsorted + count));
    self->pool_count = kept;
    self->ready_count = released;
    self->ready_given = 0;
    if (released == 0) thin_pool(self);
    return ZNEAR_OK;
}

static znear_status enumerator_next(hit_cursor *base, size_t most, const hit_columns *columns, size_t *count) {
    enum { LARGEST_ROUND = 8192 }; /* stays in the cache */

    enumerator *self = (enumerator *)base;
    int width = self->search->context->schema.width;
    for (;;) {
        const hit *ready = (const hit *)self->ready.data;
        size_t giving = MIN(self->ready_count - self->ready_given, most - *count);
        hit_columns to = *columns;
        for (size_t i = 0, at = *count, from = self->ready_given; i < giving; i++)
            hit_store(&to, at + i, ready[from + i], width);
        self->ready_given += giving;
        *count += giving;
        if (*count == most || self->heap_count + self->run_count + self->pool_count == 0) return ZNEAR_OK;
        /* A round reads the whole pool, so it must add a fair share of that. */
        TRY(open_parts(self, MAX(MIN(most - *count, LARGEST_ROUND), self->pool_count / 4)));
        TRY(release_points(self));
    }
}

static size_t enumerator_bytes(const hit_cursor *base) {
    const enumerator *self = (const enumerator *)base;
    return self->size + self->heap.capacity + self->runs.capacity + self->pool.capacity + self->ready.capacity +
           self->scratch.capacity;
}

static void enumerator_free(hit_cursor *base) {
    enumerator *self = (enumerator *)base;
    znear_free(self->heap.data);
    znear_free(self->runs.data);
    znear_free(self->pool.data);
    znear_free(self->ready.data);
    znear_free(self->scratch.data);
    znear_free(self);
}

znear_status enumerator_start(enumerator *self, const double *point) {
    self->heap_count = self->run_count = self->pool_count = self->ready_count = self->ready_given = 0;
    self->last_wanted.ref = NULL;
    self->outer_gap = space_outer_gap(&self->search->context->space, self->limits.within);
    space_probe(&self->search->context->space, point, &self->from);
    return buffer_reserve(&self->heap, 128, sizeof(waiting_part));
}

void *enumerator_new(size_t size, search *search, const knn_limits *limits, part_opener *open) {
    const space *space = &search->context->space;
    enumerator *self = znear_malloc(size);
    if (self == NULL) return NULL;
    memset(self, 0, offsetof(enumerator, from));
    self->cursor = (hit_cursor){.next = enumerator_next, .bytes = enumerator_bytes, .free = enumerator_free};
    self->search = search;
    self->open = open;
    self->size = size;
    self->limits = *limits;
    self->inner_gap = limits->resumes ? space_inner_gap(space, limits->last_distance) : space_least_gap(space);
    return self;
}

znear_status enumerator_finish_open(enumerator *self, znear_status status, hit_cursor **out) {
    if (status == ZNEAR_OK)
        *out = &self->cursor;
    else
        enumerator_free(&self->cursor);
    return status;
}
