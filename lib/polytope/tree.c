/* Split-Reduce. A cell first drops the halfspaces that cannot matter in it. Then it tries to reduce the rest to at most
 * t, adding greedily until an LP proves each of the others settled. If that takes more than t, it splits. */
#include "polytope/tree.h"

#include "polytope/interior.h"

/* Shares of the polytope's size. The extra blur is for the grid, which may put a point in a cell that it just misses.
 */
static const double MOST_GROWTH = 1, ROOT_MARGIN = 1.0 / 64, EXTRA_BLUR = 1e-13, MOST_BLUR = 1.0 / 256;

typedef struct tree_builder {
    tree *tree;
    build_budget *budget;
    int dims, facets;
    double surely_refused; /* a gauge above this is above the tree's limit, however a query rounds it */
    double eps, blur, most_growth;

    double low[MAX_AXES], high[MAX_AXES]; /* the cell in hand */
    double settled;                       /* a point of it with no gauge above this is within eps */

    /* Rows of a gauge and then the number of its halfspace. A cell's are a prefix of its parent's, which it reorders.
     */
    double *candidates;

    int chosen_count, chosen[ZNEAR_MAX_FACETS];
    double chosen_rows[ZNEAR_MAX_FACETS * (MAX_AXES + 1)];

    buffer nodes, kept_gauges, numbers;
    size_t node_count, kept_count;
} tree_builder;

static double *candidate_at(const tree_builder *self, int place) {
    return self->candidates + (ptrdiff_t)place * (self->dims + 1);
}

static void choose(tree_builder *self, const double *candidate) {
    double *row = self->chosen_rows + (ptrdiff_t)self->chosen_count * (self->dims + 1);
    memcpy(row, candidate, self->dims * sizeof *row);
    row[self->dims] = self->surely_refused;
    self->chosen[self->chosen_count++] = (int)candidate[self->dims];
}

/* Moves the candidates that the cell leaves unsettled to the front, and returns how many they are. If one of them
 * refuses the whole cell, it is chosen and none is left. */
static int drop_settled(tree_builder *self, int count) {
    int kept = 0;
    for (int i = 0; i < count; i++) {
        double *gauge = candidate_at(self, i);
        double least = 0, most = 0;
        for (int k = 0; k < self->dims; k++) {
            double at_low = gauge[k] * self->low[k], at_high = gauge[k] * self->high[k];
            least += MIN(at_low, at_high);
            most += MAX(at_low, at_high);
        }
        if (least > self->surely_refused) {
            choose(self, gauge);
            return 0;
        }
        if (most > self->settled) swap_numbers(self->dims + 1, gauge, candidate_at(self, kept++));
    }
    return kept;
}

/* The candidate from `first` on that refuses the point most firmly, or NULL if none does. */
static const double *firmest_against(const tree_builder *self, int first, int count, const double *point) {
    double most = (self->surely_refused + self->settled) / 2;
    const double *firmest = NULL;
    for (int i = first; i < count; i++) {
        double value = inner_product(self->dims, candidate_at(self, i), point);
        if (value > most) {
            most = value;
            firmest = candidate_at(self, i);
        }
    }
    return firmest;
}

/* Choosing more only shrinks what is left of the cell, so a candidate once settled stays so. */
static znear_status reduce(tree_builder *self, int count, bool *reduced) {
    *reduced = false;
    for (int i = 0; i < count;) {
        const double *gauge = candidate_at(self, i);
        lp_problem problem = {self->dims, self->low, self->high, gauge, self->chosen_rows, self->chosen_count};
        lp_solution worst;
        TRY(budget_maximise(self->budget, &problem, self->settled, &worst));
        if (worst.bound == -INFINITY) break; /* The chosen ones refuse the whole cell. */
        if (worst.bound <= self->settled) {
            i++;
            continue;
        }
        if (self->chosen_count == self->facets) return ZNEAR_OK;
        const double *firmest = firmest_against(self, i, count, worst.point);
        TRY(budget_spend(self->budget, (uint64_t)(count - i) * (self->dims + 1)));
        if (firmest == NULL) return ZNEAR_OK; /* The LP was in doubt. */
        choose(self, firmest);
    }
    *reduced = true;
    return ZNEAR_OK;
}

