/* A k-d tree of cells over a polygon's edges.
 *
 * Invariant: a leaf is wholly inside, or wholly outside, or lists every edge that touches it, with whether its low
 * corner is in each edge's part. A point is then tested by counting the edges crossed on a walk from that corner.
 * Walks are made as if every point were moved by (e, e²) for an infinitesimal e, so they never meet a vertex or run
 * along an edge. The boundary is tested apart.
 *
 * A leaf is split only after tests have cost about as much as the split will. Long edges lie in many cells, so the
 * cells have a budget of memory, and when it is spent the tree starts again from its root. Searches move through space
 * in order, and seldom miss what is dropped. */
#include "geometry/edge_tree.h"

#include "geometry/orientation.h"

enum {
    LEAF_EDGES = 6,
    VISITS_BEFORE_SPLIT = 2,
    MAX_DEPTH = 96, /* No split separates edges that meet. */
    BUDGET_PER_EDGE = 96,
    LEAST_BUDGET = 1 << 20,
};

/* A cell's entries are grouped by part. Each is the number of an edge's first vertex, and these flags. */
enum { ENDS_PART = 1 << 30, CORNER_INSIDE = 1 << 29 /* set only with ENDS_PART */, VERTEX_MASK = CORNER_INSIDE - 1 };

_Static_assert((int)ZNEAR_MAX_VERTICES <= VERTEX_MASK, "an entry has room for any vertex");

typedef struct tree_cell {
    rectangle box;
    double middle;
    uint32_t *entries;
    uint32_t count;
    uint32_t children; /* the number of the low one, which the high one follows; 0 in a leaf */
    uint8_t axis, depth, visits;
    bool inside; /* of a leaf with no entries */
} tree_cell;

struct edge_tree {
    buffer cells;
    uint32_t cell_count;
    size_t spent, budget;
    size_t own_bytes;
    uint32_t *scratch; /* room for all the edges; it and the root's entries follow the vertices */
    double vertices[][2];
};

static tree_cell *cell_at(const edge_tree *tree, uint32_t number) {
    return (tree_cell *)tree->cells.data + number;
}

/* The edge's two ends are here and two doubles on. */
static const double *edge_of(const edge_tree *tree, uint32_t entry) {
    return (const double *)tree->vertices + 2 * (size_t)(entry & VERTEX_MASK);
}

/* ---- One edge ---- */

INLINE bool left_when_moved(const double *edge, const double *point) {
    int side = orientation(edge, edge + 2, point);
    if (side != 0) return side > 0;
    return edge[1] != edge[3] ? edge[1] > edge[3] : edge[2] > edge[0];
}

INLINE bool straddles(const double *edge, int axis, double value) {
    return (edge[axis] > value) != (edge[2 + axis] > value);
}

/* Whether a step along `axis` crosses the edge. */
INLINE bool step_crosses(const double *edge, int axis, const double *from, const double *to) {
    return straddles(edge, 1 - axis, from[1 - axis]) && left_when_moved(edge, from) != left_when_moved(edge, to);
}

INLINE bool extent_meets(const double *edge, int axis, double low, double high) {
    return MIN(edge[axis], edge[2 + axis]) <= high && MAX(edge[axis], edge[2 + axis]) >= low;
}

INLINE bool lies_on(const double *edge, const double *point) {
    return extent_meets(edge, 1, point[1], point[1]) && extent_meets(edge, 0, point[0], point[0]) &&
           orientation(edge, edge + 2, point) == 0;
}

INLINE bool rectangle_holds(const rectangle *box, const double *point) {
    return (point[0] >= box->low[0]) & (point[0] <= box->high[0]) & (point[1] >= box->low[1]) &
           (point[1] <= box->high[1]);
}

