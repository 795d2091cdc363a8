/* A k-d tree of cells over a polygon's edges.
 *
 * Invariant: a leaf is wholly inside, or wholly outside, or lists every edge that touches it, with whether its low
 * corner is in each edge's part. A point is then tested by counting the edges crossed on a walk from that corner.
 * Walks are made as if every point were moved by (e, e²) for an infinitesimal e, so they never meet a vertex or run
 * along an edge. The boundary is tested apart.
 *
 * A leaf is split only after tests have cost about as much as the split will. Long edges lie in many cells, so a leaf
 * has room for only so many entries, which its children share. One that is still crowded when that runs out asks a
 * strip tree first. */
#include "geometry/edge_tree.h"

#include "geometry/edge.h"
#include "geometry/strip_tree.h"

enum {
    LEAF_EDGES = 6,
    CROWDED_EDGES = 96,
    VISITS_BEFORE_SPLIT = 2,
    SETTLED = UINT8_MAX, /* in place of the visits of a leaf that will never be split */
    MAX_DEPTH = 96,      /* No split separates edges that meet. */
    ROOM_PER_VERTEX = 4,
    SPARE_VERTICES = 1024, /* A tree that is not kept may grow as if it had this many more. */
    LEAF = 2,              /* in place of an axis */
};

/* A leaf's entries are grouped by part. Each is the number of an edge, and these flags. */
enum { ENDS_PART = 1 << 30, CORNER_INSIDE = 1 << 29 /* set only with ENDS_PART */, EDGE_MASK = CORNER_INSIDE - 1 };

_Static_assert((int)ZNEAR_MAX_VERTICES <= EDGE_MASK, "an entry has room for any edge");

typedef struct tree_cell {
    union {
        double middle; /* of a branch */

        struct {
            uint32_t count, room; /* of a leaf's entries */
        };
    };

    uint32_t first; /* a leaf's first entry, or a branch's low child, which the high one follows */
    uint8_t axis, depth, visits;
    bool inside; /* of a leaf with no entries */
} tree_cell;

struct edge_tree {
    rectangle box; /* the root's: the bounds, but wider, so that the low corner is in no part */
    buffer cells;
    uint32_t *entries;
    outline outline;
    double least_x;    /* of the bounds */
    uint32_t *scratch; /* room for all the edges twice, which follows the entries until the tree is frozen */
    strip_tree *strips;
    size_t entry_bytes;
    uint32_t cell_count, cell_limit;
};

/* A cell, with the box that the way down to it gave. */
typedef struct place {
    rectangle box;
    uint32_t number;
} place;

INLINE tree_cell *cell_at(const edge_tree *tree, uint32_t number) {
    return (tree_cell *)tree->cells.data + number;
}

INLINE const double *edge_of(const edge_tree *tree, uint32_t entry, double *spare) {
    return outline_edge(&tree->outline, entry & EDGE_MASK, spare);
}

INLINE void descend(place *at, const tree_cell *branch, bool is_high) {
    (is_high ? at->box.low : at->box.high)[branch->axis] = branch->middle;
    at->number = branch->first + is_high;
}

/* ---- Walks ---- */

INLINE bool left_when_moved(const double *edge, const double *point) {
    int side = orientation(edge, edge + 2, point);
    if (side != 0) return side > 0;
    return edge[1] != edge[3] ? edge[1] > edge[3] : edge[2] > edge[0];
}

/* Whether a step along `axis` crosses the edge. */
INLINE bool step_crosses(const double *edge, int axis, const double *from, const double *to) {
    return edge_straddles(edge, 1 - axis, from[1 - axis]) && left_when_moved(edge, from) != left_when_moved(edge, to);
}

/* ---- Refining ---- */

/* Across the longer side, unless that cuts most edges and the other way spares them, as in a comb. */
static int choose_axis(const edge_tree *tree, const tree_cell *leaf, const rectangle *box) {
    int longer = box->high[1] - box->low[1] > box->high[0] - box->low[0];
    uint32_t cut[2] = {0}, sampled = 0;
    for (uint32_t i = 0; i < leaf->count; i += leaf->count / 16 + 1, sampled++) {
        double spare[4];
        const double *edge = edge_of(tree, tree->entries[leaf->first + i], spare);
        for (int axis = 0; axis < 2; axis++)
            cut[axis] += edge_straddles(edge, axis, (box->low[axis] + box->high[axis]) / 2);
    }
    bool has_width = box->low[1 - longer] < box->high[1 - longer];
    return has_width && cut[longer] > sampled / 2 && cut[1 - longer] < cut[longer] / 2 ? 1 - longer : longer;
}

/* A child that is being given its entries. */
typedef struct half {
    uint32_t *entries;
    uint32_t count, part_start;
    bool covered; /* by one part, so that the others do not matter */
} half;

