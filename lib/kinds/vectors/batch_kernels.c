/* The hot loops of a batch scan, compiled once per instruction set. */
#include "kinds/vectors/batch_kernels.h"

#include "kernels/kernels.h"
#include "kernels/simd.h"

/* ---- Full codes ---- */

static scaled_code quantize(const float *centred, int size, int8_t *bytes, float *error) {
    const float least_extent = 0x1p-16F; /* so that products of steps do not underflow */
    ints negated = ints_all(0);          /* Magnitudes compare as their bits do. */
    for (int at = 0; at < size; at += FLOATS)
        negated = ints_min(negated, -(ints)floats_abs(*(const floats *)(centred + at)));
    float extent = ((floats)-ints_least(negated))[0];
    float step = MAX(extent, least_extent) / INT8_MAX;
    float per_step = 1 / step;

    ints squares = {0}, sums = {0};
    floats errors = {0};
    for (int at = 0; at < size; at += FLOATS) {
        floats x = *(const floats *)(centred + at);
        floats rounded = floats_round(x * per_step);
        floats lost = x - rounded * step;
        ints whole = __builtin_convertvector(rounded, ints);
        floats_store_bytes(bytes + at, rounded);
        squares += whole * whole;
        sums += whole;
        errors = floats_muladd(lost, lost, errors);
    }
    *error = floats_total(errors);
    return (scaled_code){bytes, ints_total(squares), ints_total(sums), step};
}

/* ---- Products ---- */

/* A tile's sums fill half the registers. */
enum { TILE_VECTORS = 2, TILE_SLOTS = TILE_VECTORS * FLOATS, TILE_QUERIES = FLOATS == 16 ? 8 : 4 };

/* A squared distance comes from two squares and a product in floats, with an error of less than 2^-21 of the squares.
 * So with squares that are this much too small, it is never too large. */
static const float SHRINK = 1 - 0x1p-20F;

/* What the bound needs of each point, ready for all the queries. */
typedef struct page_terms {
    float squares[PAGE_SLOTS], steps[PAGE_SLOTS], slacks[PAGE_SLOTS];
    float lengths[PAGE_SLOTS], losts[PAGE_SLOTS]; /* under dot */
} ALIGNED page_terms;

INLINE void find_terms(const page_codes *page, page_terms *terms) {
    for (int slot = 0; slot < PAGE_SLOTS; slot += FLOATS) {
        const code_tail *tail = code_tail_of(code_block(page->blocks, page->size, (size_t)slot), page->size);
        floats squares = __builtin_convertvector(*(const ints *)(tail->square + slot % CODES), floats);
        floats steps = *(const floats *)(page->steps + slot);
        *(floats *)(terms->squares + slot) = squares * steps * steps * SHRINK;
        *(floats *)(terms->steps + slot) = steps;
        *(floats *)(terms->slacks + slot) = *(const floats *)(tail->slack + slot % CODES);
        if (!page->is_dot) continue;
        *(floats *)(terms->lengths + slot) = floats_sqrt(squares) * steps;
        *(floats *)(terms->losts + slot) = __builtin_convertvector(*(const ints *)(tail->lost + slot % CODES), floats);
    }
}

INLINE floats terms_at(const float *terms, int slot) {
    return *(const floats *)(terms + slot);
}

/* A bit for each point from `slot` on that may be within the radius. `products` are of its code and the query's bytes.
 */
INLINE uint32_t may_be_within(const page_terms *terms, int slot, const scaled_code *query, floats products) {
    float own_square = (float)query->square * query->step * query->step * SHRINK;
    floats gaps = floats_muladd(products, floats_all(-2 * query->step), terms_at(terms->squares, slot) + own_square);
    floats allowed = terms_at(terms->slacks, slot) + (query->threshold + query->slack);
    return floats_at_most(gaps, allowed * allowed);
}

/* The same under dot, by the bound of dots_at_least(). */
INLINE uint32_t may_reach(const page_terms *terms, int slot, const scaled_code *query, floats products) {
    floats error = terms_at(terms->slacks, slot) * query->length + terms_at(terms->lengths, slot) * query->slack;
    error += terms_at(terms->losts, slot) * query->lost;
    floats bound = products * query->step + (error * DOT_MARGIN + 1);
    return floats_at_most(floats_all(query->threshold), bound);
}

