#include "geometry/edge.h"

rectangle outline_bounds(const outline *outline) {
    rectangle bounds = rectangle_of_nothing();
    size_t end = outline_part_start(outline, outline->end_part);
    for (size_t vertex = outline_part_start(outline, outline->first_part); vertex < end; vertex++)
        rectangle_widen(&bounds, outline->vertices + 2 * vertex);
    for (int axis = 0; axis < 2; axis++) {
        bounds.low[axis] = outline_round(outline, bounds.low[axis]);
        bounds.high[axis] = outline_round(outline, bounds.high[axis]);
    }
    return bounds;
}

bool chain_holds(const outline *outline, size_t first, size_t last, const double *point, bool *crossed) {
    for (size_t number = first; number < last; number++) {
        double spare[4];
        const double *edge = outline_edge(outline, number, spare);
        if (!edge_spans(edge, 1, point[1], point[1])) continue;
        if (edge_holds(edge, point)) return true;
        *crossed ^= edge_crosses_ray(edge, point);
    }
    return false;
}

bool chain_touches(const outline *outline, size_t first, size_t last, const rectangle *box) {
    double spare[4];
    for (size_t number = first; number < last; number++)
        if (edge_touches(outline_edge(outline, number, spare), box)) return true;
    return false;
}

bool outline_holds(const outline *outline, const double *point) {
    const uint64_t *ends = outline->ring_ends;
    for (size_t part = outline->first_part; part < outline->end_part; part++) {
        bool crossed = false;
        for (size_t ring = start_of(outline->part_ends, part); ring < outline->part_ends[part]; ring++)
            if (chain_holds(outline, start_of(ends, ring), ends[ring] - 1, point, &crossed)) return true;
        if (crossed) return true;
    }
    return false;
}

bool outline_touches(const outline *outline, const rectangle *box) {
    size_t end = outline->part_ends[outline->end_part - 1];
    for (size_t ring = start_of(outline->part_ends, outline->first_part); ring < end; ring++)
        if (chain_touches(outline, start_of(outline->ring_ends, ring), outline->ring_ends[ring] - 1, box)) return true;
    return false;
}