INLINE void end_part(half *half, bool corner_inside) {
    if (half->count > half->part_start)
        half->entries[half->count - 1] |= ENDS_PART | (corner_inside ? CORNER_INSIDE : 0);
    else
        half->covered |= corner_inside;
    half->part_start = half->count;
}

/* An edge that touches the leaf, and keeps to one side of the middle, touches that half. */
static void deal_entries(const edge_tree *tree, const tree_cell *leaf, int axis, const rectangle *boxes, half *halves) {
    half low = {.entries = tree->scratch}, high = {.entries = tree->scratch + leaf->count};
    const uint32_t *entries = tree->entries + leaf->first;
    double middle = boxes[1].low[axis];
    bool crossed = false;
    for (uint32_t i = 0, count = leaf->count; i < count; i++) {
        uint32_t entry = entries[i];
        double spare[4];
        const double *edge = edge_of(tree, entry, spare);
        bool in_low = MIN(edge[axis], edge[2 + axis]) <= middle, in_high = MAX(edge[axis], edge[2 + axis]) >= middle;
        if (UNLIKELY(in_low & in_high)) {
            in_low = edge_touches(edge, &boxes[0]);
            in_high = edge_touches(edge, &boxes[1]);
        }
        crossed ^= step_crosses(edge, axis, boxes[0].low, boxes[1].low);
        low.entries[low.count] = entry & EDGE_MASK;
        low.count += in_low;
        high.entries[high.count] = entry & EDGE_MASK;
        high.count += in_high;
        if ((entry & ENDS_PART) == 0) continue;
        end_part(&low, (entry & CORNER_INSIDE) != 0);
        end_part(&high, crossed != ((entry & CORNER_INSIDE) != 0));
        crossed = false;
    }
    low.count = low.covered ? 0 : low.count;
    high.count = high.covered ? 0 : high.count;
    halves[0] = low;
    halves[1] = high;
}

static void add_leaf(edge_tree *tree, const half *half, uint32_t first, uint32_t room, int depth) {
    memcpy(tree->entries + first, half->entries, half->count * sizeof(uint32_t));
    *cell_at(tree, tree->cell_count++) = (tree_cell){.count = half->count,
                                                     .room = room,
                                                     .first = first,
                                                     .axis = LEAF,
                                                     .depth = (uint8_t)depth,
                                                     .visits = half->count <= LEAF_EDGES ? SETTLED : 0,
                                                     .inside = half->covered};
}

/* There must be room for two more cells. False if the leaf is best left whole. */
static bool split(edge_tree *tree, const place *at) {
    tree_cell *leaf = cell_at(tree, at->number);
    if (leaf->depth == MAX_DEPTH || tree->cell_count >= tree->cell_limit) return false;
    int axis = choose_axis(tree, leaf, &at->box);
    double middle = (at->box.low[axis] + at->box.high[axis]) / 2;
    if (middle == at->box.low[axis] || middle == at->box.high[axis]) return false;
    rectangle boxes[] = {at->box, at->box};
    boxes[0].high[axis] = middle;
    boxes[1].low[axis] = middle;
    half halves[2];
    deal_entries(tree, leaf, axis, boxes, halves);
    uint32_t total = halves[0].count + halves[1].count, children = tree->cell_count;
    if (total > leaf->room) return false;
    uint32_t low_room = (uint32_t)((uint64_t)leaf->room * halves[0].count / MAX(total, 1));
    add_leaf(tree, &halves[0], leaf->first, low_room, leaf->depth + 1);
    add_leaf(tree, &halves[1], leaf->first + low_room, leaf->room - low_room, leaf->depth + 1);
    *leaf = (tree_cell){.middle = middle, .first = children, .axis = (uint8_t)axis};
    return true;
}

/* Splits a leaf or settles it, and may move the cells. False if memory ran out. */
static bool refine(edge_tree *tree, const place *at) {
    bool has_memory = buffer_reserve(&tree->cells, tree->cell_count + 2, sizeof(tree_cell)) == ZNEAR_OK;
    if (has_memory && split(tree, at)) return true;
    tree_cell *leaf = cell_at(tree, at->number);
    leaf->visits = SETTLED;
    if (leaf->count < CROWDED_EDGES || tree->strips != NULL) return has_memory;
    tree->strips = strip_tree_new(&tree->outline);
    return has_memory && tree->strips != NULL;
}

/* Whether a cell has children, once this visit is counted. May move the cells. */
INLINE bool visit(edge_tree *tree, const place *at) {
    tree_cell *cell = cell_at(tree, at->number);
    if (cell->axis != LEAF) return true;
    if (cell->visits == SETTLED || cell->visits++ < VISITS_BEFORE_SPLIT) return false;
    refine(tree, at);
    return cell_at(tree, at->number)->axis != LEAF;
}

