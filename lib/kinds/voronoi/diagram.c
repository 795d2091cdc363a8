/* Builds a diagram by Split-Reduce: halves cells until a few planes cover each, and then lays tables over the halvings.
 */
#include "kinds/voronoi/cover.h"

ISA_TABLE(cover_kernels, cover_kernel_table);

/* A halving, whose children are links to cells, or with 1 added, twice the numbers of further halvings. */
typedef struct halving {
    diagram_link children[2];
    size_t cells; /* below it */
} halving;

typedef struct diagram_builder {
    voronoi *diagram;
    rebuild_input *input;
    site_cover cover;
    const cover_kernels *kernels;
    buffer sites[SITE_COLUMNS]; /* a stack of lists: those that matter in each cell on the way down */
    buffer scratch, halvings, lines;
    size_t halving_count, line_count;
    size_t work, most_work, most_lines; /* Past these, cells are left to the exact path. */
} diagram_builder;

/* Zeroed. */
static znear_status add_lines(diagram_builder *self, size_t bytes, int bits, diagram_link *link) {
    size_t first = self->line_count, count = round_up(bytes, CACHE_LINE) / CACHE_LINE;
    if (first + count > UINT32_MAX >> LINK_BITS) return FAIL(ZNEAR_ELIMIT, "a diagram takes at most 16 GiB");
    TRY(buffer_reserve(&self->lines, first + count, CACHE_LINE));
    self->line_count += count;
    *link = (diagram_link)(first << LINK_BITS) + bits;
    memset(link_target(self->lines.data, *link), 0, count * CACHE_LINE);
    return ZNEAR_OK;
}

static znear_status add_cell(diagram_builder *self, diagram_link *link) {
    const site_cover *cover = &self->cover;
    int dims = cover->dims, count = cover->count;
    TRY(add_lines(self, cell_bytes(dims, (size_t)count), 0, link));
    diagram_cell *cell = link_target(self->lines.data, *link);
    cell->count = count;
    for (int i = 0; i < count; i++) {
        uint32_t row = cover->chosen[i].row;
        const double *point = ref_point(page_array_plain_ref(&self->diagram->tree.base.pages, row), dims);
        for (int word = 0; word <= dims; word++) memcpy(&cell->numbers[word * count + i], &point[word], sizeof *point);
        ((uint32_t *)&cell->numbers[(ptrdiff_t)(dims + 1) * count])[i] = row;
    }
    self->diagram->cells++;
    self->diagram->planes += (size_t)count;
    return ZNEAR_OK;
}

static znear_status reserve_sites(diagram_builder *self, size_t count) {
    for (int column = 0; column <= self->cover.dims; column++)
        TRY(buffer_reserve(&self->sites[column], count + SITE_PADDING, sizeof(double)));
    return ZNEAR_OK;
}

static znear_status reserve_scratch(diagram_builder *self, size_t count) {
    size_t room = count + SITE_PADDING;
    TRY(buffer_reserve(&self->scratch, (SITE_COLUMNS + 1) * room, sizeof(double)));
    self->cover.excess = self->scratch.data;
    for (int column = 0; column < SITE_COLUMNS; column++)
        self->cover.open.columns[column] = self->cover.excess + (column + 1) * room;
    return ZNEAR_OK;
}

/* Good until the stack grows. */
static site_list sites_from(const diagram_builder *self, size_t first, size_t count) {
    site_list list = {.count = count};
    for (int column = 0; column <= self->cover.dims; column++)
        list.columns[column] = (double *)self->sites[column].data + first;
    return list;
}

/* The parent's sites start at `first`. A child inherits all that matter, not just the representatives, or the errors
 * would compound. */
static znear_status divide(diagram_builder *self, const cell_box *box, int depth, size_t first, size_t count,
                           diagram_link *link) {
    CHECK_CANCELLED(self->input);
    self->work += count;
    size_t own_first = first + count + SITE_PADDING;
    TRY(reserve_sites(self, own_first + count + 1));
    site_list inherited = sites_from(self, first, count);
    site_list kept = sites_from(self, own_first, 0);
    size_t inside = self->kernels->sites_that_matter(self->cover.dims, box, &inherited, &kept);
    bool may_fit = inside < (size_t)self->cover.most;
    if (may_fit) TRY(reserve_scratch(self, kept.count));
    if (may_fit && self->kernels->cover_sites(&self->cover, box, &kept)) return add_cell(self, link);
    if (depth == (PLACE_BITS - 2) * self->cover.dims || self->work > self->most_work ||
        self->line_count > self->most_lines) {
        self->diagram->abandoned_cells++;
        *link = NO_CELL;
        return ZNEAR_OK;
    }

    halving halves;
    size_t cells_before = self->diagram->cells;
    int axis = depth % self->cover.dims;
    for (int side = 0; side < 2; side++) {
        cell_box half = *box;
        half.half[axis] /= 2;
        half.centre[axis] += side ? half.half[axis] : -half.half[axis];
        TRY(divide(self, &half, depth + 1, own_first, kept.count, &halves.children[side]));
    }
    halves.cells = self->diagram->cells - cells_before;
    TRY(buffer_reserve(&self->halvings, self->halving_count + 1, sizeof halves));
    ((halving *)self->halvings.data)[self->halving_count] = halves;
    *link = (diagram_link)(2 * self->halving_count++ + 1);
    return ZNEAR_OK;
}

