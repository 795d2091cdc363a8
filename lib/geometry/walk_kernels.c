#include "geometry/walk.h"
#include "kernels/simd.h"

/* A bit for each lane whose walk ends inside. *unsure is those for which rounding may have changed a side, as
 * orientation() judges that. The corner and the turn share an x, and the turn and the point a y. */
INLINE uint32_t walk_lanes(const walk *walk, doubles x, doubles y, uint32_t *unsure) {
    doubles corner_x = doubles_all(walk->corner[0]), corner_y = doubles_all(walk->corner[1]);
    doubles least_margin = doubles_all(INFINITY);
    uint32_t inside = 0, crossed = 0;
    for (uint32_t i = 0; i < walk->count; i++) {
        uint32_t entry = walk->entries[i];
        double spare[4];
        const double *edge = outline_edge(walk->outline, entry & EDGE_MASK, spare);
        doubles from_x = doubles_all(edge[0]), from_y = doubles_all(edge[1]);
        doubles to_x = doubles_all(edge[2]), to_y = doubles_all(edge[3]), run = to_x - from_x, rise = to_y - from_y;
        doubles left = run * (y - from_y), corner_left = run * (corner_y - from_y);
        doubles right = rise * (x - from_x), corner_right = rise * (corner_x - from_x);
        doubles size = doubles_abs(left) + doubles_abs(right) + (doubles_abs(corner_left) + doubles_abs(corner_right));
        doubles nearest = doubles_min(doubles_abs(left - right), doubles_abs(left - corner_right));
        nearest = doubles_min(nearest, doubles_abs(corner_left - corner_right));
        least_margin = doubles_min(least_margin, nearest - size * ORIENTATION_ERROR);
        uint32_t turn_side = doubles_below(corner_right, left);
        crossed ^= (doubles_below(corner_x, from_x) ^ doubles_below(corner_x, to_x)) &
                   (turn_side ^ doubles_below(corner_right, corner_left));
        crossed ^= (doubles_below(y, from_y) ^ doubles_below(y, to_y)) & (turn_side ^ doubles_below(right, left));
        uint32_t ends_part = -(uint32_t)((entry & ENDS_PART) != 0);
        inside |= (crossed ^ -(uint32_t)((entry & CORNER_INSIDE) != 0)) & ends_part;
        crossed &= ~ends_part;
    }
    *unsure = doubles_below(least_margin, doubles_all(ORIENTATION_UNDERFLOW));
    return inside & low_bits(DOUBLES);
}

static bool walk_one(const walk *walk, const double *point) {
    uint32_t unsure, inside = walk_lanes(walk, doubles_all(point[0]), doubles_all(point[1]), &unsure);
    return UNLIKELY(unsure != 0) ? walk_ends_inside(walk, point) : inside != 0;
}

static slot_set walk_many(const walk *walk, const point_columns *points, slot_set chosen) {
    slot_set inside = 0, doubtful = 0;
    for (slot_set rest = chosen; rest != 0;) {
        int first = MIN(__builtin_ctz(rest), PAGE_SLOTS - DOUBLES);
        slot_set lanes = rest & low_bits(DOUBLES) << first, unsure;
        doubles x = *(const doubles *)&points->at[0][first], y = *(const doubles *)&points->at[1][first];
        inside |= walk_lanes(walk, x, y, &unsure) << first & lanes;
        doubtful |= unsure << first & lanes;
        rest &= ~lanes;
    }
    inside &= ~doubtful;
    while (doubtful != 0) {
        int slot = pop_bit(&doubtful);
        inside |= (slot_set)walk_ends_inside(walk, (const double[]){points->at[0][slot], points->at[1][slot]}) << slot;
    }
    return inside;
}

static slot_set above(const double *values, double limit) {
    slot_set found = 0;
#pragma GCC unroll 16
    for (int first = 0; first < PAGE_SLOTS; first += DOUBLES)
        found |= doubles_below(doubles_all(limit), *(const doubles *)(values + first)) << first;
    return found;
}

const walk_kernels PER_ISA(walk_kernel_table) = {.one = walk_one, .many = walk_many, .above = above};
