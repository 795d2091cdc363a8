/* Randomized kd-trees over the leading principal components, searched through one queue.
 *
 * Each tree sees those components through an orthogonal map of its own: a random rotation, a Householder reflection, or
 * none, in which case each cut takes one of the widest axes at random. */
#include "base/random.h"
#include "base/rank.h"
#include "kinds/vectors/finder.h"
#include "kinds/vectors/vectors.h"

enum { AXES = 32, LEAF_ROWS = 32, SAMPLED = 100, WIDEST = 5 };

/* The low child follows its parent. */
typedef struct tree_node {
    union {
        float cut;
        uint32_t count; /* of a leaf */
    };

    uint32_t axis; /* LEAF in a leaf */
    uint32_t next; /* the high child, or a leaf's first entry in `rows` */
} tree_node;

enum { LEAF = AXES };

typedef struct tree {
    buffer nodes;
    uint32_t node_count;
    uint32_t *rows;
} tree;

typedef struct forest {
    int axes, count;
    tree trees[MOST_TREES];
    float maps[]; /* for each tree, `axes` rows of `axes` */
} forest;

static const float *map_of(const forest *self, int tree) {
    return self->maps + (ptrdiff_t)tree * self->axes * self->axes;
}

static void map_code(const finder *finder, int tree, const code *code, float *mapped) {
    const forest *self = finder->routes;
    size_t axes = (size_t)self->axes;
    float components[AXES];
    for (size_t axis = 0; axis < axes; axis++) components[axis] = code->bytes[axis];
    finder->book.kernels->multiply((matrix){components, 0, 1}, map_of(self, tree), mapped, 1, axes, axes);
}

/* ---- Searching ---- */

/* The key adds up the squared offsets of the cuts on the way, which orders the search well but bounds nothing. */
typedef struct branch {
    float key;
    uint32_t tree, node;
} branch;

typedef struct ramble {
    const forest *forest;
    workspace *workspace;
    float mapped[MOST_TREES][AXES];
    size_t waiting;
    uint32_t seen_mask; /* `seen` is a hash table of rows, plus 1 */
} ramble;

static znear_status push(ramble *self, branch added) {
    TRY(buffer_reserve(&self->workspace->queue, MAX(self->waiting + 2, 1024), sizeof added));
    branch *heap = self->workspace->queue.data;
    size_t at = self->waiting++;
    for (; at > 0 && heap[(at - 1) / 2].key > added.key; at = (at - 1) / 2) heap[at] = heap[(at - 1) / 2];
    heap[at] = added;
    return ZNEAR_OK;
}

static branch pop(ramble *self) {
    branch *heap = self->workspace->queue.data, top = heap[0], last = heap[--self->waiting];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < self->waiting; at = child) {
        child += heap[child + 1].key < heap[child].key;
        if (heap[child].key >= last.key) break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return top;
}

static void take_row(ramble *self, uint32_t row) {
    workspace *workspace = self->workspace;
    uint32_t *seen = workspace->seen.data, at = (uint32_t)(row * UINT64_C(0x9e3779b97f4a7c15) >> 32) & self->seen_mask;
    while (seen[at] != 0 && seen[at] != row + 1) at = (at + 1) & self->seen_mask;
    ((run *)workspace->runs.data)[workspace->run_count] = (run){row, 1};
    workspace->run_count += seen[at] == 0;
    seen[at] = row + 1;
}

static znear_status descend(ramble *self, branch from) {
    const tree *tree = &self->forest->trees[from.tree];
    const tree_node *nodes = tree->nodes.data;
    uint32_t at = from.node;
    while (nodes[at].axis != LEAF) {
        float offset = self->mapped[from.tree][nodes[at].axis] - nodes[at].cut;
        uint32_t near = offset < 0 ? at + 1 : nodes[at].next, far = at + 1 + nodes[at].next - near;
        prefetch(&nodes[near]);
        TRY(push(self, (branch){from.key + offset * offset, from.tree, far}));
        at = near;
    }
    for (uint32_t i = 0; i < nodes[at].count; i++) take_row(self, tree->rows[nodes[at].next + i]);
    return ZNEAR_OK;
}

