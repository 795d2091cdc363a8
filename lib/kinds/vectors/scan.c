#include "kinds/vectors/scan.h"

static const char *codes_of(const folio *folio, const char *blocks, int size, size_t page_number) {
    return blocks != NULL ? code_block(blocks, size, page_number * PAGE_SLOTS)
                          : (const char *)header_of(folio_page(folio, page_number)) - 2 * code_block_bytes(size);
}

void sight_init(sight *sight, const space *space, const codebook *book, const double *point) {
    space_probe(space, point, &sight->probe);
    if (book->size > 0) codebook_encode_query(book, point, &sight->code);
}

/* In units of the code. */
static float reach_of(const space *space, const codebook *book, const best *best) {
    double tolerance = best->count == best->k ? space_gap_tolerance(space, best->reach->eps) : 1;
    return (float)(space_outer_gap(space, best->limit) / tolerance * book->scale);
}

/* Survivors wait for a few more, so that their vectors are fetched together. */
znear_status scroll_scan(const scroll *scroll, search *search, const sight *from, best *best) {
    enum { ENOUGH = 8 };

    const folio *folio = &scroll->folio;
    const codebook *book = scroll->book;
    const space *space = &search->ground->space;
    point_ref waiting[ENOUGH + PAGE_SLOTS];
    size_t count = 0, pages = folio_pages(folio);
    float reach = reach_of(space, book, best);
    for (size_t number = 0; number < pages; number++) {
        slot_set slots = low_bits(folio_rows_in(folio, number));
        if (book->size > 0)
            slots &= book->kernels->within(codes_of(folio, scroll->blocks, book->size, number), book->size, &from->code,
                                           reach, NULL);
        if (slots != 0) {
            const page *page = folio_page(folio, number);
            if (!filter_is_empty(&search->filter)) slots = filter_slots(&search->filter, page, slots);
            while (slots != 0) waiting[count++] = ref_of(page, pop_bit(&slots));
        }
        if (count < ENOUGH && number % 256 != 255 && number + 1 < pages) continue;
        best_measure(best, search, &from->probe, waiting, count);
        if (search_should_stop(search, (uint32_t)(count < ENOUGH ? 64 : 1 + count * space->width / 512)))
            return FAIL_STOPPED();
        reach = reach_of(space, book, best);
        count = 0;
    }
    search->blocks_examined += pages;
    return ZNEAR_OK;
}

/* Only a single page has a bound. */
static void page_gaps(const scout *scout, const probe *from, part run, double *near, double *far) {
    (void)from;
    const scroll_scout *self = (const scroll_scout *)scout;
    const codebook *book = self->book;
    *near = 0;
    *far = INFINITY;
    if (run.count > 1 || book->size == 0) return;
    const char *blocks = codes_of(&scout->folio, self->blocks, book->size, run.first);
    float squares[PAGE_SLOTS], least = INFINITY;
    book->kernels->within(blocks, book->size, &self->from, 0, squares);
    for (int slot = 0, count = folio_rows_in(&scout->folio, run.first); slot < count; slot++) {
        const code_tail *tail = code_tail_of(code_block(blocks, book->size, (size_t)slot), book->size);
        least = MIN(least, sqrtf(squares[slot]) - tail->slack[slot % CODES]);
    }
    *near = MAX(least - self->from.slack, 0) / book->scale;
}

void scroll_scout_init(scroll_scout *scout, const scroll *scroll, const double *point) {
    *scout = (scroll_scout){{sizeof *scout, scroll->folio, page_gaps}, scroll->book, scroll->blocks};
    if (point != NULL && scroll->book->size > 0) codebook_encode_query(scroll->book, point, &scout->from);
}

znear_status scroll_open_nearest(const scroll *scroll, search *search, const reach *reach, const double *point,
                                 cursor **out) {
    scroll_scout scout;
    scroll_scout_init(&scout, scroll, point);
    return folio_open_nearest(search, &scout.scout, reach, point, out);
}

znear_status scroll_open_range(const scroll *scroll, search *search, const region *region, cursor **out) {
    scroll_scout scout;
    scroll_scout_init(&scout, scroll, region->shape == ZNEAR_BALL ? region->centre.vector : NULL);
    return folio_open_range(search, &scout.scout, region, out);
}