/* ---- Tests ---- */

static bool walk_ends_inside(const edge_tree *tree, const tree_cell *leaf, const double *corner, const double *point) {
    const double turn[] = {corner[0], point[1]};
    bool crossed = false;
    for (uint32_t i = 0; i < leaf->count; i++) {
        uint32_t entry = tree->entries[leaf->first + i];
        double spare[4];
        const double *edge = edge_of(tree, entry, spare);
        if (edge_holds(edge, point)) return true;
        crossed ^= step_crosses(edge, 1, corner, turn);
        crossed ^= step_crosses(edge, 0, turn, point);
        if ((entry & ENDS_PART) == 0) continue;
        if (crossed != ((entry & CORNER_INSIDE) != 0)) return true;
        crossed = false;
    }
    return false;
}

INLINE bool asks_strips(const edge_tree *tree, const tree_cell *leaf) {
    return UNLIKELY(leaf->count >= CROWDED_EDGES) && tree->strips != NULL;
}

INLINE bool leaf_holds(const edge_tree *tree, const place *at, const double *point) {
    const tree_cell *leaf = cell_at(tree, at->number);
    if (leaf->count == 0) return leaf->inside;
    if (asks_strips(tree, leaf)) {
        strip_answer answer = strip_tree_holds(tree->strips, &tree->outline, point, leaf->count / 2);
        if (answer != STRIPS_GAVE_UP) return answer == STRIPS_YES;
    }
    return walk_ends_inside(tree, leaf, at->box.low, point);
}

static bool leaf_touches(const edge_tree *tree, const tree_cell *leaf, const rectangle *box) {
    if (asks_strips(tree, leaf)) {
        strip_answer answer = strip_tree_touches(tree->strips, &tree->outline, box, leaf->count / 2);
        if (answer != STRIPS_GAVE_UP) return answer == STRIPS_YES;
    }
    double spare[4];
    for (uint32_t i = 0; i < leaf->count; i++)
        if (edge_touches(edge_of(tree, tree->entries[leaf->first + i], spare), box)) return true;
    return false;
}

INLINE bool holds_under(edge_tree *tree, place at, const double *point) {
    if (!rectangle_holds(&at.box, point)) return false;
    while (visit(tree, &at)) {
        const tree_cell *branch = cell_at(tree, at.number);
        descend(&at, branch, point[branch->axis] > branch->middle);
    }
    return leaf_holds(tree, &at, point);
}

bool edge_tree_holds(edge_tree *tree, const double *point) {
    return holds_under(tree, (place){tree->box, 0}, point);
}

/* The deepest cell that holds all that the root holds of a box. */
static place enclosing_cell(const edge_tree *tree, const rectangle *box) {
    for (place at = {tree->box, 0};;) {
        const tree_cell *cell = cell_at(tree, at.number);
        if (cell->axis == LEAF) return at;
        bool is_high = box->low[cell->axis] > cell->middle;
        if (is_high != (box->high[cell->axis] > cell->middle)) return at;
        descend(&at, cell, is_high);
    }
}

uint32_t edge_tree_holds_each(edge_tree *tree, const double (*points)[2], int count) {
    rectangle around = rectangle_of_nothing();
    for (int i = 0; i < count; i++) rectangle_widen(&around, points[i]);
    place start = enclosing_cell(tree, &around);
    uint32_t inside = 0;
    for (int i = 0; i < count; i++) inside |= (uint32_t)holds_under(tree, start, points[i]) << i;
    return inside;
}

/* Judges what a cell holds of a box, which must be something. */
static overlap judge_under(edge_tree *tree, place at, const rectangle *box) {
    for (;;) {
        const tree_cell *cell = cell_at(tree, at.number);
        if (cell->axis == LEAF && cell->count == 0) return cell->inside ? OVERLAP_ALL : OVERLAP_NONE;
        if (rectangle_covers(box, &at.box)) return OVERLAP_PART;
        if (!visit(tree, &at)) break;
        cell = cell_at(tree, at.number);
        bool is_high = box->low[cell->axis] > cell->middle;
        if (is_high || box->high[cell->axis] <= cell->middle) {
            descend(&at, cell, is_high);
            continue;
        }
        place high = at;
        descend(&high, cell, true);
        descend(&at, cell, false);
        overlap first = judge_under(tree, at, box);
        return first != OVERLAP_PART && first == judge_under(tree, high, box) ? first : OVERLAP_PART;
    }
    rectangle shared = rectangle_shared(box, &at.box);
    if (leaf_touches(tree, cell_at(tree, at.number), &shared)) return OVERLAP_PART;
    return leaf_holds(tree, &at, shared.low) ? OVERLAP_ALL : OVERLAP_NONE;
}

