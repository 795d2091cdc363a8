/* Randomized kd-trees over the leading principal components, searched through one queue.
 *
 * Each tree sees those components through an orthogonal map of its own: a random rotation, a Householder reflection, or
 * none, in which case each cut takes one of the widest axes at random. */
#include "kinds/vectors/forest.h"

#include "base/random.h"
#include "base/rank.h"

enum { AXES = 32, LEAF_ROWS = 128, SAMPLED = 100, WIDEST = 5 };

/* The low child follows its parent. */
typedef struct forest_node {
    float cut;
    uint32_t axis; /* LEAF in a leaf */
    uint32_t next; /* the high child, or the number of a leaf's cell */
} forest_node;

enum { LEAF = AXES };

typedef struct forest_tree {
    buffer nodes;
    uint32_t node_count;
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

/* The heap of branches is the ranking's memory. */
static znear_status push(cell_ranking *ranking, branch added) {
    TRY(buffer_reserve(&ranking->memory, MAX(ranking->waiting + 2, 1024), sizeof added));
    branch *heap = ranking->memory.data;
    size_t at = ranking->waiting++;
    for (; at > 0 && heap[(at - 1) / 2].key > added.key; at = (at - 1) / 2) heap[at] = heap[(at - 1) / 2];
    heap[at] = added;
    return ZNEAR_OK;
}

static branch pop(cell_ranking *ranking) {
    branch *heap = ranking->memory.data, top = heap[0], last = heap[--ranking->waiting];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < ranking->waiting; at = child) {
        child += heap[child + 1].key < heap[child].key;
        if (heap[child].key >= last.key) break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return top;
}

/* `mapped` is the query as the branch's tree sees it. */
static znear_status descend(const forest *self, const float *mapped, branch from, cell_ranking *ranking) {
    const forest_node *nodes = self->trees[from.tree].nodes.data;
    uint32_t at = from.node;
    while (nodes[at].axis != LEAF) {
        float offset = mapped[nodes[at].axis] - nodes[at].cut;
        uint32_t near = offset < 0 ? at + 1 : nodes[at].next, far = at + 1 + nodes[at].next - near;
        prefetch(&nodes[near]);
        TRY(push(ranking, (branch){from.key + offset * offset, from.tree, far}));
        at = near;
    }
    candidate_pool *next = &ranking->next;
    next->scores[next->count] = 0;
    next->rows[next->count++] = nodes[at].next;
    return ZNEAR_OK;
}

static znear_status forest_rank_cells(const candidate_index *index, cell_ranking *ranking, size_t wanted) {
    const forest *self = index->quantizer_data;
    float mapped[MOST_TREES][AXES];
    if (ranking->visited_count == 0) ranking->waiting = 0;
    for (int tree = 0; tree < self->count; tree++) {
        map_code(index, tree, ranking->from, mapped[tree]);
        if (ranking->visited_count == 0) TRY(push(ranking, (branch){0, (uint32_t)tree, 0}));
    }
    TRY(candidate_pool_begin(&ranking->next, wanted));
    while (ranking->waiting > 0 && ranking->next.count < MIN(wanted, 16 + ranking->visited_count / 4)) {
        branch nearest = pop(ranking);
        TRY(descend(self, mapped[nearest.tree], nearest, ranking));
    }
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
    cell_lists *lists;
    buffer starts; /* of the lists */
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

static znear_status add_cell(forest_builder *self, const ranked *items, size_t count) {
    cell_lists *lists = self->lists;
    TRY(buffer_reserve(&self->starts, lists->cells + 2, sizeof *lists->starts));
    lists->starts = self->starts.data;
    lists->starts[0] = 0;
    size_t first = lists->starts[lists->cells];
    for (size_t i = 0; i < count; i++) lists->rows[first + i] = items[i].row;
    lists->starts[++lists->cells] = first + count;
    return ZNEAR_OK;
}

static znear_status build_subtree(forest_builder *self, size_t first, size_t count) {
    forest_tree *tree = self->tree;
    ranked *items = self->items + first;
    uint32_t own = tree->node_count++, axis;
    CHECK_CANCELLED(self->input);
    TRY(buffer_reserve(&tree->nodes, tree->node_count, sizeof(forest_node)));
    if (count <= LEAF_ROWS) {
        ((forest_node *)tree->nodes.data)[own] = (forest_node){.axis = LEAF, .next = (uint32_t)self->lists->cells};
        return add_cell(self, items, count);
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
        draw_map(variant, builder->axes, &builder->rng, (float *)map_of(self, number));
        for (uint32_t row = 0; row < index->count; row++) {
            code code;
            code_load(index->blocks, index->book.size, row, &code);
            map_code(index, number, &code, builder->mapped + (size_t)row * AXES);
            builder->items[row].row = row;
        }
        TRY(build_subtree(builder, 0, index->count));
        index->bytes += tree->nodes.capacity;
    }
    return ZNEAR_OK;
}

/* A listing's partner is the row's leaf in the tree before, or for the first tree in the last. */
static znear_status find_partners(cell_lists *lists, size_t rows) {
    size_t listings = lists->starts[lists->cells];
    uint32_t *leaves = znear_malloc(rows * sizeof *leaves);
    lists->partners = znear_malloc(listings * sizeof *lists->partners);
    bool has_memory = leaves != NULL && lists->partners != NULL;
    for (size_t row = 0; has_memory && row < rows; row++) leaves[row] = no_partner(lists->cells);
    for (int turn = 0; has_memory && turn < (listings > rows ? 2 : 1); turn++)
        for (uint32_t cell = 0; cell < lists->cells; cell++)
            for (size_t listing = lists->starts[cell]; listing < lists->starts[cell + 1]; listing++) {
                lists->partners[listing] = leaves[lists->rows[listing]];
                leaves[lists->rows[listing]] = cell;
            }
    znear_free(leaves);
    return has_memory ? ZNEAR_OK : FAIL_MEMORY();
}

static znear_status forest_build(candidate_index *index, const znear_tuning *tuning, const rebuild_input *input,
                                 uint32_t *order, cell_lists *lists) {
    (void)order;
    int axes = MIN(index->book.size, AXES), count = tuning->trees != 0 ? tuning->trees : DEFAULT_TREES;
    forest *self = index->quantizer_data = znear_calloc(1, sizeof *self + sizeof(float) * count * axes * axes);
    if (self == NULL) return FAIL_MEMORY();
    self->axes = axes;
    self->count = count;
    lists->rows = znear_malloc((size_t)count * index->count * sizeof *lists->rows);
    if (lists->rows == NULL) return FAIL_MEMORY();
    forest_builder builder = {input,
                              .axes = (size_t)axes,
                              .choices = tuning->variant == ZNEAR_RANDOM_AXIS ? WIDEST : 1,
                              .mapped = znear_calloc(index->count, AXES * sizeof(float)),
                              .items = znear_malloc(index->count * sizeof(ranked)),
                              .lists = lists};
    znear_status status =
        builder.mapped != NULL && builder.items != NULL ? build_trees(index, tuning->variant, &builder) : FAIL_MEMORY();
    znear_free(builder.mapped);
    znear_free(builder.items);
    return status == ZNEAR_OK ? find_partners(lists, index->count) : status;
}

static void forest_release(candidate_index *index) {
    forest *self = index->quantizer_data;
    for (int tree = 0; tree < self->count; tree++) {
        znear_free(self->trees[tree].nodes.data);
    }
    znear_free(self);
}

const coarse_quantizer forest_quantizer = {"forest", false, forest_build, forest_release, forest_rank_cells};
