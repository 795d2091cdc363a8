/* Chan's search of a sorted array. */
#include "kinds/array/array.h"
#include "kinds/search/top_k.h"

typedef struct array_search {
    const array *array;
    search *search;
    top_k top;
    bool stopped;
    double gap; /* within which a better hit may lie */
    uint64_t query[ARRAY_DIMS], low[ARRAY_DIMS],
        high[ARRAY_DIMS]; /* grid cells: of the query, and of the corners of the cube within `gap` */
    probe from;
} array_search;

/* Runs this short cost less to measure than to halve. */
enum { FEW = PAGE_SLOTS };

INLINE void narrow(kernel_shape shape, array_search *state) {
    const space *space = &state->search->context->space;
    state->gap = space_outer_gap(space, state->top.limit);
    if (state->top.count == state->top.k) state->gap /= space_gap_tolerance(space, state->top.limits->eps);
    cell_of_key(shape.dims, state->array, state->from.key, -state->gap, state->low);
    cell_of_key(shape.dims, state->array, state->from.key, state->gap, state->high);
}

/* Those of the rows from `row` up to `end` that lie in the same page and pass the filter. */
INLINE slot_set passing_from(const array_search *state, size_t row, size_t end) {
    const filter *filter = &state->search->filter;
    int slot = (int)(row % PAGE_SLOTS);
    slot_set slots = low_bits((int)MIN(end - row, (size_t)(PAGE_SLOTS - slot))) << slot;
    return filter_is_empty(filter) ? slots : filter_slots(filter, ref_page(array_ref(state->array, row)), slots);
}

INLINE void offer(kernel_shape shape, array_search *state, size_t first, int count) {
    const double *points[FEW];
    point_ref refs[FEW];
    double distances[FEW], limit = state->top.limit;
    int passed = 0;
    for (size_t row = first, end = first + count; row < end; row = round_up(row + 1, PAGE_SLOTS)) {
        const page *page = ref_page(array_ref(state->array, row));
        for (slot_set slots = passing_from(state, row, end); slots != 0; passed++) {
            refs[passed] = ref_of(page, pop_bit(&slots));
            points[passed] = ref_point(refs[passed], shape.width);
        }
    }
    if (passed > 0)
        measure(shape.metric, shape.width, state->search->context->space.p, &state->from, points, passed, distances);
    for (int i = 0; i < passed; i++) top_k_offer(&state->top, (hit){distances[i], refs[i]});
    if (state->top.limit != limit) narrow(shape, state);
    state->search->points_examined += count;
    state->stopped |= search_should_stop(state->search, 1);
}

/* Ids rise along these rows, so the first match that is not wanted is the last to look at. */
static void offer_coincident(array_search *state, size_t first, size_t end) {
    const space *space = &state->search->context->space;
    top_k *top = &state->top;
    double distance = space_distance(space, &state->from, ref_point(array_ref(state->array, first), space->width));
    bool wants_more = distance <= top->limit;
    for (size_t row = first; wants_more && row < end && !state->stopped; row = round_up(row + 1, PAGE_SLOTS)) {
        const page *page = ref_page(array_ref(state->array, row));
        for (slot_set slots = passing_from(state, row, end); wants_more && slots != 0;) {
            hit found = {distance, ref_of(page, pop_bit(&slots))};
            wants_more = top->count < top->k || hit_before(top->schema, found, top->hits[0]);
            if (wants_more) top_k_insert(top, found);
            state->search->points_examined++;
        }
        state->stopped |= search_should_stop(state->search, 1);
    }
    narrow(SHAPE_any(space), state);
}

typedef void searcher(array_search *state, size_t first, size_t count);

/* Searches the half on the query's side, and the other only if the cube within the search radius has a corner there. */
INLINE void search_run(kernel_shape shape, searcher *recurse, array_search *state, size_t first, size_t count) {
    size_t half = count / 2, middle = first + half;

    if (state->stopped || (state->gap < INFINITY &&
                           gap_to_run(shape, state->array, state->from.key, first, first + count - 1) > state->gap))
        return;
    if (count <= FEW) return offer(shape, state, first, (int)count);
    if (UNLIKELY(rows_coincide(shape.width, state->array, first, first + count - 1)))
        return offer_coincident(state, first, first + count);
    for (size_t eighth = 1; eighth < 8; eighth++) /* the middles of the next three levels */
        prefetch(ref_point(array_ref(state->array, first + count * eighth / 8), shape.width));
    uint64_t pivot[ARRAY_DIMS];
    cell_of_row(shape, state->array, middle, pivot);
    state->search->blocks_examined++;
    if (precedes(shape.dims, state->query, pivot)) {
        recurse(state, first, half);
        if (!precedes(shape.dims, state->high, pivot)) recurse(state, middle, count - half);
    } else {
        recurse(state, middle, count - half);
        if (!precedes(shape.dims, pivot, state->low)) recurse(state, first, half);
    }
}

#define DEFINE_SEARCH(name)                                                                                            \
    static void search_##name(array_search *state, size_t first, size_t count) {                                       \
        search_run(SHAPE_##name(&state->search->context->space), search_##name, state, first, count);                  \
    }

DEFINE_SEARCH(plane)
DEFINE_SEARCH(solid)
DEFINE_SEARCH(any)

static znear_status nearest(search *search, const knn_batch *batch) {
    const space *space = &search->context->space;
    searcher *search_all = space->metric != ZNEAR_L2 ? search_any
                           : space->dims == 2        ? search_plane
                           : space->dims == 3        ? search_solid
                                                     : search_any;
    hit room[SHORT_K];
    array_search state;
    state.array = (const array *)search->impl;
    state.search = search;
    state.stopped = false;
    for (size_t query = 0; query < batch->count; query++) {
        space_probe(space, batch->points + query * space->width, &state.from);
        cell_of_key(space->dims, state.array, state.from.key, 0, state.query);
        state.top = top_k_begin(&search->context->schema, batch->limits, room, (size_t)batch->k);
        narrow(SHAPE_any(space), &state);
        search_all(&state, 0, state.array->base.count);
        if (state.stopped) return FAIL_STOPPED();
        top_k_answer(&state.top, batch, query);
    }
    return ZNEAR_OK;
}

const array_kernels PER_ISA(array_kernel_table) = {nearest};