static znear_status forest_route(const finder *finder, const code *from, size_t checks, workspace *workspace) {
    ramble self;
    self.forest = finder->routes;
    self.workspace = workspace;
    self.waiting = workspace->run_count = 0;
    self.seen_mask = UINT32_MAX >> __builtin_clz((uint32_t)(3 * (checks + LEAF_ROWS)));
    TRY(buffer_reserve(&workspace->runs, checks + LEAF_ROWS + 1, sizeof(run)));
    TRY(buffer_reserve(&workspace->seen, (size_t)self.seen_mask + 1, sizeof(uint32_t)));
    memset(workspace->seen.data, 0, ((size_t)self.seen_mask + 1) * sizeof(uint32_t));
    for (int tree = 0; tree < self.forest->count; tree++) {
        map_code(finder, tree, from, self.mapped[tree]);
        TRY(push(&self, (branch){0, (uint32_t)tree, 0}));
    }
    while (self.waiting > 0 && workspace->run_count < checks) TRY(descend(&self, pop(&self)));
    return ZNEAR_OK;
}

/* ---- Building ---- */

static void draw_map(znear_variant variant, size_t axes, dice *dice, float *map) {
    double columns[AXES * AXES];
    for (size_t i = 0; i < axes * axes; i++) columns[i] = dice_normal(dice);
    orthonormalise(columns, axes, axes);
    const double *normal = columns; /* of the mirror */
    for (size_t row = 0; row < axes; row++)
        for (size_t column = 0; column < axes; column++) {
            double reflected = variant == ZNEAR_REFLECTION ? 2 * normal[row] * normal[column] : 0;
            map[row * axes + column] =
                (float)(variant == ZNEAR_ROTATION ? columns[column * axes + row] : (row == column) - reflected);
        }
}

typedef struct grower {
    const cargo *cargo;
    tree *tree;
    size_t axes, choices; /* A cut takes one of this many widest axes. */
    float *mapped;        /* of every row */
    ranked *items;
    dice dice;
} grower;

/* Returns the mean on the chosen axis. */
static float choose_cut(grower *self, const ranked *items, size_t count, uint32_t *axis) {
    size_t samples = MIN(count, SAMPLED);
    float sums[AXES] = {0}, squares[AXES] = {0};
    for (size_t i = 0; i < samples; i++) {
        const float *point = self->mapped + (size_t)items[i * count / samples].row * AXES;
        for (size_t at = 0; at < AXES; at++) {
            sums[at] += point[at];
            squares[at] += point[at] * point[at];
        }
    }
    float spreads[AXES];
    for (size_t at = 0; at < AXES; at++) spreads[at] = squares[at] - sums[at] * sums[at] / (float)samples;
    for (size_t passed = dice_below(&self->dice, self->choices);; passed--, spreads[*axis] = 0) {
        *axis = 0;
        for (uint32_t at = 1; at < self->axes; at++) *axis = spreads[at] > spreads[*axis] ? at : *axis;
        if (passed == 0) return sums[*axis] / (float)samples;
    }
}

