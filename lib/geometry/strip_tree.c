/* A strip covers several whole parts, or several whole rings of a part, or a chain of one ring.
 *
 * A strip's box is convex. So a ray from a point outside it crosses the strip's whole rings an even number of times,
 * and crosses its chain an odd number of times only if it crosses the chord between the chain's ends. */
#include "geometry/strip_tree.h"

#include "geometry/edge.h"

enum { LEAF_EDGES = 12, SAMPLED_EDGES = 16 };

/* Strips lie in depth-first order, so a leaf is followed by its `next`. */
typedef struct strip {
    double direction[2];  /* neither exceeds 1 */
    rectangle box;        /* along the direction, and across it */
    uint32_t first, last; /* vertices */
    uint32_t next;        /* the first strip that is not under this one */
    bool is_chain, ends_part;
} strip;

struct strip_tree {
    size_t count;
    double magnitude; /* of the largest coordinate, which bounds every rounding error */
    strip strips[];
};

INLINE void project(const strip *strip, const double *point, double *projected) {
    projected[0] = strip->direction[0] * point[0] + strip->direction[1] * point[1];
    projected[1] = strip->direction[0] * point[1] - strip->direction[1] * point[0];
}

/* ---- Building ---- */

/* The sum of some edges, each turned to agree with those before. An odd step takes both sides of teeth. */
static void choose_direction(const outline *outline, strip *strip) {
    double sum[2] = {0};
    size_t step = (strip->last - strip->first) / SAMPLED_EDGES | 1;
    for (size_t number = strip->first; number < strip->last; number += step) {
        const double *edge = outline->vertices + 2 * number;
        double x = edge[2] - edge[0], y = edge[3] - edge[1], sign = x * sum[0] + y * sum[1] < 0 ? -1 : 1;
        sum[0] += sign * x;
        sum[1] += sign * y;
    }
    double most = MAX(fabs(sum[0]), fabs(sum[1]));
    strip->direction[0] = most > 0 ? sum[0] / most : 1;
    strip->direction[1] = most > 0 ? sum[1] / most : 0;
}

static void fit_box(const outline *outline, strip *strip) {
    choose_direction(outline, strip);
    rectangle box = rectangle_of_nothing();
    for (size_t vertex = strip->first; vertex <= strip->last; vertex++) {
        double projected[2];
        project(strip, outline->vertices + 2 * vertex, projected);
        rectangle_widen(&box, projected);
    }
    strip->box = box;
}

typedef enum unit { PARTS, RINGS, EDGES } unit;

/* Lays out the strips over the units from `first` to `end`, starting at number `at`, and returns the next number. With
 * no `strips` it only counts them. */
static size_t lay_out(const outline *outline, unit unit, size_t first, size_t end, bool ends_part, strip *strips,
                      size_t at) {
    const uint64_t *rings = outline->ring_ends, *parts = outline->part_ends;
    if (unit == PARTS && end - first == 1)
        return lay_out(outline, RINGS, start_of(parts, first), parts[first], true, strips, at);
    if (unit == RINGS && end - first == 1)
        return lay_out(outline, EDGES, start_of(rings, first), rings[first] - 1, ends_part, strips, at);
    size_t next = at + 1, middle = (first + end) / 2;
    if (unit != EDGES || end - first > LEAF_EDGES) {
        next = lay_out(outline, unit, first, middle, false, strips, next);
        next = lay_out(outline, unit, middle, end, ends_part, strips, next);
    }
    if (strips == NULL) return next;
    if (unit != EDGES) {
        first = unit == PARTS ? outline_part_start(outline, first) : start_of(rings, first);
        end = (unit == PARTS ? outline_part_start(outline, end) : start_of(rings, end)) - 1;
    }
    strips[at] = (strip){.first = (uint32_t)first,
                         .last = (uint32_t)end,
                         .next = (uint32_t)next,
                         .is_chain = unit == EDGES,
                         .ends_part = ends_part};
    fit_box(outline, &strips[at]);
    return next;
}

strip_tree *strip_tree_new(const outline *outline) {
    size_t count = lay_out(outline, PARTS, outline->first_part, outline->end_part, true, NULL, 0);
    strip_tree *tree = znear_malloc(sizeof *tree + count * sizeof(strip));
    if (tree == NULL) return NULL;
    tree->count = lay_out(outline, PARTS, outline->first_part, outline->end_part, true, tree->strips, 0);
    tree->magnitude = 0;
    for (size_t i = 2 * (size_t)tree->strips[0].first; i < 2 * ((size_t)tree->strips[0].last + 1); i++)
        tree->magnitude = MAX(tree->magnitude, fabs(outline->vertices[i]));
    return tree;
}

size_t strip_tree_bytes(const strip_tree *tree) {
    return tree == NULL ? 0 : sizeof *tree + tree->count * sizeof(strip);
}

/* ---- Tests ---- */

/* More than rounding can move the projection of anything within the outline's bounds. */
static double margin_of(const strip_tree *tree, const outline *outline) {
    if (!outline->rounds) return tree->magnitude * 0x1p-48 + 0x1p-1000;
    return tree->magnitude > FLT_MAX ? INFINITY : tree->magnitude * 0x1p-22 + 0x1p-147;
}

INLINE bool may_meet(const strip *strip, const rectangle *projected, double margin) {
    return (projected->high[0] >= strip->box.low[0] - margin) & (projected->low[0] <= strip->box.high[0] + margin) &
           (projected->high[1] >= strip->box.low[1] - margin) & (projected->low[1] <= strip->box.high[1] + margin);
}

strip_answer strip_tree_holds(const strip_tree *tree, const outline *outline, const double *point, size_t effort) {
    double margin = margin_of(tree, outline), chord[4];
    bool crossed = false;
    for (size_t at = 0, spent = 0; at < tree->count; spent++) {
        if (spent > effort) return STRIPS_GAVE_UP;
        const strip *strip = &tree->strips[at++];
        rectangle projected;
        project(strip, point, projected.low);
        project(strip, point, projected.high);
        if (!may_meet(strip, &projected, margin)) {
            if (strip->is_chain)
                crossed ^= edge_crosses_ray(outline_chord(outline, strip->first, strip->last, chord), point);
        } else if (strip->next == at) {
            if (chain_holds(outline, strip->first, strip->last, point, &crossed)) return STRIPS_YES;
            spent += strip->last - strip->first;
        } else {
            continue;
        }
        if (strip->ends_part && crossed) return STRIPS_YES;
        at = strip->next;
    }
    return STRIPS_NO;
}

strip_answer strip_tree_touches(const strip_tree *tree, const outline *outline, const rectangle *box, size_t effort) {
    double margin = margin_of(tree, outline);
    for (size_t at = 0, spent = 0; at < tree->count; spent++) {
        if (spent > effort) return STRIPS_GAVE_UP;
        const strip *strip = &tree->strips[at++];
        rectangle projected = rectangle_of_nothing();
        for (int corner = 0; corner < 4; corner++) {
            double point[] = {corner & 1 ? box->high[0] : box->low[0], corner & 2 ? box->high[1] : box->low[1]};
            double image[2];
            project(strip, point, image);
            rectangle_widen(&projected, image);
        }
        if (!may_meet(strip, &projected, margin)) {
            at = strip->next;
        } else if (strip->next == at) {
            if (chain_touches(outline, strip->first, strip->last, box)) return STRIPS_YES;
            spent += strip->last - strip->first;
        }
    }
    return STRIPS_NO;
}
