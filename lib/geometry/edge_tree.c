/* A k-d tree of cells over a polygon's edges.
 *
 * Invariant: a leaf is wholly inside, or wholly outside, or lists every edge that touches it, with whether its low
 * corner is in each edge's part. A point is then tested by a walk from that corner.
 *
 * A leaf is split when a test first reaches it, which costs less than a walk in it. Long edges lie in many cells, so a
 * leaf has room for only so many entries, which its children share. One that is still crowded when that runs out asks a
 * strip tree first. */
#include "geometry/edge_tree.h"

#include "geometry/raster.h"
#include "geometry/strip_tree.h"

enum {
    LEAF_EDGES = 6,
    CROWDED_EDGES = 96,
    MAX_DEPTH = 96, /* No split separates edges that meet. */
    ROOM_PER_VERTEX = 4,
    PIXELS_PER_VERTEX = 16,
    SPARE_VERTICES = 1024, /* A tree that is not kept may grow as if it had this many more. */
    LEAF = 2,              /* in place of an axis */
};

typedef struct tree_cell {
    union {
        double middle; /* of a branch */

        struct {
            uint32_t count, room; /* of a leaf's entries */
        };
    };

    uint32_t first; /* a leaf's first entry, or a branch's low child, which the high one follows */
    uint8_t axis, depth;
    bool settled; /* It is a leaf that will never be split. */
    bool inside;  /* of a leaf with no entries */
} tree_cell;

struct edge_tree {
    rectangle box; /* the root's: the bounds, but wider, so that the low corner is in no part */
    raster raster; /* once frozen */
    buffer cells, boxes;
    uint32_t *entries;
    const walk_kernels *kernels;
    outline outline;
    double least_x; /* of the bounds */
    strip_tree *strips;
    size_t entry_bytes;
    uint32_t cell_count, cell_limit;
    bool is_frozen; /* and then one block with its arrays */

    /* Until the tree is frozen, these follow the entries. */
    uint32_t *scratch; /* room for all the edges twice */
    uint32_t *path;    /* the cells from the root down to the last enclosing_cell() */
    int path_end;
};

INLINE tree_cell *cell_at(const edge_tree *tree, uint32_t number) {
    return (tree_cell *)tree->cells.data + number;
}

INLINE const double *edge_of(const edge_tree *tree, uint32_t entry, double *spare) {
    return outline_edge(&tree->outline, entry & EDGE_MASK, spare);
}