INLINE bool touches(const double *edge, const rectangle *box) {
    if (rectangle_holds(box, edge)) return true;
    if (!extent_meets(edge, 0, box->low[0], box->high[0]) || !extent_meets(edge, 1, box->low[1], box->high[1]))
        return false;
    bool rises = edge[3] > edge[1], advances = edge[2] > edge[0];
    double leftmost[] = {rises ? box->low[0] : box->high[0], advances ? box->high[1] : box->low[1]};
    double rightmost[] = {rises ? box->high[0] : box->low[0], advances ? box->low[1] : box->high[1]};
    return orientation(edge, edge + 2, leftmost) >= 0 && orientation(edge, edge + 2, rightmost) <= 0;
}

/* ---- Refining ---- */

/* Across the longer side, unless that cuts most edges and the other way spares them, as in a comb. */
static int choose_axis(const edge_tree *tree, const tree_cell *cell) {
    const rectangle *box = &cell->box;
    int longer = box->high[1] - box->low[1] > box->high[0] - box->low[0];
    uint32_t cut[2] = {0}, sampled = 0;
    for (uint32_t i = 0; i < cell->count; i += cell->count / 32 + 1, sampled++)
        for (int axis = 0; axis < 2; axis++)
            cut[axis] += straddles(edge_of(tree, cell->entries[i]), axis, (box->low[axis] + box->high[axis]) / 2);
    bool has_width = box->low[1 - longer] < box->high[1 - longer];
    return has_width && cut[longer] > sampled / 2 && cut[1 - longer] < cut[longer] / 2 ? 1 - longer : longer;
}

/* Gives a child, whose box is set, its share of the parent's entries. False if memory ran out. */
static bool fill_child(edge_tree *tree, const tree_cell *parent, int axis, tree_cell *child) {
    bool moved = child->box.low[axis] != parent->box.low[axis], crossed = false;
    uint32_t count = 0, part_start = 0;
    for (uint32_t i = 0; i < parent->count; i++) {
        uint32_t entry = parent->entries[i];
        const double *edge = edge_of(tree, entry);
        if (moved) crossed ^= step_crosses(edge, axis, parent->box.low, child->box.low);
        if (touches(edge, &child->box)) tree->scratch[count++] = entry & VERTEX_MASK;
        if ((entry & ENDS_PART) == 0) continue;
        bool inside = crossed != ((entry & CORNER_INSIDE) != 0);
        if (count > part_start) {
            tree->scratch[count - 1] |= ENDS_PART | (inside ? CORNER_INSIDE : 0);
        } else if (inside) {
            child->inside = true; /* One part covers the cell, so the others do not matter. */
            return true;
        }
        part_start = count;
        crossed = false;
    }
    if (count == 0) return true;
    child->entries = znear_malloc(count * sizeof(uint32_t));
    if (child->entries == NULL) return false;
    memcpy(child->entries, tree->scratch, count * sizeof(uint32_t));
    child->count = count;
    return true;
}

/* May move the cells. */
static bool split(edge_tree *tree, uint32_t number) {
    if (buffer_reserve(&tree->cells, tree->cell_count + 2, sizeof(tree_cell)) != ZNEAR_OK) return false;
    tree_cell *cell = cell_at(tree, number);
    int axis = choose_axis(tree, cell);
    double middle = (cell->box.low[axis] + cell->box.high[axis]) / 2;
    if (middle == cell->box.low[axis] || middle == cell->box.high[axis]) {
        cell->depth = MAX_DEPTH;
        return false;
    }
    tree_cell low = {.box = cell->box, .depth = cell->depth + 1}, high = low;
    low.box.high[axis] = middle;
    high.box.low[axis] = middle;
    if (!fill_child(tree, cell, axis, &low) || !fill_child(tree, cell, axis, &high)) {
        znear_free(low.entries);
        return false;
    }
    tree->spent += 2 * sizeof(tree_cell) + (low.count + high.count) * sizeof(uint32_t);
    if (number != 0) { /* The root keeps its entries, to start again from. */
        tree->spent -= cell->count * sizeof(uint32_t);
        znear_free(cell->entries);
        cell->entries = NULL;
    }
    cell->axis = (uint8_t)axis;
    cell->middle = middle;
    cell->children = tree->cell_count;
    *cell_at(tree, tree->cell_count++) = low;
    *cell_at(tree, tree->cell_count++) = high;
    return true;
}

