#include "kinds/vectors/exact_scan.h"

static const char *codes_of(const page_array *pages, const char *blocks, int size, size_t page_number) {
    return blocks != NULL ? code_block(blocks, size, page_number * PAGE_SLOTS)
                          : (const char *)header_of(page_array_at(pages, page_number)) - 2 * code_block_bytes(size);
}

const char *coded_pages_codes(const coded_pages *coded, size_t page_number) {
    return codes_of(&coded->pages, coded->blocks, coded->book->size, page_number);
}

void encoded_query_init(encoded_query *query, const space *space, const codebook *book, const double *point) {
    space_probe(space, point, &query->probe);
    if (book->size > 0) codebook_encode_query(book, point, &query->code);
}

static bool has_bounds(const codebook *book, const code *from) {
    return book->size > 0 && (book->space->metric != ZNEAR_DOT || from->unit > 0);
}

float code_threshold(const codebook *book, double offset, double unit, const top_k *top, double eps) {
    const space *space = book->space;
    if (space->metric == ZNEAR_DOT) return unit > 0 ? (float)((-top->limit - offset) / unit) : -INFINITY;
    double tolerance = top->count == top->k ? space_gap_tolerance(space, eps) : 1;
    return (float)(space_outer_gap(space, top->limit) / tolerance * book->scale);
}

typedef slot_set page_test(const char *blocks, int size, const code *from, float threshold, float *values);

/* Survivors wait for a few more, so that their vectors are fetched together. */
znear_status coded_pages_scan_run(const coded_pages *coded, run slab, search *search, const encoded_query *from,
                                  top_k *top) {
    enum { ENOUGH = 8 };

    const page_array *pages = &coded->pages;
    const codebook *book = coded->book;
    const space *space = &search->context->space;
    point_ref waiting[ENOUGH + PAGE_SLOTS];
    size_t count = 0, end = (size_t)slab.first + slab.count;
    bool prunes = has_bounds(book, &from->code);
    page_test *test = !prunes                      ? NULL
                      : space->metric == ZNEAR_DOT ? book->kernels->dots_at_least
                                                   : book->kernels->within;
    float threshold = prunes ? code_threshold(book, from->code.offset, from->code.unit, top, top->limits->eps) : 0;
    for (size_t number = slab.first; number < end; number++) {
        slot_set slots = low_bits(page_array_rows_in(pages, number));
        if (prunes) slots &= test(coded_pages_codes(coded, number), book->size, &from->code, threshold, NULL);
        if (slots != 0) {
            const page *page = page_array_at(pages, number);
            if (!filter_is_empty(&search->filter)) slots = filter_slots(&search->filter, page, slots);
            while (slots != 0) waiting[count++] = ref_of(page, pop_bit(&slots));
        }
        if (count < ENOUGH && number % 256 != 255 && number + 1 < end) continue;
        top_k_measure(top, search, &from->probe, waiting, count);
        if (search_should_stop(search, (uint32_t)(count < ENOUGH ? 64 : 1 + count * space->width / 512)))
            return FAIL_STOPPED();
        threshold = prunes ? code_threshold(book, from->code.offset, from->code.unit, top, top->limits->eps) : 0;
        count = 0;
    }
    search->blocks_examined += slab.count;
    return ZNEAR_OK;
}

znear_status coded_pages_scan(const coded_pages *coded, search *search, const encoded_query *from, top_k *top) {
    return coded_pages_scan_run(coded, (run){0, (uint32_t)page_array_count(&coded->pages)}, search, from, top);
}

static double least_dot_distance(const codebook *book, const char *blocks, int count, const code *from) {
    float bounds[PAGE_SLOTS], most = -INFINITY;
    book->kernels->dots_at_least(blocks, book->size, from, 0, bounds);
    for (int slot = 0; slot < count; slot++) most = MAX(most, bounds[slot]);
    return -(from->offset + most * from->unit);
}

/* Only a single page has a bound. */
static void page_gaps(const page_bounds *bounds, const probe *from, part run, double *near, double *far) {
    (void)from;
    const code_bounds *self = (const code_bounds *)bounds;
    const codebook *book = self->book;
    *near = -INFINITY; /* Under dot, even 0 would be a claim. */
    *far = INFINITY;
    if (run.count > 1 || !has_bounds(book, &self->from)) return;
    const char *blocks = codes_of(&bounds->pages, self->blocks, book->size, run.first);
    if (book->space->metric == ZNEAR_DOT) {
        *near = least_dot_distance(book, blocks, page_array_rows_in(&bounds->pages, run.first), &self->from);
        return;
    }
    float squares[PAGE_SLOTS], least = INFINITY;
    book->kernels->within(blocks, book->size, &self->from, 0, squares);
    for (int slot = 0, count = page_array_rows_in(&bounds->pages, run.first); slot < count; slot++) {
        const code_tail *tail = code_tail_of(code_block(blocks, book->size, (size_t)slot), book->size);
        least = MIN(least, sqrtf(squares[slot]) - tail->slack[slot % CODES]);
    }
    *near = MAX(least - self->from.slack, 0) / book->scale;
}

void code_bounds_init(code_bounds *bounds, const coded_pages *coded, const double *point) {
    *bounds = (code_bounds){{sizeof *bounds, coded->pages, page_gaps}, coded->book, coded->blocks};
    if (point != NULL && coded->book->size > 0) codebook_encode_query(coded->book, point, &bounds->from);
}

znear_status coded_pages_open_nearest(const coded_pages *coded, search *search, const knn_limits *limits,
                                      const double *point, hit_cursor **out) {
    code_bounds bounds;
    code_bounds_init(&bounds, coded, point);
    return page_array_open_nearest(search, &bounds.bounds, limits, point, out);
}

znear_status coded_pages_open_range(const coded_pages *coded, search *search, const region *region, hit_cursor **out) {
    code_bounds bounds;
    code_bounds_init(&bounds, coded, shape_of(region)->judge_gaps != NULL ? region->centre.vector : NULL);
    return page_array_open_range(search, &bounds.bounds, region, out);
}
