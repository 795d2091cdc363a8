/* Each page meets all the queries while it is in the cache, in up to three stages:
 *
 *     stored codes   are short and ready, but rule out little if the points spread along many axes
 *     full codes     rule out nearly all, but must be made, which pays only if enough queries share them
 *     distances      of the survivors
 *
 * Both sorts of code give true lower bounds, so which stages run changes the time and never an exact answer.
 *
 * A few queries that need no full codes share only the cache: they scan a slab of pages one after another. */
#include "kinds/vectors/batch_scan.h"

#include <float.h>

#include "kinds/vectors/batch_kernels.h"

ISA_TABLE(batch_kernels, batch_kernel_table);

typedef struct batch_scan {
    const coded_pages *coded;
    const batch_kernels *kernels;
    search *search;
    const encoded_query *queries;
    top_k *tops;
    size_t count;

    survivors *list; /* of the page in hand */
    size_t listed;

    page_codes stored, full;
    scaled_code *stored_queries, *full_queries;

    /* These are made when full codes are first wanted. */
    char *full_memory;
    codebook frame; /* centres and scales; it has no axes */
    float *centred;
    int8_t *point_bytes;

    size_t encoded_pages; /* that have had full codes */
    double credit;        /* the cycles that the stored codes have lately saved */
    size_t resting_pages; /* for which they are not to be tried */
} batch_scan;

/* Full codes take no advantage of eps: they leave too few points for that to save much. */
static void update_thresholds(batch_scan *self, size_t query) {
    const top_k *top = &self->tops[query];
    scaled_code *stored = &self->stored_queries[query], *full = &self->full_queries[query];
    if (self->stored.size > 0)
        stored->threshold = code_threshold(self->coded->book, stored->offset, stored->unit, top, top->limits->eps);
    if (self->full_memory != NULL) full->threshold = code_threshold(&self->frame, full->offset, full->unit, top, 0);
}

/* Adds what only a query has. Its slack stays finite, since under dot it is multiplied by lengths that may be 0. */
static scaled_code query_code(scaled_code scaled, const code *from) {
    scaled.slack = MIN(scaled.slack, FLT_MAX);
    scaled.length = sqrtf((float)scaled.square) * scaled.step + scaled.slack;
    scaled.offset = from->offset;
    scaled.unit = from->unit;
    return scaled;
}

/* ---- Full codes ---- */

/* With no codebook, the first page gives the centre and the scale. Any would be correct. */
static void fit_frame(batch_scan *self, double *mean) {
    const double least_extent = 0x1p-900; /* so that the scale stays finite */
    const space *space = &self->search->context->space;
    codebook *frame = &self->frame;
    *frame = (codebook){.kernels = vector_kernels_for(space),
                        .dimension = space->width,
                        .cosine = space->metric == ZNEAR_COSINE,
                        .space = space,
                        .mean = memset(mean, 0, (size_t)space->width * sizeof *mean)};
    int rows = page_array_rows_in(&self->coded->pages, 0);
    double extent = least_extent;
    for (int row = 0; row < rows; row++) {
        point_ref point = page_array_ref(&self->coded->pages, (size_t)row);
        const double *vector = codebook_vector(frame, point);
        double weight = codebook_weight(frame, point, self->centred);
        for (int axis = 0; axis < space->width; axis++) {
            double coordinate = stored_coordinate(space->single, vector, axis) * weight;
            mean[axis] += coordinate / rows;
            extent = MAX(extent, fabs(coordinate));
        }
    }
    frame->scale = 0x1p28 / extent; /* Far from the origin, points differ by a small share of their extent. */
}

/* The code of self->centred, whose square is given. A vector too far out for floats has no bound. */
static scaled_code full_code(const batch_scan *self, float square, int8_t *bytes) {
    if (!(square < FARTHEST_SQUARE))
        return (scaled_code){.bytes = memset(bytes, 0, (size_t)self->full.size), .slack = INFINITY};
    float error;
    scaled_code code = self->kernels->quantize(self->centred, self->full.size, bytes, &error);
    code.slack = codebook_slack(&self->frame, square, error);
    return code;
}

static znear_status prepare_full_codes(batch_scan *self) {
    size_t size = (size_t)self->full.size;
    size_t block_bytes = code_blocks_bytes(self->full.size, PAGE_SLOTS);
    size_t fixed_bytes = block_bytes + size * (sizeof(float) + sizeof(double) + 1);
    self->full_memory = allocate_large(fixed_bytes + self->count * size);
    if (self->full_memory == NULL) return FAIL_MEMORY();
    self->full.blocks = memset(self->full_memory, 0, fixed_bytes);
    self->centred = (float *)(self->full_memory + block_bytes);
    double *mean = (double *)(self->centred + size);
    self->point_bytes = (int8_t *)(mean + size);
    int8_t *query_bytes = self->point_bytes + size;

    if (self->coded->book->size > 0)
        self->frame = *self->coded->book;
    else
        fit_frame(self, mean);
    self->frame.size = 0;
    for (size_t query = 0; query < self->count; query++) {
        code from = {0};
        float square = codebook_centre_query(&self->frame, self->queries[query].probe.vector, self->centred, &from);
        self->full_queries[query] = query_code(full_code(self, square, query_bytes + query * size), &from);
        update_thresholds(self, query);
    }
    return ZNEAR_OK;
}