/* Whether a cell has children, once this visit is counted. May move the cells. */
INLINE bool visit(edge_tree *tree, uint32_t number) {
    tree_cell *cell = cell_at(tree, number);
    if (cell->children != 0) return true;
    if (cell->count <= LEAF_EDGES || cell->depth == MAX_DEPTH || tree->spent > tree->budget) return false;
    if (cell->visits == VISITS_BEFORE_SPLIT) return split(tree, number);
    cell->visits++;
    return false;
}

static void drop_all_but_root(edge_tree *tree) {
    for (uint32_t number = 1; number < tree->cell_count; number++) znear_free(cell_at(tree, number)->entries);
    cell_at(tree, 0)->children = 0;
    tree->cell_count = 1;
    tree->spent = 0;
}

/* ---- Tests ---- */

static bool leaf_holds(const edge_tree *tree, const tree_cell *leaf, const double *point) {
    const double *corner = leaf->box.low, turn[] = {corner[0], point[1]};
    bool crossed = false;
    for (uint32_t i = 0; i < leaf->count; i++) {
        uint32_t entry = leaf->entries[i];
        const double *edge = edge_of(tree, entry);
        if (lies_on(edge, point)) return true;
        crossed ^= step_crosses(edge, 1, corner, turn);
        crossed ^= step_crosses(edge, 0, turn, point);
        if ((entry & ENDS_PART) == 0) continue;
        if (crossed != ((entry & CORNER_INSIDE) != 0)) return true;
        crossed = false;
    }
    return leaf->inside;
}

static void widen(rectangle *box, const double *point) {
    for (int axis = 0; axis < 2; axis++) {
        box->low[axis] = MIN(box->low[axis], point[axis]);
        box->high[axis] = MAX(box->high[axis], point[axis]);
    }
}

static const rectangle NO_RECTANGLE = {{INFINITY, INFINITY}, {-INFINITY, -INFINITY}};

/* The deepest cell that holds all that the root holds of a box. */
static uint32_t enclosing_cell(const edge_tree *tree, const rectangle *box) {
    for (uint32_t number = 0;;) {
        const tree_cell *cell = cell_at(tree, number);
        if (cell->children == 0) return number;
        bool high = box->low[cell->axis] > cell->middle;
        if (high != (box->high[cell->axis] > cell->middle)) return number;
        number = cell->children + high;
    }
}

uint32_t edge_tree_holds(edge_tree *tree, const double (*points)[2], int count) {
    if (tree->spent > tree->budget) drop_all_but_root(tree);
    rectangle around = NO_RECTANGLE;
    for (int i = 0; i < count; i++) widen(&around, points[i]);
    uint32_t start = enclosing_cell(tree, &around), inside = 0;
    for (int i = 0; i < count; i++) {
        uint32_t number = start;
        if (!rectangle_holds(&cell_at(tree, start)->box, points[i])) continue;
        while (visit(tree, number)) {
            const tree_cell *cell = cell_at(tree, number);
            number = cell->children + (points[i][cell->axis] > cell->middle);
        }
        inside |= (uint32_t)leaf_holds(tree, cell_at(tree, number), points[i]) << i;
    }
    return inside;
}

static bool rectangle_covers(const rectangle *outer, const rectangle *inner) {
    return rectangle_holds(outer, inner->low) && rectangle_holds(outer, inner->high);
}