/* Adds to `near` what `height` queries cannot rule out among TILE_SLOTS points. */
INLINE void multiply_tile(int height, const page_codes *page, const page_terms *terms, int first_slot,
                          const scaled_code *const *queries, slot_set *near) {
    const char *lines[TILE_VECTORS];
    ints dots[TILE_QUERIES][TILE_VECTORS];
#pragma GCC unroll 2
    for (int v = 0; v < TILE_VECTORS; v++) {
        size_t slot = (size_t)first_slot + (size_t)v * FLOATS;
        lines[v] = code_block(page->blocks, page->size, slot) + slot % CODES * 4;
#pragma GCC unroll 8
        for (int row = 0; row < height; row++) dots[row][v] = ints_all(-DOT4_BIAS * queries[row]->sum);
    }
    ASSUME(page->size > 0);
    for (ptrdiff_t at = 0; at < page->size; at += 4) {
#pragma GCC unroll 8
        for (int row = 0; row < height; row++) {
            int32_t four;
            memcpy(&four, queries[row]->bytes + at, 4);
#pragma GCC unroll 2
            for (int v = 0; v < TILE_VECTORS; v++)
                dots[row][v] = ints_dot4(dots[row][v], *(const ints *)(lines[v] + at * CODES), ints_all(four));
        }
    }
#pragma GCC unroll 8
    for (int row = 0; row < height; row++)
#pragma GCC unroll 2
        for (int v = 0; v < TILE_VECTORS; v++) {
            int slot = first_slot + v * FLOATS;
            floats products = __builtin_convertvector(dots[row][v], floats) * terms_at(terms->steps, slot);
            uint32_t lanes = page->is_dot ? may_reach(terms, slot, queries[row], products)
                                          : may_be_within(terms, slot, queries[row], products);
            near[row] |= lanes << slot;
        }
}

/* Moves what is left of `height` entries to `kept`, which is not beyond them, and returns the end of those. */
INLINE survivors *prune_entries(int height, const page_codes *page, const page_terms *terms, const scaled_code *queries,
                                const survivors *entries, survivors *kept) {
    const scaled_code *chosen[TILE_QUERIES];
    slot_set near[TILE_QUERIES] = {0};
#pragma GCC unroll 8
    for (int row = 0; row < height; row++) chosen[row] = &queries[entries[row].query];
    for (int slot = 0; slot < PAGE_SLOTS; slot += TILE_SLOTS) multiply_tile(height, page, terms, slot, chosen, near);
#pragma GCC unroll 8
    for (int row = 0; row < height; row++) {
        slot_set slots = entries[row].slots & near[row];
        *kept = (survivors){entries[row].query, slots};
        kept += slots != 0;
    }
    return kept;
}

static size_t prune(const page_codes *page, const scaled_code *queries, survivors *list, size_t count) {
    page_terms terms;
    find_terms(page, &terms);
    survivors *kept = list;
    size_t at = 0;
    for (; at + TILE_QUERIES <= count; at += TILE_QUERIES)
        kept = prune_entries(TILE_QUERIES, page, &terms, queries, list + at, kept);
    for (; TILE_QUERIES > 4 && at + 4 <= count; at += 4)
        kept = prune_entries(4, page, &terms, queries, list + at, kept);
    switch (count - at) {
    case 3: kept = prune_entries(3, page, &terms, queries, list + at, kept); break;
    case 2: kept = prune_entries(2, page, &terms, queries, list + at, kept); break;
    case 1: kept = prune_entries(1, page, &terms, queries, list + at, kept); break;
    default: break;
    }
    return (size_t)(kept - list);
}

const batch_kernels PER_ISA(batch_kernel_table) = {
    .quantize = quantize,
    .prune = prune,
    .prune_cost = FLOATS == 16  ? 4
                  : FLOATS == 8 ? 16
                                : 48,
    .least_group = FLOATS == 16  ? 8
                   : FLOATS == 8 ? 64
                                 : 256,
};
