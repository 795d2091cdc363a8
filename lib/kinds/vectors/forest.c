/* Randomized kd-trees over the leading principal components, searched through one queue.
 *
 * Each tree sees those components through an orthogonal map of its own: a random rotation, a Householder reflection, or
 * none, in which case each cut takes one of the widest axes at random. */
#include "kinds/vectors/forest.h"

#include "base/random.h"
#include "base/rank.h"

enum { AXES = 32, LEAF_ROWS = 32, SAMPLED = 100, WIDEST = 5 };

/* The low child follows its parent. */
typedef struct forest_node {
    union {
        float cut;
        uint32_t count; /* of a leaf */
    };

    uint32_t axis; /* LEAF in a leaf */
    uint32_t next; /* the high child, or a leaf's first entry in `rows` */
} forest_node;

enum { LEAF = AXES };

typedef struct forest_tree {
    buffer nodes;
    uint32_t node_count;
    uint32_t *rows;
} forest_tree;

typedef struct forest {
    int axes, count;
    forest_tree trees[MOST_TREES];
    float maps[]; /* for each tree, `axes` rows of `axes` */
} forest;

static const float *map_of(const forest *self, int tree) {
    return self->maps + (ptrdiff_t)tree * self->axes * self->axes;
}

static void map_code(const candidate_index *index, int tree, const code *code, float *mapped) {
    const forest *self = index->quantizer_data;
    size_t axes = (size_t)self->axes;
    float components[AXES];
    for (size_t axis = 0; axis < axes; axis++) components[axis] = code->bytes[axis];
    index->book.kernels->multiply((matrix){components, 0, 1}, map_of(self, tree), mapped, 1, axes, axes);
}

/* ---- Searching ---- */

/* The key adds up the squared offsets of the cuts on the way, which orders the search well but bounds nothing. */
typedef struct branch {
    float key;
    uint32_t tree, node;
} branch;

typedef struct forest_search {
    const forest *forest;
    search_workspace *workspace;
    float mapped[MOST_TREES][AXES];
    size_t waiting;
    uint32_t seen_mask; /* `seen` is a hash table of rows, plus 1 */
} forest_search;

static znear_status push(forest_search *self, branch added) {
    TRY(buffer_reserve(&self->workspace->queue, MAX(self->waiting + 2, 1024), sizeof added));
    branch *heap = self->workspace->queue.data;
    size_t at = self->waiting++;
    for (; at > 0 && heap[(at - 1) / 2].key > added.key; at = (at - 1) / 2) heap[at] = heap[(at - 1) / 2];
    heap[at] = added;
    return ZNEAR_OK;
}

