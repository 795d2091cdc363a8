#include "polytope/kernels.h"

#include "kernels/kernels.h"
#include "kernels/simd.h"

/* Testing this many gauges whether or not the leaf has them is cheaper than a branch on their number. */
enum { STRIDE = GAUGE_OVERRUN };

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
        gauges += STRIDE;
        left -= STRIDE;
    } while (true);
}

/* No branch depends on the answer, so the processor works on several points at once. */
INLINE void contains_shaped(const tree *tree, int dims, const double *points, size_t count, uint8_t *restrict inside) {
    for (size_t i = 0; i < count; i++) {
        double placed[MAX_AXES] = {0};
        frame_place(&tree->frame, dims, points + i * dims, placed);
        tree_leaf leaf = tree_locate(tree, dims, placed);
        inside[i] = leaf_admits(tree, dims, leaf, placed);
    }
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