/* Replaces a link to a halving by one to a table with a few slots for each cell below, the first axis highest. */
static znear_status tabulate(diagram_builder *self, diagram_link *link) {
    int dims = self->cover.dims, bits = 4 / dims; /* at least a cache line's worth */
    diagram_link top = *link;
    size_t most_slots = 4 * ((const halving *)self->halvings.data)[top / 2].cells;
    while (bits + 1 < 1 << LINK_BITS && (size_t)1 << (bits + 1) * dims <= most_slots) bits++;
    CHECK_CANCELLED(self->input);
    TRY(add_lines(self, sizeof *link << bits * dims, bits, link));
    for (size_t slot = 0; slot < (size_t)1 << bits * dims; slot++) {
        diagram_link below = top;
        for (int bit = bits - 1; bit >= 0 && below % 2 == 1; bit--)
            for (int axis = dims - 1; axis >= 0 && below % 2 == 1; axis--)
                below = ((const halving *)self->halvings.data)[below / 2].children[slot >> (axis * bits + bit) & 1];
        if (below % 2 == 1) TRY(tabulate(self, &below));
        ((diagram_link *)link_target(self->lines.data, *link))[slot] = below;
    }
    return ZNEAR_OK;
}

/* The cube leaves out far outliers, whose surroundings then belong to the exact path. */
static znear_status fit_cube(voronoi *self, const rebuild_input *input) {
    const space *space = &self->tree.base.context->space;
    double *keys = rebuild_input_keys(input, space), high[VORONOI_DIMS], side = 0x1p-900;
    znear_status status = keys != NULL ? keys_bulk(keys, input->count, space->dims, self->low, high) : FAIL_MEMORY();
    znear_free(keys);
    TRY(status);
    for (int axis = 0; axis < space->dims; axis++) side = MAX(side, 1.06 * (high[axis] - self->low[axis]));
    for (int axis = 0; axis < space->dims; axis++) self->low[axis] -= (side - (high[axis] - self->low[axis])) / 2;
    self->scale = 1 / side;
    self->least_proven = side * LEAST_PROVEN;
    return ZNEAR_OK;
}

static bool any_inside(int dims, site_list sites) {
    for (size_t i = 0; i < sites.count; i++) {
        bool inside = true;
        for (int axis = 0; axis < dims; axis++) inside &= fabs(sites.columns[axis][i] - 0.5) <= 1.5;
        if (inside) return true;
    }
    return false;
}

/* While some point is in or beside the cube, one far from it is nowhere the nearest. */
static znear_status list_sites(diagram_builder *self, size_t *count) {
    const voronoi *diagram = self->diagram;
    const page_array *pages = &diagram->tree.base.pages;
    int dims = self->cover.dims;
    TRY(reserve_sites(self, 3 * self->input->count + 1));
    site_list sites = sites_from(self, 0, 0);
    for (size_t row = 0; row < pages->rows; row++) {
        point_ref ref = page_array_ref(pages, row);
        if (ref_slot(ref) >= kdtree_leaf(ref_page(ref), dims)->count) continue;
        sites.columns[dims][sites.count] = (double)row;
        bool near = true;
        for (int axis = 0; axis < dims; axis++) {
            double at = (ref_point(ref, dims)[axis] - diagram->low[axis]) * diagram->scale;
            sites.columns[axis][sites.count] = at;
            near &= fabs(at) < 8;
        }
        sites.count += near;
    }
    sites_pad(dims, &sites);
    *count = sites.count;
    return ZNEAR_OK;
}

static znear_status build(diagram_builder *self) {
    voronoi *diagram = self->diagram;
    int dims = self->cover.dims;
    size_t count;
    cell_box cube = {0};
    for (int axis = 0; axis < dims; axis++) cube.centre[axis] = cube.half[axis] = 0.5;
    diagram_link unused;
    TRY(fit_cube(diagram, self->input));
    TRY(list_sites(self, &count));
    TRY(add_lines(self, 1, 0, &unused)); /* so that nothing lies at NO_CELL */
    if (any_inside(dims, sites_from(self, 0, count))) TRY(divide(self, &cube, 0, 0, count, &diagram->top));

    if (diagram->top % 2 == 1) TRY(tabulate(self, &diagram->top));
    TRY(add_lines(self, 1, 0, &unused)); /* Queries read whole vectors. */
    diagram->lines = base_take(&diagram->tree.base, self->line_count * CACHE_LINE);
    if (diagram->lines == NULL) return FAIL_MEMORY();
    memcpy(diagram->lines, self->lines.data, self->line_count * CACHE_LINE);
    size_t usual = MIN(diagram->planes * 5 / 4 / (diagram->cells + 1) + 1, (size_t)self->cover.most);
    diagram->fetched_bytes = sizeof(diagram_cell) + usual * sizeof(double) * (dims + 1);
    return ZNEAR_OK;
}

/* While they grow and are then copied, the cells take three times their size, and their tables some more. */
static size_t most_bytes(const voronoi *diagram, const rebuild_input *input) {
    size_t needed = diagram->tree.base.bytes + input->count * (3 * SITE_COLUMNS + 2) * sizeof(double);
    return MIN((input->room - MIN(needed, input->room)) / 4, 8192 * (input->count + 100));
}

znear_status diagram_build(voronoi *diagram, const znear_tuning *tuning, rebuild_input *input) {
    double factor = (1 + tuning->eps) * (1 - 0x1p-16); /* The rest is for rounding. */
    diagram_builder self = {
        .diagram = diagram,
        .input = input,
        .kernels = cover_kernel_table[diagram->tree.base.context->space.kernels->isa],
        .cover = {.dims = diagram->tree.format.dims, .most = tuning->facets, .ratio = factor * factor},
        .most_work = 20000 * (input->count + 100),
        .most_lines = most_bytes(diagram, input) / CACHE_LINE,
    };
    znear_status status = build(&self);
    for (int column = 0; column < SITE_COLUMNS; column++) znear_free(self.sites[column].data);
    znear_free(self.scratch.data);
    znear_free(self.halvings.data);
    znear_free(self.lines.data);
    return status;
}