static znear_status make_leaf(tree_builder *self, uint32_t node, int depth) {
    tree *tree = self->tree;
    size_t dims = (size_t)self->dims, count = (size_t)self->chosen_count, first = self->kept_count;
    TRY(budget_keep(self->budget, count * (dims * sizeof(double) + sizeof(uint32_t))));
    TRY(buffer_reserve(&self->kept_gauges, (first + count) * dims + GAUGE_OVERRUN, sizeof(double)));
    TRY(buffer_reserve(&self->numbers, first + count + 1, sizeof(uint32_t)));
    ASSUME(self->kept_gauges.data != NULL);
    double *gauges = (double *)self->kept_gauges.data + first * dims;
    for (size_t i = 0; i < count; i++) {
        ((uint32_t *)self->numbers.data)[first + i] = (uint32_t)self->chosen[i];
        for (size_t k = 0; k < dims; k++) gauges[k * count + i] = self->chosen_rows[i * (dims + 1) + k];
    }
    memset(gauges + count * dims, 0, GAUGE_OVERRUN * sizeof(double));
    self->kept_count += count;
    ((tree_node *)self->nodes.data)[node] = (tree_node){.leaf = {(uint32_t)first, (uint32_t)count}};
    tree->leaf_count++;
    tree->depth = MAX(tree->depth, depth);
    tree->fullest_leaf = MAX(tree->fullest_leaf, self->chosen_count);
    return ZNEAR_OK;
}

static znear_status add_nodes(tree_builder *self, size_t count, uint32_t *first) {
    if (MAX(self->node_count, self->kept_count) > INT32_MAX) return FAIL(ZNEAR_ELIMIT, "the tree is too large");
    TRY(budget_keep(self->budget, count * sizeof(tree_node)));
    *first = (uint32_t)self->node_count;
    return buffer_reserve(&self->nodes, self->node_count += count, sizeof(tree_node));
}

/* Near the origin the polytope may grow by more before it has grown by eps. */
static double settled_in_cell(const tree_builder *self) {
    const affine_frame *frame = &self->tree->frame;
    double magnitude = frame_max_norm(frame, self->low, self->high);
    return 1 + MIN(self->eps / MIN(magnitude, frame->radius), self->most_growth) - self->blur;
}

/* This ends, for once no gauge varies over a cell by `settled - surely_refused`, drop_settled() leaves none. */
static znear_status build_cell(tree_builder *self, uint32_t node, int count, int depth) {
    TRY(budget_spend(self->budget, (uint64_t)(count + self->dims) * 4 * self->dims));
    self->chosen_count = 0;
    self->settled = settled_in_cell(self);
    count = drop_settled(self, count);
    bool reduced;
    TRY(reduce(self, count, &reduced));
    if (reduced) return make_leaf(self, node, depth);

    int axis = depth % self->dims;
    double low = self->low[axis], high = self->high[axis], middle = (low + high) / 2;
    uint32_t halves;
    TRY(add_nodes(self, 2, &halves));
    ((tree_node *)self->nodes.data)[node] = (tree_node){halves, .split = middle};
    self->high[axis] = middle;
    TRY(build_cell(self, halves, count, depth + 1));
    self->low[axis] = middle;
    self->high[axis] = high;
    TRY(build_cell(self, halves + 1, count, depth + 1));
    self->low[axis] = low;
    return ZNEAR_OK;
}

/* Shares out the growth that eps allows: a blur each for the boundary, for queries and for the guarantee, a little
 * for points that their maker rounded, and the rest for the tree. */