static znear_status grow(grower *self, size_t first, size_t count) {
    tree *tree = self->tree;
    ranked *items = self->items + first;
    uint32_t own = tree->node_count++, axis;
    CHECK_CANCELLED(self->cargo);
    TRY(buffer_reserve(&tree->nodes, tree->node_count, sizeof(tree_node)));
    if (count <= LEAF_ROWS) {
        ((tree_node *)tree->nodes.data)[own] =
            (tree_node){.count = (uint32_t)count, .axis = LEAF, .next = (uint32_t)first};
        for (size_t i = 0; i < count; i++) tree->rows[first + i] = items[i].row;
        return ZNEAR_OK;
    }
    float cut = choose_cut(self, items, count, &axis);
    for (size_t i = 0; i < count; i++) items[i].key = self->mapped[(size_t)items[i].row * AXES + axis];
    size_t below = rank_partition(items, count, cut);
    if (MIN(below, count - below) <= count / 16) { /* The median keeps the tree shallow. */
        rank_select(items, count, below = count / 2);
        cut = (float)items[below].key;
    }
    TRY(grow(self, first, below));
    ((tree_node *)tree->nodes.data)[own] = (tree_node){.cut = cut, .axis = axis, .next = tree->node_count};
    return grow(self, first + below, count - below);
}

static znear_status grow_trees(finder *finder, znear_variant variant, grower *grower) {
    forest *self = finder->routes;
    for (int number = 0; number < self->count; number++) {
        tree *tree = grower->tree = &self->trees[number];
        if ((tree->rows = znear_malloc(finder->count * sizeof *tree->rows)) == NULL) return FAIL_MEMORY();
        draw_map(variant, grower->axes, &grower->dice, (float *)map_of(self, number));
        for (uint32_t row = 0; row < finder->count; row++) {
            code code;
            code_load(finder->blocks, finder->book.size, row, &code);
            map_code(finder, number, &code, grower->mapped + (size_t)row * AXES);
            grower->items[row].row = row;
        }
        TRY(grow(grower, 0, finder->count));
        finder->bytes += tree->nodes.capacity + finder->count * sizeof *tree->rows;
    }
    return ZNEAR_OK;
}

/* Leaves hold scattered rows, so their codes are kept a row at a time too. */
static znear_status copy_codes(finder *finder) {
    size_t stride = code_row_bytes(finder->book.size);
    finder->by_row = allocate_large(finder->count * stride);
    finder->ranks = allocate_large(finder->count * sizeof *finder->ranks);
    if (finder->by_row == NULL || finder->ranks == NULL) return FAIL_MEMORY();
    finder->bytes += finder->count * (stride + sizeof *finder->ranks);
    for (size_t row = 0; row < finder->count; row++) {
        code code;
        code_load(finder->blocks, finder->book.size, row, &code);
        for (size_t at = 0; at < stride; at++)
            finder->by_row[row * stride + at] = (uint8_t)(code.bytes[at] + CODE_BIAS);
        finder->ranks[row] = code.rank;
    }
    return ZNEAR_OK;
}

static znear_status forest_build(finder *finder, const znear_tuning *tuning, const cargo *cargo, uint32_t *order) {
    (void)order;
    int axes = MIN(finder->book.size, AXES), count = tuning->trees != 0 ? tuning->trees : DEFAULT_TREES;
    forest *self = finder->routes = znear_calloc(1, sizeof *self + sizeof(float) * count * axes * axes);
    if (self == NULL) return FAIL_MEMORY();
    self->axes = axes;
    self->count = count;
    TRY(copy_codes(finder));
    grower grower = {cargo, .axes = (size_t)axes, .choices = tuning->variant == ZNEAR_RANDOM_AXIS ? WIDEST : 1,
                     .mapped = znear_calloc(finder->count, AXES * sizeof(float)),
                     .items = znear_malloc(finder->count * sizeof(ranked))};
    znear_status status =
        grower.mapped != NULL && grower.items != NULL ? grow_trees(finder, tuning->variant, &grower) : FAIL_MEMORY();
    znear_free(grower.mapped);
    znear_free(grower.items);
    return status;
}

static void forest_release(finder *finder) {
    forest *self = finder->routes;
    for (int tree = 0; tree < self->count; tree++) {
        znear_free(self->trees[tree].nodes.data);
        znear_free(self->trees[tree].rows);
    }
    znear_free(self);
}

const router forest_router = {"forest", 16, forest_build, forest_release, forest_route};