/* The other slots keep older codes, which no entry of the list asks about. */
static void encode_page(batch_scan *self, const page *page, slot_set slots) {
    int size = self->full.size;
    self->encoded_pages++;
    while (slots != 0) {
        int slot = pop_bit(&slots);
        float square = codebook_centre(&self->frame, ref_of(page, slot), self->centred);
        scaled_code code = full_code(self, square, self->point_bytes);
        code_tail *tail = code_store_bytes(self->full_memory, size, (size_t)slot, code.bytes);
        tail->square[slot % CODES] = code.square;
        tail->slack[slot % CODES] = code.slack;
        self->full.steps[slot] = code.step;
    }
}

/* ---- Costs, in rough cycles ---- */

static double prune_cost(const batch_scan *self, int size, size_t entries) {
    return (double)entries * self->kernels->prune_cost * (size + 32) / CODES;
}

static double measure_cost(const batch_scan *self, size_t pairs) {
    return (double)pairs * (40 + self->full.size / 3.0);
}

static double encode_cost(const batch_scan *self, size_t vectors) {
    return (double)vectors * (300 + 1.5 * self->full.size);
}

static double full_codes_cost(const batch_scan *self, slot_set slots, size_t entries) {
    return encode_cost(self, (size_t)__builtin_popcount(slots)) + prune_cost(self, self->full.size, entries);
}

/* Given what they would save on page `number`. They rule out nothing until the queries have limits, and the pages that
 * remain must repay preparing the queries. */
static bool full_codes_pay(const batch_scan *self, size_t number, double saving) {
    if (saving <= 0 || self->tops[self->list[0].query].limit == INFINITY) return false;
    size_t pages_left = page_array_count(&self->coded->pages) - number;
    return self->full_memory != NULL || saving * (double)pages_left > encode_cost(self, self->count + 2 * PAGE_SLOTS);
}

/* Stored codes rest for a while whenever they have cost more than they saved. `cost` is that of the stages after them,
 * for one page. */
static void judge_stored_codes(batch_scan *self, double cost) {
    enum { REMEMBERED_PAGES = 4, RESTING_PAGES = 24 };

    double without = full_codes_cost(self, UINT32_MAX, self->count);
    double with = prune_cost(self, self->stored.size, self->count) + cost;
    self->credit = MIN(self->credit + without - with, REMEMBERED_PAGES * without);
    if (self->credit >= 0) return;
    self->credit = 0;
    self->resting_pages = RESTING_PAGES;
}

/* ---- A page ---- */

static slot_set listed_slots(const batch_scan *self) {
    slot_set slots = 0;
    for (size_t i = 0; i < self->listed; i++) slots |= self->list[i].slots;
    return slots;
}

/* Leaves only `slots` in the list, and returns how many pairs of a query and a point it then has. */
static size_t restrict_list(batch_scan *self, slot_set slots) {
    size_t kept = 0, pairs = 0;
    for (size_t i = 0; i < self->listed; i++) {
        survivors entry = {self->list[i].query, self->list[i].slots & slots};
        self->list[kept] = entry;
        kept += entry.slots != 0;
        pairs += (size_t)__builtin_popcount(entry.slots);
    }
    self->listed = kept;
    return pairs;
}

static void list_all(batch_scan *self, slot_set slots) {
    self->listed = slots != 0 ? self->count : 0;
    for (size_t query = 0; query < self->listed; query++) self->list[query] = (survivors){(uint32_t)query, slots};
}

static znear_status measure_survivors(batch_scan *self, const page *page) {
    for (size_t i = 0; i < self->listed; i++) {
        survivors entry = self->list[i];
        point_ref refs[PAGE_SLOTS];
        size_t count = 0;
        while (entry.slots != 0) refs[count++] = ref_of(page, pop_bit(&entry.slots));
        top_k_measure(&self->tops[entry.query], self->search, &self->queries[entry.query].probe, refs, count);
        update_thresholds(self, entry.query);
        if (search_should_stop(self->search, (uint32_t)(1 + count * self->full.size / 512))) return FAIL_STOPPED();
    }
    return ZNEAR_OK;
}

static slot_set matches_among(const batch_scan *self, const page *page, slot_set slots) {
    const filter *filter = &self->search->filter;
    return slots == 0 || filter_is_empty(filter) ? slots : filter_slots(filter, page, slots);
}