static branch pop(forest_search *self) {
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

static void take_row(forest_search *self, uint32_t row) {
    search_workspace *workspace = self->workspace;
    uint32_t *seen = workspace->seen.data, at = (uint32_t)(row * UINT64_C(0x9e3779b97f4a7c15) >> 32) & self->seen_mask;
    while (seen[at] != 0 && seen[at] != row + 1) at = (at + 1) & self->seen_mask;
    ((run *)workspace->runs.data)[workspace->run_count] = (run){row, 1};
    workspace->run_count += seen[at] == 0;
    seen[at] = row + 1;
}

static znear_status descend(forest_search *self, branch from) {
    const forest_tree *tree = &self->forest->trees[from.tree];
    const forest_node *nodes = tree->nodes.data;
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

static znear_status forest_select_rows(const candidate_index *index, const code *from, size_t checks,
                                       search_workspace *workspace) {
    forest_search self;
    self.forest = index->quantizer_data;
    self.workspace = workspace;
    self.waiting = workspace->run_count = 0;
    self.seen_mask = UINT32_MAX >> __builtin_clz((uint32_t)(3 * (checks + LEAF_ROWS)));
    TRY(buffer_reserve(&workspace->runs, checks + LEAF_ROWS + 1, sizeof(run)));
    TRY(buffer_reserve(&workspace->seen, (size_t)self.seen_mask + 1, sizeof(uint32_t)));
    memset(workspace->seen.data, 0, ((size_t)self.seen_mask + 1) * sizeof(uint32_t));
    for (int tree = 0; tree < self.forest->count; tree++) {
        map_code(index, tree, from, self.mapped[tree]);
        TRY(push(&self, (branch){0, (uint32_t)tree, 0}));
    }
    while (self.waiting > 0 && workspace->run_count < checks) TRY(descend(&self, pop(&self)));
    return ZNEAR_OK;
}

/* ---- Building ---- */

static void draw_map(znear_variant variant, size_t axes, rng *rng, float *map) {
    double columns[AXES * AXES];
    for (size_t i = 0; i < axes * axes; i++) columns[i] = rng_normal(rng);
    orthonormalise(columns, axes, axes);
    const double *normal = columns; /* of the mirror */
    for (size_t row = 0; row < axes; row++)
        for (size_t column = 0; column < axes; column++) {
            double reflected = variant == ZNEAR_REFLECTION ? 2 * normal[row] * normal[column] : 0;
            map[row * axes + column] =
                (float)(variant == ZNEAR_ROTATION ? columns[column * axes + row] : (row == column) - reflected);
        }
}

typedef struct forest_builder {
    const rebuild_input *input;
    forest_tree *tree;
    size_t axes, choices; /* A cut takes one of this many widest axes. */
    float *mapped;        /* of every row */
    ranked *items;
    rng rng;
} forest_builder;

/* Returns the mean on the chosen axis. */
static float choose_cut(forest_builder *self, const ranked *items, size_t count, uint32_t *axis) {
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
    for (size_t passed = rng_below(&self->rng, self->choices);; passed--, spreads[*axis] = 0) {
        *axis = 0;
        for (uint32_t at = 1; at < self->axes; at++) *axis = spreads[at] > spreads[*axis] ? at : *axis;
        if (passed == 0) return sums[*axis] / (float)samples;
    }
}

static znear_status build_subtree(forest_builder *self, size_t first, size_t count) {
    forest_tree *tree = self->tree;
    ranked *items = self->items + first;
    uint32_t own = tree->node_count++, axis;
    CHECK_CANCELLED(self->input);
    TRY(buffer_reserve(&tree->nodes, tree->node_count, sizeof(forest_node)));
    if (count <= LEAF_ROWS) {
        ((forest_node *)tree->nodes.data)[own] =
            (forest_node){.count = (uint32_t)count, .axis = LEAF, .next = (uint32_t)first};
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
    TRY(build_subtree(self, first, below));
    ((forest_node *)tree->nodes.data)[own] = (forest_node){.cut = cut, .axis = axis, .next = tree->node_count};
    return build_subtree(self, first + below, count - below);
}

static znear_status build_trees(candidate_index *index, znear_variant variant, forest_builder *builder) {
    forest *self = index->quantizer_data;
    for (int number = 0; number < self->count; number++) {
        forest_tree *tree = builder->tree = &self->trees[number];
        if ((tree->rows = znear_malloc(index->count * sizeof *tree->rows)) == NULL) return FAIL_MEMORY();
        draw_map(variant, builder->axes, &builder->rng, (float *)map_of(self, number));
        for (uint32_t row = 0; row < index->count; row++) {
            code code;
            code_load(index->blocks, index->book.size, row, &code);
            map_code(index, number, &code, builder->mapped + (size_t)row * AXES);
            builder->items[row].row = row;
        }
        TRY(build_subtree(builder, 0, index->count));
        index->bytes += tree->nodes.capacity + index->count * sizeof *tree->rows;
    }
    return ZNEAR_OK;
}

/* Leaves hold scattered rows, so their codes are kept a row at a time too. */
static znear_status copy_codes(candidate_index *index) {
    size_t stride = code_row_bytes(index->book.size);
    index->by_row = allocate_large(index->count * stride);
    index->ranks = allocate_large(index->count * sizeof *index->ranks);
    if (index->by_row == NULL || index->ranks == NULL) return FAIL_MEMORY();
    index->bytes += index->count * (stride + sizeof *index->ranks);
    for (size_t row = 0; row < index->count; row++) {
        code code;
        code_load(index->blocks, index->book.size, row, &code);
        for (size_t at = 0; at < stride; at++) index->by_row[row * stride + at] = (uint8_t)(code.bytes[at] + CODE_BIAS);
        index->ranks[row] = code.rank;
    }
    return ZNEAR_OK;
}

static znear_status forest_build(candidate_index *index, const znear_tuning *tuning, const rebuild_input *input,
                                 uint32_t *order) {
    (void)order;
    int axes = MIN(index->book.size, AXES), count = tuning->trees != 0 ? tuning->trees : DEFAULT_TREES;
    forest *self = index->quantizer_data = znear_calloc(1, sizeof *self + sizeof(float) * count * axes * axes);
    if (self == NULL) return FAIL_MEMORY();
    self->axes = axes;
    self->count = count;
    TRY(copy_codes(index));
    forest_builder builder = {input, .axes = (size_t)axes, .choices = tuning->variant == ZNEAR_RANDOM_AXIS ? WIDEST : 1,
                              .mapped = znear_calloc(index->count, AXES * sizeof(float)),
                              .items = znear_malloc(index->count * sizeof(ranked))};
    znear_status status =
        builder.mapped != NULL && builder.items != NULL ? build_trees(index, tuning->variant, &builder) : FAIL_MEMORY();
    znear_free(builder.mapped);
    znear_free(builder.items);
    return status;
}

static void forest_release(candidate_index *index) {
    forest *self = index->quantizer_data;
    for (int tree = 0; tree < self->count; tree++) {
        znear_free(self->trees[tree].nodes.data);
        znear_free(self->trees[tree].rows);
    }
    znear_free(self);
}

const coarse_quantizer forest_quantizer = {"forest", 16, forest_build, forest_release, forest_select_rows};