/* Judges what a cell holds of a box, which must be something. */
static overlap judge_in_cell(edge_tree *tree, uint32_t number, const rectangle *box) {
    const tree_cell *cell = cell_at(tree, number);
    if (cell->count == 0) return cell->inside ? OVERLAP_ALL : OVERLAP_NONE;
    if (rectangle_covers(box, &cell->box)) return OVERLAP_PART;
    bool has_children = visit(tree, number);
    cell = cell_at(tree, number);
    if (has_children) {
        uint32_t low = cell->children;
        if (box->high[cell->axis] <= cell->middle) return judge_in_cell(tree, low, box);
        if (box->low[cell->axis] > cell->middle) return judge_in_cell(tree, low + 1, box);
        overlap first = judge_in_cell(tree, low, box);
        return first != OVERLAP_PART && first == judge_in_cell(tree, low + 1, box) ? first : OVERLAP_PART;
    }
    rectangle shared;
    for (int axis = 0; axis < 2; axis++) {
        shared.low[axis] = MAX(box->low[axis], cell->box.low[axis]);
        shared.high[axis] = MIN(box->high[axis], cell->box.high[axis]);
    }
    for (uint32_t i = 0; i < cell->count; i++)
        if (touches(edge_of(tree, cell->entries[i]), &shared)) return OVERLAP_PART;
    return leaf_holds(tree, cell, shared.low) ? OVERLAP_ALL : OVERLAP_NONE;
}

overlap edge_tree_judge(edge_tree *tree, const rectangle *box) {
    if (tree->spent > tree->budget) drop_all_but_root(tree);
    rectangle bounds = edge_tree_bounds(tree);
    for (int axis = 0; axis < 2; axis++)
        if (box->low[axis] > bounds.high[axis] || box->high[axis] < bounds.low[axis]) return OVERLAP_NONE;
    overlap found = judge_in_cell(tree, enclosing_cell(tree, box), box);
    return found == OVERLAP_ALL && !rectangle_covers(&bounds, box) ? OVERLAP_PART : found;
}

/* ---- The whole ---- */

edge_tree *edge_tree_new(const znear_polygons *polygons, size_t which, plane_projection *project, const void *context) {
    size_t first_part = start_of(polygons->region_ends, which), end_part = polygons->region_ends[which];
    size_t ring = start_of(polygons->part_ends, first_part), first = start_of(polygons->ring_ends, ring);
    size_t count = polygons->ring_ends[polygons->part_ends[end_part - 1] - 1] - first;
    size_t bytes = sizeof(edge_tree) + count * 2 * (sizeof(double) + sizeof(uint32_t));
    edge_tree *tree = znear_malloc(bytes);
    if (tree == NULL) return NULL;
    *tree = (edge_tree){.cell_count = 1, .budget = LEAST_BUDGET + count * BUDGET_PER_EDGE, .own_bytes = bytes};
    if (buffer_reserve(&tree->cells, 1, sizeof(tree_cell)) != ZNEAR_OK) {
        znear_free(tree);
        return NULL;
    }
    tree->scratch = (uint32_t *)(tree->vertices + count);
    tree_cell root = {.box = NO_RECTANGLE, .entries = tree->scratch + count};
    for (size_t i = 0; i < count; i++) {
        project(context, polygons->vertices + 2 * (first + i), tree->vertices[i]);
        widen(&root.box, tree->vertices[i]);
    }
    root.box.low[0] -= fabs(root.box.low[0]) * 0x1p-40 + 0x1p-400; /* So the corner is in no part. */
    for (size_t part = first_part; part < end_part; part++) {
        for (; ring < polygons->part_ends[part]; ring++)
            for (size_t i = start_of(polygons->ring_ends, ring); i + 1 < polygons->ring_ends[ring]; i++)
                root.entries[root.count++] = (uint32_t)(i - first);
        root.entries[root.count - 1] |= ENDS_PART;
    }
    *cell_at(tree, 0) = root;
    return tree;
}

void edge_tree_free(edge_tree *tree) {
    if (tree == NULL) return;
    drop_all_but_root(tree);
    znear_free(tree->cells.data);
    znear_free(tree);
}

size_t edge_tree_bytes(const edge_tree *tree) {
    return tree->own_bytes + tree->spent + tree->cells.capacity - tree->cell_count * sizeof(tree_cell);
}

rectangle edge_tree_bounds(const edge_tree *tree) {
    return cell_at(tree, 0)->box;
}