/* A tile reads two blocks at once, and their tails first, which the processor does not foresee. */
static void prefetch_codes(const batch_scan *self, size_t number) {
    if (number >= page_array_count(&self->coded->pages)) return;
    prefetch_bytes(coded_pages_codes(self->coded, number), code_blocks_bytes(self->stored.size, PAGE_SLOTS));
}

/* These two fill the list, set *slots to the points that it names, and return how many pairs it has. */
static size_t list_by_stored_codes(batch_scan *self, size_t number, const page *page, slot_set *slots) {
    enum { PAGES_AHEAD = 2 };

    list_all(self, *slots);
    prefetch_codes(self, number + PAGES_AHEAD);
    self->stored.blocks = coded_pages_codes(self->coded, number);
    self->listed = self->kernels->prune(&self->stored, self->stored_queries, self->list, self->listed);
    *slots = matches_among(self, page, listed_slots(self));
    return restrict_list(self, *slots);
}

static size_t list_matches(batch_scan *self, const page *page, slot_set *slots) {
    *slots = matches_among(self, page, *slots);
    list_all(self, *slots);
    return self->count * (size_t)__builtin_popcount(*slots);
}

static znear_status scan_page(batch_scan *self, size_t number) {
    const page *page = page_array_at(&self->coded->pages, number);
    slot_set slots = low_bits(page_array_rows_in(&self->coded->pages, number));
    bool uses_stored = self->stored.size > 0 && self->resting_pages == 0;
    self->resting_pages -= self->resting_pages > 0;
    size_t pairs = uses_stored ? list_by_stored_codes(self, number, page, &slots) : list_matches(self, page, &slots);

    double by_measuring = measure_cost(self, pairs);
    double by_full_codes = pairs > 0 ? full_codes_cost(self, slots, self->listed) : 0;
    if (uses_stored) judge_stored_codes(self, MIN(by_measuring, by_full_codes));
    bool uses_full = full_codes_pay(self, number, by_measuring - by_full_codes);
    size_t products = self->count * (size_t)(uses_full ? self->full.size : self->stored.size);
    if (search_should_stop(self->search, (uint32_t)(1 + products / 2048))) return FAIL_STOPPED();
    if (uses_full) {
        if (self->full_memory == NULL) TRY(prepare_full_codes(self));
        encode_page(self, page, slots);
        self->listed = self->kernels->prune(&self->full, self->full_queries, self->list, self->listed);
    }
    return measure_survivors(self, page);
}

/* ---- A group of queries ---- */

/* These two scan a slab, and say whether full codes seem to pay there. */
static znear_status scan_in_turn(batch_scan *self, run slab, bool *wants_full_codes) {
    uint64_t before = self->search->points_examined;
    for (size_t query = 0; query < self->count; query++) {
        TRY(coded_pages_scan_run(self->coded, slab, self->search, &self->queries[query], &self->tops[query]));
        update_thresholds(self, query);
    }
    size_t pairs = self->search->points_examined - before;
    *wants_full_codes = measure_cost(self, pairs) > slab.count * full_codes_cost(self, UINT32_MAX, self->count);
    return ZNEAR_OK;
}

static znear_status scan_together(batch_scan *self, run slab, bool *wants_full_codes) {
    size_t before = self->encoded_pages;
    for (size_t i = 0; i < slab.count; i++) TRY(scan_page(self, slab.first + i));
    self->search->blocks_examined += slab.count * self->count;
    *wants_full_codes = self->encoded_pages - before > slab.count / 2;
    return ZNEAR_OK;
}

/* The first slab is short, since nothing is known yet. */
static znear_status scan_slabs(batch_scan *self) {
    enum { FIRST_SLAB_PAGES = 4, SLAB_PAGES = 64 };

    uint32_t page_count = (uint32_t)page_array_count(&self->coded->pages);
    bool is_small = self->count < self->kernels->least_group && self->stored.size > 0;
    bool wants_full_codes = false;
    for (uint32_t first = 0, most = FIRST_SLAB_PAGES; first < page_count; first += most, most = SLAB_PAGES) {
        run slab = {first, MIN(page_count - first, most)};
        TRY(is_small && !wants_full_codes ? scan_in_turn(self, slab, &wants_full_codes)
                                          : scan_together(self, slab, &wants_full_codes));
    }
    return ZNEAR_OK;
}

