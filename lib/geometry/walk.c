#include "geometry/walk.h"

ISA_TABLE(walk_kernels, walk_kernel_table);

const walk_kernels *walk_kernels_for(isa isa) {
    return walk_kernel_table[isa];
}

bool walk_ends_inside(const walk *walk, const double *point) {
    const double turn[] = {walk->corner[0], point[1]};
    bool crossed = false;
    for (uint32_t i = 0; i < walk->count; i++) {
        uint32_t entry = walk->entries[i];
        double spare[4];
        const double *edge = outline_edge(walk->outline, entry & EDGE_MASK, spare);
        if (edge_holds(edge, point)) return true;
        crossed ^= step_crosses(edge, 1, walk->corner, turn);
        crossed ^= step_crosses(edge, 0, turn, point);
        if ((entry & ENDS_PART) == 0) continue;
        if (crossed != ((entry & CORNER_INSIDE) != 0)) return true;
        crossed = false;
    }
    return false;
}