overlap edge_tree_judge(edge_tree *tree, const rectangle *box) {
    return judge_under(tree, enclosing_cell(tree, box), box);
}

/* ---- The whole ---- */

static uint32_t list_edges(const outline *outline, uint32_t *entries) {
    uint32_t count = 0;
    for (size_t part = outline->first_part; part < outline->end_part; part++) {
        for (size_t ring = start_of(outline->part_ends, part); ring < outline->part_ends[part]; ring++)
            for (size_t edge = start_of(outline->ring_ends, ring); edge + 1 < outline->ring_ends[ring]; edge++)
                entries[count++] = (uint32_t)edge;
        entries[count - 1] |= ENDS_PART;
    }
    return count;
}

static edge_tree *plant(const outline *outline, size_t spare_vertices) {
    size_t vertices = outline_vertex_count(outline), room = ROOM_PER_VERTEX * (vertices + spare_vertices);
    edge_tree *tree = znear_malloc(sizeof *tree);
    if (tree == NULL) return NULL;
    *tree = (edge_tree){.box = outline_bounds(outline),
                        .outline = *outline,
                        .entry_bytes = (room + 2 * vertices) * sizeof(uint32_t),
                        .cell_count = 1,
                        .cell_limit = (uint32_t)(room / 2)};
    tree->entries = znear_malloc(tree->entry_bytes);
    if (tree->entries == NULL || buffer_reserve(&tree->cells, 1, sizeof(tree_cell)) != ZNEAR_OK) {
        edge_tree_free(tree);
        return NULL;
    }
    tree->scratch = tree->entries + room;
    tree->least_x = tree->box.low[0];
    tree->box.low[0] -= fabs(tree->least_x) * 0x1p-40 + 0x1p-400;
    uint32_t count = list_edges(outline, tree->entries);
    *cell_at(tree, 0) =
        (tree_cell){.count = count, .room = (uint32_t)room, .axis = LEAF, .visits = count <= LEAF_EDGES ? SETTLED : 0};
    return tree;
}

edge_tree *edge_tree_new(const outline *outline) {
    return plant(outline, SPARE_VERTICES);
}

/* Moves each leaf's entries down to *packed, which is safe as leaves are met in the order of their entries. False if
 * memory ran out. */
static bool refine_fully(edge_tree *tree, place at, uint32_t *packed) {
    if (cell_at(tree, at.number)->visits != SETTLED && !refine(tree, &at)) return false;
    tree_cell *cell = cell_at(tree, at.number);
    if (cell->axis == LEAF) {
        memmove(tree->entries + *packed, tree->entries + cell->first, cell->count * sizeof(uint32_t));
        cell->first = *packed;
        *packed += cell->count;
        return true;
    }
    place high = at;
    descend(&high, cell, true);
    descend(&at, cell, false);
    return refine_fully(tree, at, packed) && refine_fully(tree, high, packed);
}

/* Leaves the cells and the entries in one block with no room to spare. False if memory ran out. */
static bool shrink(edge_tree *tree, size_t entry_count) {
    size_t cell_bytes = tree->cell_count * sizeof(tree_cell), bytes = cell_bytes + entry_count * sizeof(uint32_t);
    tree_cell *cells = znear_malloc(bytes);
    if (cells == NULL) return false;
    memcpy(cells, tree->cells.data, cell_bytes);
    memcpy(cells + tree->cell_count, tree->entries, bytes - cell_bytes);
    znear_free(tree->cells.data);
    znear_free(tree->entries);
    tree->cells = (buffer){cells, bytes};
    tree->entries = (uint32_t *)(cells + tree->cell_count);
    tree->entry_bytes = 0;
    tree->scratch = NULL;
    return true;
}

edge_tree *edge_tree_new_frozen(const outline *outline) {
    edge_tree *tree = plant(outline, 0);
    uint32_t packed = 0;
    if (tree != NULL && refine_fully(tree, (place){tree->box, 0}, &packed) && shrink(tree, packed)) return tree;
    edge_tree_free(tree);
    return NULL;
}

void edge_tree_free(edge_tree *tree) {
    if (tree == NULL) return;
    if (tree->entry_bytes > 0) znear_free(tree->entries);
    znear_free(tree->cells.data);
    znear_free(tree->strips);
    znear_free(tree);
}

size_t edge_tree_bytes(const edge_tree *tree) {
    return tree == NULL ? 0 : sizeof *tree + tree->cells.capacity + tree->entry_bytes + strip_tree_bytes(tree->strips);
}

rectangle edge_tree_bounds(const edge_tree *tree) {
    return (rectangle){{tree->least_x, tree->box.low[1]}, {tree->box.high[0], tree->box.high[1]}};
}