static znear_status set_tolerances(tree_builder *self, double eps) {
    tree *tree = self->tree;
    const affine_frame *frame = &tree->frame;
    double growth = MIN(eps / frame->radius, MOST_GROWTH);
    self->most_growth = MIN(8 * growth, MOST_GROWTH);
    double root = (1 + self->most_growth) * (1 + ROOT_MARGIN);
    double blur = (frame->blur + EXTRA_BLUR) * root;
    if (frame->blur > MOST_BLUR) return FAIL_FLAT();
    if (growth < 4 * blur)
        return FAIL(ZNEAR_ELIMIT, "eps is below what doubles can tell on this polytope; make it at least %.2g",
                    5 * blur * frame->radius);
    tree->limit = 1 + blur + growth / 64;
    self->surely_refused = tree->limit + blur;
    self->eps = eps;
    self->blur = blur;
    for (int k = 0; k < self->dims; k++) {
        self->low[k] = tree->low[k] = frame->low[k] * root;
        self->high[k] = tree->high[k] = frame->high[k] * root;
    }
    return ZNEAR_OK;
}

/* As fine as the deepest leaf, if that takes less memory than the leaves do. */
static znear_status build_grid(tree_builder *self) {
    enum { CELLS_PER_GAUGE = 4 };

    tree *tree = self->tree;
    int dims = self->dims, bits = 0;
    while (bits * dims < tree->depth &&
           (size_t)1 << (bits + 1) * dims <= MIN(CELLS_PER_GAUGE * self->kept_count, INT32_MAX))
        bits++;
    size_t cells = (size_t)1 << bits * dims;
    TRY(budget_keep(self->budget, cells * sizeof *tree->grid));
    if ((tree->grid = znear_malloc(cells * sizeof *tree->grid)) == NULL) return FAIL_MEMORY();
    tree->grid_bits = bits;
    /* A shade under, so that the root's upper edge falls in the last cell. */
    for (int k = 0; k < dims; k++) tree->cells_per_unit[k] = ldexp(1 - 0x1p-50, bits) / (tree->high[k] - tree->low[k]);
    const tree_node *nodes = self->nodes.data;
    for (size_t cell = 0; cell < cells; cell++) {
        uint32_t node = 0;
        for (int level = 0; level < bits * dims && nodes[node].halves != 0; level++) {
            int axis = level % dims, bit = (dims - axis) * bits - 1 - level / dims;
            node = nodes[node].halves + (cell >> bit & 1);
        }
        tree->grid[cell] = node;
    }
    return ZNEAR_OK;
}

static znear_status build_root(tree_builder *self, const halfspaces *given, double eps) {
    TRY(frame_fit(given, self->budget, &self->tree->frame, self->candidates));
    TRY(set_tolerances(self, eps));
    for (int i = 0; i < given->count; i++) candidate_at(self, i)[self->dims] = i;
    uint32_t root;
    TRY(add_nodes(self, 1, &root));
    TRY(build_cell(self, root, given->count, 0));
    return build_grid(self);
}

/* Gives up the room that was never used. */
static void *trimmed(buffer buffer, size_t bytes) {
    void *smaller = bytes > 0 && bytes < buffer.capacity ? znear_realloc(buffer.data, bytes) : NULL;
    return smaller != NULL ? smaller : buffer.data;
}

znear_status tree_build(tree *tree, const halfspaces *given, double eps, int facets, build_budget *budget) {
    *tree = (struct tree){0};
    size_t count = (size_t)given->count, dims = (size_t)given->dims;
    tree_builder self = {tree, budget, given->dims, facets,
                         .candidates = znear_malloc(count * (dims + 2) * sizeof(double))};
    znear_status status = self.candidates != NULL ? build_root(&self, given, eps) : FAIL_MEMORY();
    znear_free(self.candidates);
    tree->nodes = trimmed(self.nodes, self.node_count * sizeof(tree_node));
    tree->gauges = trimmed(self.kept_gauges, (self.kept_count * dims + GAUGE_OVERRUN) * sizeof(double));
    tree->numbers = trimmed(self.numbers, self.kept_count * sizeof(uint32_t));
    return status;
}

void tree_destroy(tree *tree) {
    znear_free(tree->nodes);
    znear_free(tree->grid);
    znear_free(tree->gauges);
    znear_free(tree->numbers);
}
