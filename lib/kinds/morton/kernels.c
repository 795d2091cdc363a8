#include "kinds/morton/kernels.h"

#include "kinds/morton/shortlist.h"
#include "kinds/morton/sprint.h"

/* 2 to the level of each pair, times a constant; 0 where they are equal. See space/order.h. */
INLINE doubles level_values(doubles a, doubles b) {
    const longs exponent = (longs)doubles_all(INFINITY);
    longs differing = (longs)a ^ (longs)b;
    doubles larger = doubles_max((doubles)((longs)a & exponent), (doubles)((longs)b & exponent));
    /* With equal exponents, subtracting the implicit bit leaves the differing bits as a number. */
    doubles value = (doubles)((differing & ~exponent) | (longs)larger) - larger;
    value = doubles_select((differing & exponent) != 0, larger, value) * 0x1p64; /* No longer subnormal. */
    return (doubles)(((longs)value | (differing < 0)) & exponent);
}

/* The last entry that starts at or before the position. */
INLINE int entry_for(int dims, const block *node, const position *at) {
    const uint64_t *ties = links_of(node, dims)->tie;
    uint32_t started = 0;
    for (int first = 0; first < NODE_SIZE; first += DOUBLES) {
        doubles highest = doubles_all(0);
        uint32_t before =
            longs_at_most(*(const longs *)(ties + first) ^ INT64_MIN, longs_all((cell)at->tie) ^ INT64_MIN);
        for (int axis = 0; axis < dims; axis++) {
            doubles start = *(const doubles *)(node_starts(node, dims, axis) + first), x = doubles_all(at->key[axis]);
            doubles level = level_values(start, x);
            uint32_t decides = doubles_below(highest, level);
            highest = doubles_max(highest, level);
            before = (before & ~decides) | (doubles_below(start, x) & decides);
        }
        started |= before << first;
    }
    return __builtin_popcount(started & low_bits(node->count) & ~1U);
}

/* Goes on from the node at `step` of the path, by the boundaries. */
INLINE void descend_from(int dims, int step, const position *at, path *path) {
    for (const block *node = path->nodes[step];; step++) {
        prefetch_bytes(links_of(node, dims), offsetof(node_links, tie));
        int entry = entry_for(dims, node, at);
        block *child = links_of(node, dims)->child[entry];
        prefetch_bytes(child, leaf_page_offset(dims));
        path->nodes[step] = (block *)node;
        path->entries[step] = entry;
        if (node->leaves >> entry & 1) {
            path->leaf = child;
            path->depth = step + 1;
            return;
        }
        node = child;
    }
}

INLINE uint32_t entries_holding(int dims, const block *node, const double *key) {
    uint32_t holding;
    measure_entries((shape){.norm = NORM_L1, .dims = dims}, NULL, node, key, &holding);
    return holding;
}

/* Goes down by the boxes, which is quicker and nearly always agrees, and stops short of reading a node in lane 1.
 * Returns the step it reached. */
INLINE int guess_way(int dims, const block *node, const double *key, path *path) {
    for (int step = 0;; step++) {
        path->nodes[step] = (block *)node;
        if (step > 0 && path->nodes[step - 1]->lane <= 2) return step;
        uint32_t holding = entries_holding(dims, node, key) & ~node->leaves;
        if (holding == 0) return step;
        node = links_of(node, dims)->child[path->entries[step] = __builtin_ctz(holding)];
    }
}

/* Whether a path that was guessed above `exact_from` is right. Only the nearest boundary on each side matters, and one
 * that the descent itself compared with is known to be on the right side. */
static bool is_right(int dims, const path *path, int exact_from, const position *at) {
    for (int past = 0; past < 2; past++) {
        int step = path->depth - 1;
        while (step >= 0 && path->entries[step] == (past ? path->nodes[step]->count - 1 : 0)) step--;
        if (step < 0 || step >= exact_from) continue;
        const block *node = path->nodes[step];
        int entry = path->entries[step] + past;
        double start[MAX_DIMS];
        for (int axis = 0; axis < dims; axis++) start[axis] = node_starts(node, dims, axis)[entry];
        if (order_before(dims, at->key, at->tie, start, links_of(node, dims)->tie[entry]) != past) return false;
    }
    return true;
}

INLINE void descend_dims(int dims, const block *root, const position *at, bool resume, path *path) {
    for (int attempt = resume ? 0 : 1;; attempt++) {
        int step = attempt == 0 ? path->depth - 1 : attempt == 1 ? guess_way(dims, root, at->key, path) : 0;
        descend_from(dims, step, at, path);
        if (is_right(dims, path, step, at)) return;
    }
}

static void descend(int dims, const block *root, const position *at, bool resume, path *path) {
    if (dims == 3)
        descend_dims(3, root, at, resume, path);
    else if (dims == 2)
        descend_dims(2, root, at, resume, path);
    else
        descend_dims(dims, root, at, resume, path);
}

