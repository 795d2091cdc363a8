/* Chan's search of a sorted array. */
#include "kinds/array/array.h"
#include "kinds/search/best.h"

typedef struct hunt {
    const array *array;
    search *search;
    best best;
    bool stopped;
    double gap;                                                    /* within which a better hit may lie */
    uint64_t query[ARRAY_DIMS], low[ARRAY_DIMS], high[ARRAY_DIMS]; /* cells: the query's, and that reach's corners */
    probe from;
} hunt;

/* Runs this short cost less to measure than to halve. */
enum { FEW = PAGE_SLOTS };

INLINE void narrow(shape shape, hunt *hunt) {
    const space *space = &hunt->search->ground->space;
    hunt->gap = space_outer_gap(space, hunt->best.limit);
    if (hunt->best.count == hunt->best.k) hunt->gap /= space_gap_tolerance(space, hunt->best.reach->eps);
    cell_of_key(shape.dims, hunt->array, hunt->from.key, -hunt->gap, hunt->low);
    cell_of_key(shape.dims, hunt->array, hunt->from.key, hunt->gap, hunt->high);
}

INLINE void offer(shape shape, hunt *hunt, size_t first, int count) {
    const double *points[FEW];
    double distances[FEW], limit = hunt->best.limit;
    for (int i = 0; i < count; i++) points[i] = ref_point(array_ref(hunt->array, first + i), shape.width);
    measure(shape.metric, shape.width, hunt->search->ground->space.p, &hunt->from, points, count, distances);
    for (int i = 0; i < count; i++) {
        hit found = {distances[i], array_ref(hunt->array, first + i)};
        if (found.distance <= hunt->best.limit && filter_passes(&hunt->search->filter, found.ref))
            best_insert(&hunt->best, found);
    }
    if (hunt->best.limit != limit) narrow(shape, hunt);
    hunt->search->points_examined += count;
    hunt->stopped |= search_should_stop(hunt->search, 1);
}

typedef void searcher(hunt *hunt, size_t first, size_t count);

/* Searches the half on the query's side, and the other only if the reach has a corner there. */
INLINE void search_run(shape shape, searcher *recurse, hunt *hunt, size_t first, size_t count) {
    size_t half = count / 2, middle = first + half;

    if (hunt->stopped ||
        (hunt->gap < INFINITY && gap_to_run(shape, hunt->array, hunt->from.key, first, first + count - 1) > hunt->gap))
        return;
    if (count <= FEW) return offer(shape, hunt, first, (int)count);
    for (size_t eighth = 1; eighth < 8; eighth++) /* the middles of the next three levels */
        prefetch(ref_point(array_ref(hunt->array, first + count * eighth / 8), shape.width));
    uint64_t pivot[ARRAY_DIMS];
    cell_of_row(shape, hunt->array, middle, pivot);
    hunt->search->blocks_examined++;
    if (precedes(shape.dims, hunt->query, pivot)) {
        recurse(hunt, first, half);
        if (!precedes(shape.dims, hunt->high, pivot)) recurse(hunt, middle, count - half);
    } else {
        recurse(hunt, middle, count - half);
        if (!precedes(shape.dims, pivot, hunt->low)) recurse(hunt, first, half);
    }
}

#define DEFINE_SEARCH(name)                                                                                            \
    static void search_##name(hunt *hunt, size_t first, size_t count) {                                                \
        search_run(SHAPE_##name(&hunt->search->ground->space), search_##name, hunt, first, count);                     \
    }

DEFINE_SEARCH(plane)
DEFINE_SEARCH(solid)
DEFINE_SEARCH(any)

static znear_status nearest(search *search, const asking *asked) {
    const space *space = &search->ground->space;
    searcher *search_all = space->metric != ZNEAR_L2 ? search_any
                           : space->dims == 2        ? search_plane
                           : space->dims == 3        ? search_solid
                                                     : search_any;
    hit room[SHORT_K];
    hunt hunt;
    hunt.array = (const array *)search->structure;
    hunt.search = search;
    hunt.stopped = false;
    for (size_t query = 0; query < asked->count; query++) {
        space_probe(space, asked->points + query * space->width, &hunt.from);
        cell_of_key(space->dims, hunt.array, hunt.from.key, 0, hunt.query);
        hunt.best = best_begin(&search->ground->schema, asked->reach, room, (size_t)asked->k);
        narrow(SHAPE_any(space), &hunt);
        search_all(&hunt, 0, hunt.array->base.count);
        if (hunt.stopped) return FAIL_STOPPED();
        best_answer(&hunt.best, asked, query);
    }
    return ZNEAR_OK;
}

const array_kernels PER_ISA(array_kernel_table) = {nearest};
