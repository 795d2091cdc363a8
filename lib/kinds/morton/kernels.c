#include "kinds/morton/kernels.h"

#include "kinds/morton/shortlist.h"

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

INLINE void descend_dims(int dims, const block *node, const position *at, path *path) {
    for (int step = 0;; step++) {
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

static void descend(int dims, const block *root, const position *at, path *path) {
    if (dims == 3)
        descend_dims(3, root, at, path);
    else if (dims == 2)
        descend_dims(2, root, at, path);
    else
        descend_dims(dims, root, at, path);
}

static const block *guess_node(int dims, const block *node, const double *key) {
    for (;;) {
        uint32_t holding = low_bits(node->count) & ~node->leaves;
        for (int axis = 0; axis < dims; axis++) {
            floats x = floats_all((float)(key[axis] - block_origin(node)[axis]));
            uint32_t spans = 0;
            for (int at = 0; at < NODE_SIZE; at += FLOATS)
                spans |= floats_at_most(floats_max(*(const floats *)(node_lows(node, dims, axis) + at) - x,
                                                   x - *(const floats *)(node_highs(node, dims, axis) + at)),
                                        floats_all(0))
                         << at;
            holding &= spans;
        }
        if (holding == 0) return node;
        const block *child = links_of(node, dims)->child[__builtin_ctz(holding)];
        if (node->lane <= 2) return child;
        node = child;
    }
}

typedef float half_floats __attribute__((vector_size(VECTOR_BYTES / 2), aligned(4), may_alias));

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
            half_floats low = *(const half_floats *)(node_lows(node, shape.dims, axis) + first);
            half_floats high = *(const half_floats *)(node_highs(node, shape.dims, axis) + first);
            doubles below = __builtin_convertvector(low, doubles) * unit - x;
            doubles above = x - __builtin_convertvector(high, doubles) * unit;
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

static znear_status nearest(const nearest_job *job, size_t *unanswered) {
#define CALL(name) return nearest_##name(job, unanswered)
    WITH_SHAPE(job->format->space, CALL);
#undef CALL
}

const morton_kernels PER_ISA(morton_kernel_table) = {
    .descend = descend, .guess_node = guess_node, .gaps = gaps, .nearest = nearest};