/* By the nearest box. The upper lanes are in the cache anyway. */
INLINE void foresee_dims(int dims, const list_format *format, const block *root, forecast *forecast) {
    const block *nodes[MOST_COMING];
    uint32_t going = low_bits(forecast->count), holding;
    for (int i = 0; i < forecast->count; i++) nodes[i] = root;
    for (int step = 0; going != 0 && step < FORECAST_DEPTH; step++)
        for (uint32_t rest = going; rest != 0;) {
            ptrdiff_t i = pop_bit(&rest);
            const block *node = nodes[i];
            entry_keys entries = measure_entries((shape){.norm = NORM_L2, .dims = dims}, NULL, node,
                                                 forecast->keys + i * dims, &holding);
            int entry = take_nearest(&entries);
            entry = MIN(entry, node->count - 1); /* The key may be no number. */
            forecast->entries[i][step] = (uint8_t)entry;
            nodes[i] = links_of(node, dims)->child[entry];
            if (node->leaves >> entry & 1)
                going ^= 1U << i, prefetch_bytes(nodes[i], MIN(format->leaf_bytes, 1024));
            else if (node->lane <= 4)
                prefetch_bytes(nodes[i], node_bytes(dims, 0));
        }
}

static void foresee(const list_format *format, const block *root, forecast *forecast) {
    if (format->dims == 3)
        foresee_dims(3, format, root, forecast);
    else
        foresee_dims(format->dims, format, root, forecast);
}

/* A norm, summed up axis by axis. */
typedef struct gap_sum {
    doubles total, largest;
} gap_sum;

INLINE void gap_add(gap_sum *sum, norm norm, doubles side) {
    sum->total += norm == NORM_L2 ? side * side : side * 1;
    sum->largest = doubles_max(sum->largest, side);
}

/* Where squares underflow, `if_tiny` times the largest side stands in. */
INLINE doubles gap_finish(gap_sum sum, norm norm, double if_tiny) {
    if (norm == NORM_L1) return sum.total;
    if (norm == NORM_LINF) return sum.largest;
    return doubles_select(sum.total < LEAST_SAFE_SQUARE, sum.largest * if_tiny, doubles_sqrt(sum.total));
}

INLINE void gaps_shaped(shape shape, const block *node, const double *key, double *near, double *far) {
    double unit = double_of((uint64_t)(1023 + node->exponent) << 52);
    for (int first = 0; first < NODE_SIZE; first += DOUBLES) {
        gap_sum nearest = {0}, farthest = {0};
        for (int axis = 0; axis < shape.dims; axis++) {
            double x = key[axis] - block_origin(node)[axis];
            doubles below = doubles_of_floats(node_lows(node, shape.dims, axis) + first) * unit - x;
            doubles above = x - doubles_of_floats(node_highs(node, shape.dims, axis) + first) * unit;
            doubles outside = doubles_max(doubles_max(below, above), doubles_all(0));
            gap_add(&nearest, shape.norm, outside);
            if (far != NULL) gap_add(&farthest, shape.norm, -doubles_min(below, above));
        }
        *(doubles *)(near + first) = gap_finish(nearest, shape.norm, 1);
        if (far != NULL) *(doubles *)(far + first) = gap_finish(farthest, shape.norm, shape.dims);
    }
}

static void gaps(const space *space, const block *node, const double *key, double *near, double *far) {
#define CALL(name) gaps_shaped(SHAPE_##name(space), node, key, near, far)
    WITH_SHAPE(space, CALL);
#undef CALL
}

__attribute__((noinline)) static znear_status shortlist_all(const nearest_job *job, size_t *unanswered) {
#define CALL(name) return shortlist_##name(job, unanswered)
    WITH_SHAPE(job->format->space, CALL);
#undef CALL
}

static znear_status shortlist_one(const nearest_job *job, size_t turn, size_t *unanswered) {
    uint32_t query = job->order != NULL ? job->order[turn] : (uint32_t)turn;
    nearest_job one = *job;
    one.order = &query, one.count = 1;
    return shortlist_all(&one, unanswered);
}

static bool suits_sprint(const nearest_job *job) {
    const space *space = job->format->space;
    bool flat = space->metric == ZNEAR_L2 && (space->width == 2 || space->width == 3);
    return (flat || space->metric == ZNEAR_GEO) && job->k <= SPRINT_K && job->reach->eps == 0 &&
           filter_is_empty(&job->search->filter);
}

INLINE uint32_t sprint_some(const nearest_job *job, size_t first, int count) {
    const space *space = job->format->space;
    if (space->metric == ZNEAR_GEO) return sprint_geo(job, first, count);
    return space->width == 2 ? sprint_plane(job, first, count) : sprint_solid(job, first, count);
}

__attribute__((noinline)) static znear_status sprint_all(const nearest_job *job, size_t *unanswered) {
    for (size_t first = 0; first < job->count; first += HEAT) {
        int count = (int)MIN(job->count - first, HEAT);
        for (uint32_t failed = sprint_some(job, first, count); UNLIKELY(failed != 0);)
            TRY(shortlist_one(job, first + pop_bit(&failed), unanswered));
        if (search_should_stop(job->search, 8 * count)) return FAIL_STOPPED();
    }
    return ZNEAR_OK;
}

static znear_status nearest(const nearest_job *job, size_t *unanswered) {
    if (!suits_sprint(job)) return shortlist_all(job, unanswered);
    if (job->count != 1) return sprint_all(job, unanswered);
    if (UNLIKELY(search_should_stop(job->search, 8))) return FAIL_STOPPED();
    return sprint_some(job, 0, 1) == 0 ? ZNEAR_OK : shortlist_all(job, unanswered);
}

const morton_kernels PER_ISA(morton_kernel_table) = {
    .descend = descend, .foresee = foresee, .gaps = gaps, .nearest = nearest};