znear_status coded_pages_scan_batch(const coded_pages *coded, search *search, const encoded_query *queries, top_k *tops,
                                    size_t count) {
    const space *space = &search->context->space;
    if (count == 1 || coded->pages.rows <= PAGE_SLOTS) {
        for (size_t query = 0; query < count; query++)
            TRY(coded_pages_scan(coded, search, &queries[query], &tops[query]));
        return ZNEAR_OK;
    }
    scaled_code *codes = znear_calloc(count, 2 * sizeof(scaled_code) + sizeof(survivors));
    if (codes == NULL) return FAIL_MEMORY();
    bool is_dot = space->metric == ZNEAR_DOT;
    batch_scan self = {.coded = coded,
                       .kernels = batch_kernel_table[code_isa(space)],
                       .search = search,
                       .queries = queries,
                       .tops = tops,
                       .count = count,
                       .list = (survivors *)(codes + 2 * count),
                       .stored = {.size = coded->book->size, .is_dot = is_dot},
                       .full = {.size = (int)round_up((size_t)space->width, CODES), .is_dot = is_dot},
                       .stored_queries = codes,
                       .full_queries = codes + count,
                       .credit = INFINITY};
    for (int slot = 0; slot < PAGE_SLOTS; slot++) self.stored.steps[slot] = 1;
    for (size_t query = 0; query < count && self.stored.size > 0; query++) {
        const code *code = &queries[query].code;
        scaled_code scaled = {code->bytes, code->square, code->sum, 1, code->slack, .lost = (float)code->lost};
        self.stored_queries[query] = query_code(scaled, code);
        update_thresholds(&self, query);
    }
    znear_status status = scan_slabs(&self);
    znear_free(self.full_memory);
    znear_free(codes);
    return status;
}

/* ---- A batch ---- */

/* Groups are of even size, since each pays for its own full codes. */
static size_t group_size(const space *space, const knn_batch *batch) {
    enum { MOST_QUERIES = 1024, MOST_BYTES = 4 << 20 };

    size_t query_bytes = sizeof(encoded_query) + (size_t)batch->k * sizeof(hit) + (size_t)space->width;
    size_t most = MIN(MAX(MOST_BYTES / query_bytes, 1), MOST_QUERIES);
    size_t groups = round_up(batch->count, most) / most;
    return round_up(batch->count, groups) / groups;
}

/* Leaves `top` empty, but with a limit. Where the points have little structure a head start examines a large share of
 * them, which costs a large group more than it saves; then *start becomes NULL. */
static znear_status take_head_start(const head_start **start, const coded_pages *coded, search *search, size_t group,
                                    const double *point, encoded_query *from, top_k *top) {
    enum { LARGE_GROUP = 8, LARGE_SHARE = 8, FEW_PER_NEIGHBOUR = 500 };

    uint64_t before = search->points_examined;
    TRY((*start)->find((*start)->context, point, from, top));
    top->count = 0;
    uint64_t examined = search->points_examined - before;
    bool is_costly = examined > coded->pages.rows / LARGE_SHARE && examined > FEW_PER_NEIGHBOUR * top->k;
    if (is_costly && group >= LARGE_GROUP) *start = NULL;
    return ZNEAR_OK;
}

/* `queries` has room for a group of them, then for their top_k, and then for their hits. */
static znear_status answer_groups(const coded_pages *coded, search *search, const knn_batch *batch,
                                  const head_start *start, size_t group, encoded_query *queries) {
    const index_context *context = search->context;
    size_t k = (size_t)batch->k;
    top_k *tops = (top_k *)(queries + group);
    hit *room = (hit *)(tops + group);
    for (size_t first = 0; first < batch->count; first += group) {
        size_t count = MIN(batch->count - first, group);
        for (size_t i = 0; i < count; i++) {
            const double *point = batch->points + (first + i) * context->space.width;
            tops[i] = top_k_begin(&context->schema, batch->limits, room + i * k, k);
            if (batch->caps != NULL) tops[i].limit = MIN(tops[i].limit, batch->caps[first + i]);
            if (start != NULL)
                TRY(take_head_start(&start, coded, search, group, point, &queries[i], &tops[i]));
            else
                encoded_query_init(&queries[i], &context->space, coded->book, point);
            if (search_should_stop(search, 1 + (uint32_t)context->space.width / 64)) return FAIL_STOPPED();
        }
        TRY(coded_pages_scan_batch(coded, search, queries, tops, count));
        for (size_t i = 0; i < count; i++) top_k_answer(&tops[i], batch, first + i);
    }
    return ZNEAR_OK;
}

znear_status coded_pages_nearest(const coded_pages *coded, search *search, const knn_batch *batch,
                                 const head_start *start) {
    if (batch->count == 0) return ZNEAR_OK;
    size_t group = group_size(&search->context->space, batch);
    void *memory = znear_malloc(group * (sizeof(encoded_query) + sizeof(top_k) + (size_t)batch->k * sizeof(hit)));
    if (memory == NULL) return FAIL_MEMORY();
    znear_status status = answer_groups(coded, search, batch, start, group, memory);
    znear_free(memory);
    return status;
}
