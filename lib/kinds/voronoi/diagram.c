/* Builds a diagram by Split-Reduce: halves cells until a few planes cover each, and then lays tables over the halvings.
 */
#include "kinds/voronoi/cover.h"

/* A halving, whose children are links to cells, or with 1 added, twice the numbers of further halvings. */
typedef struct halving {
    diagram_link children[2];
    size_t cells; /* below it */
} halving;

typedef struct diagram_builder {
    voronoi *diagram;
    rebuild_input *input;
    site_cover cover;
    buffer sites; /* a stack: those that matter in each cell on the way down */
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
        uint32_t row = cover->chosen[i]->row;
        const double *point = ref_point(page_array_plain_ref(&self->diagram->tree.base.pages, row), dims);
        for (int word = 0; word <= dims; word++) memcpy(&cell->numbers[word * count + i], &point[word], sizeof *point);
        ((uint32_t *)&cell->numbers[(ptrdiff_t)(dims + 1) * count])[i] = row;
    }
    self->diagram->cells++;
    self->diagram->planes += (size_t)count;
    return ZNEAR_OK;
}

/* The parent's sites start at `first`. A child inherits all that matter, not just the representatives, or the errors
 * would compound. */
static znear_status divide(diagram_builder *self, const cell_box *box, int depth, size_t first, size_t count,
                           diagram_link *link) {
    CHECK_CANCELLED(self->input);
    self->work += count;
    TRY(buffer_reserve(&self->sites, first + 2 * count + 1, sizeof(site)));
    site *sites = (site *)self->sites.data + first + count;
    size_t inside, kept = sites_that_matter(box, sites - count, count, sites, &inside);
    if (inside < (size_t)self->cover.most && cover_sites(&self->cover, box, sites, kept, self->scratch.data))
        return add_cell(self, link);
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
        TRY(divide(self, &half, depth + 1, first + count, kept, &halves.children[side]));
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

static bool any_inside(const site *sites, size_t count) {
    for (const site *each = sites; each != sites + count; each++) {
        bool inside = true;
        for (int axis = 0; axis < VORONOI_DIMS; axis++) inside &= fabs(each->at[axis] - 0.5) <= 1.5;
        if (inside) return true;
    }
    return false;
}

/* While some point is in or beside the cube, one far from it is nowhere the nearest. */
static znear_status list_sites(diagram_builder *self, size_t *count) {
    const voronoi *diagram = self->diagram;
    const page_array *pages = &diagram->tree.base.pages;
    int dims = self->cover.dims;
    TRY(buffer_reserve(&self->sites, MAX(3 * self->input->count, 1), sizeof(site)));
    ASSUME(self->sites.data != NULL);
    *count = 0;
    for (size_t row = 0; row < pages->rows; row++) {
        point_ref ref = page_array_ref(pages, row);
        if (ref_slot(ref) >= kdtree_leaf(ref_page(ref), dims)->count) continue;
        site *made = (site *)self->sites.data + *count;
        *made = (site){.row = (uint32_t)row};
        bool near = true;
        for (int axis = 0; axis < dims; axis++) {
            made->at[axis] = (ref_point(ref, dims)[axis] - diagram->low[axis]) * diagram->scale;
            near &= fabs(made->at[axis]) < 8;
        }
        *count += near;
    }
    return buffer_reserve(&self->scratch, *count + 1, sizeof(ranked));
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
    if (any_inside(self->sites.data, count)) TRY(divide(self, &cube, 0, 0, count, &diagram->top));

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
    size_t needed = diagram->tree.base.bytes + input->count * (3 * sizeof(site) + sizeof(ranked));
    return MIN((input->room - MIN(needed, input->room)) / 4, 8192 * (input->count + 100));
}

znear_status diagram_build(voronoi *diagram, const znear_tuning *tuning, rebuild_input *input) {
    double factor = (1 + tuning->eps) * (1 - 0x1p-16); /* The rest is for rounding. */
    diagram_builder self = {
        .diagram = diagram,
        .input = input,
        .cover = {.dims = diagram->tree.format.dims, .most = tuning->facets, .ratio = factor * factor},
        .most_work = 20000 * (input->count + 100),
        .most_lines = most_bytes(diagram, input) / CACHE_LINE,
    };
    znear_status status = build(&self);
    znear_free(self.sites.data);
    znear_free(self.scratch.data);
    znear_free(self.halvings.data);
    znear_free(self.lines.data);
    return status;
}