INLINE rectangle *box_at(const edge_tree *tree, uint32_t number) {
    return (rectangle *)tree->boxes.data + number;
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

static void add_leaf(edge_tree *tree, const half *half, const rectangle *box, uint32_t first, uint32_t room,
                     int depth) {
    memcpy(tree->entries + first, half->entries, half->count * sizeof(uint32_t));
    *box_at(tree, tree->cell_count) = *box;
    *cell_at(tree, tree->cell_count++) = (tree_cell){.count = half->count,
                                                     .room = room,
                                                     .first = first,
                                                     .axis = LEAF,
                                                     .depth = (uint8_t)depth,
                                                     .settled = half->count <= LEAF_EDGES,
                                                     .inside = half->covered};
}

/* There must be room for two more cells. False if the leaf is best left whole. */
static bool split(edge_tree *tree, uint32_t number) {
    tree_cell *leaf = cell_at(tree, number);
    const rectangle *box = box_at(tree, number);
    if (leaf->depth == MAX_DEPTH || tree->cell_count >= tree->cell_limit) return false;
    int axis = choose_axis(tree, leaf, box);
    double middle = (box->low[axis] + box->high[axis]) / 2;
    if (middle == box->low[axis] || middle == box->high[axis]) return false;
    rectangle boxes[] = {*box, *box};
    boxes[0].high[axis] = middle;
    boxes[1].low[axis] = middle;
    half halves[2];
    deal_entries(tree, leaf, axis, boxes, halves);
    uint32_t total = halves[0].count + halves[1].count, children = tree->cell_count;
    if (total > leaf->room) return false;
    uint32_t low_room = (uint32_t)((uint64_t)leaf->room * halves[0].count / MAX(total, 1));
    add_leaf(tree, &halves[0], &boxes[0], leaf->first, low_room, leaf->depth + 1);
    add_leaf(tree, &halves[1], &boxes[1], leaf->first + low_room, leaf->room - low_room, leaf->depth + 1);
    *leaf = (tree_cell){.middle = middle, .first = children, .axis = (uint8_t)axis};
    return true;
}

/* Splits a leaf or settles it, and may move the cells. False if memory ran out. */
static bool refine(edge_tree *tree, uint32_t number) {
    bool has_memory = buffer_reserve(&tree->cells, tree->cell_count + 2, sizeof(tree_cell)) == ZNEAR_OK &&
                      buffer_reserve(&tree->boxes, tree->cell_count + 2, sizeof(rectangle)) == ZNEAR_OK;
    if (has_memory && split(tree, number)) return true;
    tree_cell *leaf = cell_at(tree, number);
    leaf->settled = true;
    if (leaf->count < CROWDED_EDGES || tree->strips != NULL) return has_memory;
    tree->strips = strip_tree_new(&tree->outline);
    return has_memory && tree->strips != NULL;
}

/* Whether a cell has children, once it is refined. May move the cells. */
INLINE bool visit(edge_tree *tree, uint32_t number) {
    tree_cell *cell = cell_at(tree, number);
    if (cell->axis != LEAF) return true;
    if (cell->settled) return false;
    refine(tree, number);
    return cell_at(tree, number)->axis != LEAF;
}

/* ---- Tests ---- */

INLINE walk walk_in(const edge_tree *tree, uint32_t number) {
    const tree_cell *leaf = cell_at(tree, number);
    return (walk){&tree->outline, tree->entries + leaf->first, leaf->count, box_at(tree, number)->low};
}

INLINE bool asks_strips(const edge_tree *tree, const tree_cell *leaf) {
    return UNLIKELY(leaf->count >= CROWDED_EDGES) && tree->strips != NULL;
}

INLINE bool leaf_holds(const edge_tree *tree, uint32_t number, const double *point) {
    const tree_cell *leaf = cell_at(tree, number);
    if (leaf->count == 0) return leaf->inside;
    if (asks_strips(tree, leaf)) {
        strip_answer answer = strip_tree_holds(tree->strips, &tree->outline, point, leaf->count / 2);
        if (answer != STRIPS_GAVE_UP) return answer == STRIPS_YES;
    }
    walk walk = walk_in(tree, number);
    return tree->kernels->one(&walk, point);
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

bool edge_tree_holds(edge_tree *tree, const double *point) {
    if (!rectangle_holds(&tree->box, point)) return false;
    uint32_t number;
    overlap painted = raster_look(&tree->raster, tree->box.low, point, &number);
    if (painted != OVERLAP_PART) return painted == OVERLAP_ALL;
    while (visit(tree, number)) {
        const tree_cell *branch = cell_at(tree, number);
        number = branch->first + (point[branch->axis] > branch->middle);
    }
    return leaf_holds(tree, number, point);
}

/* The deepest cell that covers a box within the bounds. Searches move through space in order, so this starts from the
 * last answer. */
static uint32_t enclosing_cell(edge_tree *tree, const rectangle *box) {
    uint32_t own_path[MAX_DEPTH + 1], *path = tree->path != NULL ? tree->path : own_path;
    int end = tree->path_end;
    path[0] = 0;
    while (end > 0 && !rectangle_covers(box_at(tree, path[end]), box)) end--;
    uint32_t number = path[end];
    for (const tree_cell *cell; (cell = cell_at(tree, number))->axis != LEAF; path[++end] = number) {
        bool is_high = box->low[cell->axis] > cell->middle;
        if (is_high != (box->high[cell->axis] > cell->middle)) break;
        number = cell->first + is_high;
    }
    if (tree->path != NULL) tree->path_end = end;
    return number;
}

static slot_set leaf_holds_each(const edge_tree *tree, uint32_t number, const point_columns *points, slot_set chosen) {
    const tree_cell *leaf = cell_at(tree, number);
    if (leaf->count == 0) return leaf->inside ? chosen : 0;
    walk walk = walk_in(tree, number);
    if (!asks_strips(tree, leaf)) return tree->kernels->many(&walk, points, chosen);
    slot_set inside = 0;
    while (chosen != 0) {
        int slot = pop_bit(&chosen);
        inside |= (slot_set)leaf_holds(tree, number, (const double[]){points->at[0][slot], points->at[1][slot]})
                  << slot;
    }
    return inside;
}

static slot_set holds_under(edge_tree *tree, uint32_t number, const point_columns *points, slot_set chosen) {
    slot_set inside = 0;
    while (visit(tree, number)) {
        const tree_cell *branch = cell_at(tree, number);
        slot_set high = chosen & tree->kernels->above(points->at[branch->axis], branch->middle);
        number = branch->first + (high == chosen);
        if (high == 0 || high == chosen) continue;
        inside |= holds_under(tree, number + 1, points, high);
        chosen &= ~high;
    }
    return inside | leaf_holds_each(tree, number, points, chosen);
}

slot_set edge_tree_holds_each(edge_tree *tree, const point_columns *points, slot_set chosen) {
    rectangle around = rectangle_of_nothing();
    for (int slot = 0; slot < PAGE_SLOTS; slot++)
        rectangle_widen(&around, (const double[]){points->at[0][slot], points->at[1][slot]});
    around = rectangle_shared(&around, &tree->box);
    return holds_under(tree, enclosing_cell(tree, &around), points, chosen);
}

/* Judges what a cell holds of a box, which must be something. */
static overlap judge_under(edge_tree *tree, uint32_t number, const rectangle *box) {
    for (;;) {
        const tree_cell *cell = cell_at(tree, number);
        if (cell->axis == LEAF && cell->count == 0) return cell->inside ? OVERLAP_ALL : OVERLAP_NONE;
        if (rectangle_covers(box, box_at(tree, number))) return OVERLAP_PART;
        if (!visit(tree, number)) break;
        cell = cell_at(tree, number);
        bool is_high = box->low[cell->axis] > cell->middle;
        number = cell->first + is_high;
        if (is_high || box->high[cell->axis] <= cell->middle) continue;
        overlap first = judge_under(tree, number, box);
        return first != OVERLAP_PART && first == judge_under(tree, number + 1, box) ? first : OVERLAP_PART;
    }
    rectangle shared = rectangle_shared(box, box_at(tree, number));
    if (leaf_touches(tree, cell_at(tree, number), &shared)) return OVERLAP_PART;
    return leaf_holds(tree, number, shared.low) ? OVERLAP_ALL : OVERLAP_NONE;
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

static edge_tree *plant(const outline *outline, isa isa, size_t spare_vertices) {
    size_t vertices = outline_vertex_count(outline), room = ROOM_PER_VERTEX * (vertices + spare_vertices);
    edge_tree *tree = znear_malloc(sizeof *tree);
    if (tree == NULL) return NULL;
    *tree = (edge_tree){.box = outline_bounds(outline),
                        .kernels = walk_kernels_for(isa),
                        .outline = *outline,
                        .entry_bytes = (room + 2 * vertices + MAX_DEPTH + 1) * sizeof(uint32_t),
                        .cell_count = 1,
                        .cell_limit = (uint32_t)(room / 2)};
    tree->entries = znear_malloc(tree->entry_bytes);
    if (tree->entries == NULL || buffer_reserve(&tree->cells, 1, sizeof(tree_cell)) != ZNEAR_OK ||
        buffer_reserve(&tree->boxes, 1, sizeof(rectangle)) != ZNEAR_OK) {
        edge_tree_free(tree);
        return NULL;
    }
    tree->scratch = tree->entries + room;
    tree->path = tree->scratch + 2 * vertices;
    tree->least_x = tree->box.low[0];
    tree->box.low[0] -= fabs(tree->least_x) * 0x1p-40 + 0x1p-400;
    *box_at(tree, 0) = tree->box;
    uint32_t count = list_edges(outline, tree->entries);
    *cell_at(tree, 0) =
        (tree_cell){.count = count, .room = (uint32_t)room, .axis = LEAF, .settled = count <= LEAF_EDGES};
    return tree;
}

edge_tree *edge_tree_new(const outline *outline, isa isa) {
    return plant(outline, isa, SPARE_VERTICES);
}

/* Moves each leaf's entries down to *packed, which is safe as leaves are met in the order of their entries. False if
 * memory ran out. */
static bool refine_fully(edge_tree *tree, uint32_t number, uint32_t *packed) {
    if (!cell_at(tree, number)->settled && !refine(tree, number)) return false;
    tree_cell *cell = cell_at(tree, number);
    uint32_t first = cell->first;
    if (cell->axis != LEAF) return refine_fully(tree, first, packed) && refine_fully(tree, first + 1, packed);
    memmove(tree->entries + *packed, tree->entries + first, cell->count * sizeof(uint32_t));
    cell->first = *packed;
    *packed += cell->count;
    return true;
}

/* A leaf with few edges may be much larger than a pixel. The patch is the box. */
static void paint_leaf(edge_tree *tree, uint32_t number, patch pixels, rectangle box) {
    while (leaf_touches(tree, cell_at(tree, number), &box)) {
        int axis = pixels.size[1] > pixels.size[0];
        if (pixels.size[axis] == 1) return;
        rectangle low = box;
        low.high[axis] = (box.low[axis] + box.high[axis]) / 2;
        box.low[axis] = low.high[axis];
        pixels.size[axis] /= 2;
        paint_leaf(tree, number, pixels, low);
        pixels.start[axis] += pixels.size[axis];
    }
    raster_fill(&tree->raster, pixels, leaf_holds(tree, number, box.low));
}

/* The patch is the cell's box. */
static void paint(edge_tree *tree, uint32_t number, patch pixels) {
    const tree_cell *cell = cell_at(tree, number);
    if (cell->axis == LEAF || pixels.size[cell->axis] <= TILE_SIDE) raster_set_cell(&tree->raster, pixels, number);
    if (cell->axis == LEAF && cell->count <= LEAF_EDGES) paint_leaf(tree, number, pixels, *box_at(tree, number));
    if (cell->axis == LEAF || pixels.size[cell->axis] == 1) return;
    pixels.size[cell->axis] /= 2;
    paint(tree, cell->first, pixels);
    pixels.start[cell->axis] += pixels.size[cell->axis];
    paint(tree, cell->first + 1, pixels);
}

static void free_arrays(edge_tree *tree) {
    znear_free(tree->cells.data);
    znear_free(tree->boxes.data);
    znear_free(tree->entries);
}

/* A copy in one block with no room to spare, and with a raster. It takes over the strips. NULL if memory ran out. */
static edge_tree *freeze(const edge_tree *tree, size_t entry_count) {
    raster raster = raster_over(&tree->box, PIXELS_PER_VERTEX * outline_vertex_count(&tree->outline));
    size_t cell_bytes = tree->cell_count * sizeof(tree_cell), box_bytes = tree->cell_count * sizeof(rectangle);
    size_t entry_bytes = entry_count * sizeof(uint32_t) + raster_bytes(&raster);
    edge_tree *frozen = znear_malloc(sizeof *frozen + cell_bytes + box_bytes + entry_bytes);
    if (frozen == NULL) return NULL;
    *frozen = *tree;
    char *arrays = (char *)(frozen + 1);
    frozen->cells = (buffer){memcpy(arrays, tree->cells.data, cell_bytes), cell_bytes};
    frozen->boxes = (buffer){memcpy(arrays + cell_bytes, tree->boxes.data, box_bytes), box_bytes};
    frozen->entries = memcpy(arrays + cell_bytes + box_bytes, tree->entries, entry_count * sizeof(uint32_t));
    frozen->entry_bytes = entry_bytes;
    frozen->is_frozen = true;
    frozen->scratch = NULL;
    frozen->path = NULL;
    if (raster_bytes(&raster) == 0) return frozen;
    frozen->raster = raster;
    frozen->raster.tiles = memset(frozen->entries + entry_count, 0, raster_bytes(&raster));
    paint(frozen, 0, raster_whole(&raster));
    return frozen;
}

edge_tree *edge_tree_new_frozen(const outline *outline, isa isa) {
    edge_tree *tree = plant(outline, isa, 0);
    uint32_t packed = 0;
    edge_tree *frozen = tree != NULL && refine_fully(tree, 0, &packed) ? freeze(tree, packed) : NULL;
    if (frozen != NULL) tree->strips = NULL;
    edge_tree_free(tree);
    return frozen;
}

void edge_tree_free(edge_tree *tree) {
    if (tree == NULL) return;
    if (!tree->is_frozen) free_arrays(tree);
    znear_free(tree->strips);
    znear_free(tree);
}

size_t edge_tree_bytes(const edge_tree *tree) {
    if (tree == NULL) return 0;
    return sizeof *tree + tree->cells.capacity + tree->boxes.capacity + tree->entry_bytes +
           strip_tree_bytes(tree->strips);
}

rectangle edge_tree_bounds(const edge_tree *tree) {
    return (rectangle){{tree->least_x, tree->box.low[1]}, {tree->box.high[0], tree->box.high[1]}};
}
