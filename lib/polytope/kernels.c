#include "polytope/kernels.h"

#include "kernels/kernels.h"
#include "kernels/simd.h"

enum { GROUP = 16, STRIDE = 2 * DOUBLES };

_Static_assert((int)STRIDE <= GAUGE_OVERRUN, "the last leaf is read a whole stride at a time");

INLINE bool leaf_admits(const tree *tree, int dims, tree_leaf leaf, const double *placed) {
    const double *gauges = tree->gauges + (size_t)leaf.first * dims;
    int left = (int)leaf.count;
    do {
        uint32_t refusals = 0;
        for (int lane = 0; lane < STRIDE; lane += DOUBLES) {
            doubles values = *(const doubles *)(gauges + lane) * placed[0];
            for (size_t k = 1; k < (size_t)dims; k++)
                values += *(const doubles *)(gauges + k * leaf.count + lane) * placed[k];
            refusals |= doubles_below(doubles_all(tree->limit), values) << lane;
        }
        refusals &= low_bits(MIN(left, STRIDE));
        if (left <= STRIDE || refusals != 0) return refusals == 0;
        gauges += STRIDE, left -= STRIDE;
    } while (true);
}

INLINE void contains_group(const tree *tree, int dims, const double *points, int count, uint8_t *restrict inside) {
    double placed[GROUP][MAX_AXES];
    uint32_t nodes[GROUP];
    for (ptrdiff_t i = 0; i < count; i++) {
        frame_place(&tree->frame, dims, points + i * dims, placed[i]);
        bool in_root = true;
        for (int k = 0; k < dims; k++) in_root &= (placed[i][k] >= tree->low[k]) & (placed[i][k] <= tree->high[k]);
        inside[i] = in_root;
    }
    tree_descend(tree, dims, placed, count, nodes);
    for (int i = 0; i < count; i++)
        inside[i] &= leaf_admits(tree, dims, tree->leaves[tree->nodes[nodes[i]].leaf], placed[i]);
}

INLINE void contains_shaped(const tree *tree, int dims, const double *points, size_t count, uint8_t *inside) {
    if (count == 1) return contains_group(tree, dims, points, 1, inside);
    for (size_t at = 0; at < count; at += GROUP)
        contains_group(tree, dims, points + at * dims, (int)MIN(count - at, GROUP), inside + at);
}

static void contains(const tree *tree, const double *points, size_t count, uint8_t *inside) {
    int dims = tree->frame.dims;
    ASSUME(dims >= 1 && dims <= MAX_AXES);
    switch (dims) {
    case 2: return contains_shaped(tree, 2, points, count, inside);
    case 3: return contains_shaped(tree, 3, points, count, inside);
    case 4: return contains_shaped(tree, 4, points, count, inside);
    default: return contains_shaped(tree, dims, points, count, inside);
    }
}

const polytope_kernels PER_ISA(membership_kernels) = {.contains = contains};
