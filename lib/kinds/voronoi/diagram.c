/* Builds a diagram by Split-Reduce: halves cells until a few planes cover each, and then lays tables over the halvings.
 */
#include "kinds/voronoi/cover.h"

/* A halving, whose children are links to cells, or with 1 added, twice the numbers of further halvings. */
typedef struct halving {
    diagram_link children[2];
} halving;

typedef struct builder {
    voronoi *diagram;
    cargo *cargo;
    cover cover;
    buffer sites; /* a stack: those that matter in each cell on the way down */
    buffer scratch, halvings, words;
    size_t halving_count, word_count;
    size_t work, most_work, most_cells; /* Past these, cells are left to the exact path. */
} builder;

/* Zeroed. A table is aligned to its size, up to a cache line. */
static znear_status add_words(builder *self, size_t count, bool is_table, diagram_link *link) {
    size_t first = round_up(self->word_count, is_table ? MAX(MIN(count, 16), 4) : 4);
    if (first / WORDS_PER_LINK >= UINT32_MAX) return FAIL(ZNEAR_ELIMIT, "the diagram is too large");
    TRY(buffer_reserve(&self->words, first + count, sizeof(uint32_t)));
    memset((uint32_t *)self->words.data + self->word_count, 0, (first + count - self->word_count) * sizeof(uint32_t));
    self->word_count = first + count;
    *link = (diagram_link)(first / WORDS_PER_LINK) + is_table;
    return ZNEAR_OK;
}

static znear_status add_cell(builder *self, const cell_box *box, int depth, diagram_link *link) {
    const cover *cover = &self->cover;
    int dims = cover->dims, count = cover->count, level = depth / dims;
    TRY(add_words(self, 1 + (size_t)count * (dims + 1), false, link));
    diagram_cell *cell = (diagram_cell *)link_target(self->words.data, *link);
    cell->count = (uint16_t)count, cell->level = (uint16_t)level;
    double scale = ldexp(1, level);
    for (int axis = 0; axis < dims; axis++)
        for (int i = 0; i < count; i++)
            cell->numbers[axis * count + i] =
                (float)(cover->chosen[i]->at[axis] * scale - floor(box->centre[axis] * scale));
    for (int i = 0; i < count; i++) memcpy(&cell->numbers[dims * count + i], &cover->chosen[i]->row, sizeof(uint32_t));
    self->diagram->cells++, self->diagram->planes += (size_t)count;
    return ZNEAR_OK;
}

/* The parent's sites start at `first`. A child inherits all that matter, not just the representatives, or the errors
 * would compound. */
static znear_status divide(builder *self, const cell_box *box, int depth, size_t first, size_t count,
                           diagram_link *link) {
    CHECK_CANCELLED(self->cargo);
    self->work += count;
    TRY(buffer_reserve(&self->sites, first + 2 * count + 1, sizeof(site)));
    site *sites = (site *)self->sites.data + first + count;
    size_t inside, kept = sites_that_matter(box, sites - count, count, sites, &inside);
    if (inside < (size_t)self->cover.most && cover_sites(&self->cover, box, sites, kept, self->scratch.data))
        return add_cell(self, box, depth, link);
    if (depth == (PLACE_BITS - 2) * self->cover.dims || self->work > self->most_work ||
        self->diagram->cells > self->most_cells) {
        self->diagram->abandoned_cells++;
        *link = NO_CELL;
        return ZNEAR_OK;
    }

    halving halves;
    int axis = depth % self->cover.dims;
    for (int side = 0; side < 2; side++) {
        cell_box half = *box;
        half.half[axis] /= 2;
        half.centre[axis] += side ? half.half[axis] : -half.half[axis];
        TRY(divide(self, &half, depth + 1, first + count, kept, &halves.children[side]));
    }
    TRY(buffer_reserve(&self->halvings, self->halving_count + 1, sizeof halves));
    ((halving *)self->halvings.data)[self->halving_count] = halves;
    *link = (diagram_link)(2 * self->halving_count++ + 1);
    return ZNEAR_OK;
}

/* Replaces a link to a halving by one to a table with `bits` for each axis, the first axis highest. */
static znear_status tabulate(builder *self, int bits, diagram_link *link) {
    int dims = self->cover.dims;
    diagram_link top = *link;
    CHECK_CANCELLED(self->cargo);
    TRY(add_words(self, (size_t)1 << bits * dims, true, link));
    for (size_t slot = 0; slot < (size_t)1 << bits * dims; slot++) {
        diagram_link below = top;
        for (int bit = bits - 1; bit >= 0 && below % 2 == 1; bit--)
            for (int axis = dims - 1; axis >= 0 && below % 2 == 1; axis--)
                below = ((const halving *)self->halvings.data)[below / 2].children[slot >> (axis * bits + bit) & 1];
        if (below % 2 == 1) TRY(tabulate(self, table_bits(dims), &below));
        ((uint32_t *)link_target(self->words.data, *link))[slot] = below;
    }
    return ZNEAR_OK;
}

/* The cube leaves out far outliers, whose surroundings then belong to the exact path. */
static znear_status fit_cube(voronoi *self, const cargo *cargo) {
    const space *space = &self->tree.base.ground->space;
    double *keys = cargo_keys(cargo, space), high[VORONOI_DIMS], side = 0x1p-900;
    znear_status status = keys != NULL ? keys_bulk(keys, cargo->count, space->dims, self->low, high) : FAIL_MEMORY();
    free(keys);
    TRY(status);
    for (int axis = 0; axis < space->dims; axis++) side = MAX(side, 1.06 * (high[axis] - self->low[axis]));
    for (int axis = 0; axis < space->dims; axis++) self->low[axis] -= (side - (high[axis] - self->low[axis])) / 2;
    self->scale = 1 / side;
    self->least_proven = side * LEAST_PROVEN;
    return ZNEAR_OK;
}

/* Some point is in the cube, so one far from it is nowhere the nearest. */
static znear_status list_sites(builder *self, size_t *count) {
    const voronoi *diagram = self->diagram;
    const folio *folio = &diagram->tree.base.folio;
    int dims = self->cover.dims;
    TRY(buffer_reserve(&self->sites, 3 * self->cargo->count + 1, sizeof(site)));
    *count = 0;
    for (size_t row = 0; row < folio->rows; row++) {
        point_ref ref = folio_ref(folio, row);
        if (ref_slot(ref) >= ref_leaf(ref, dims)->count) continue;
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

static znear_status build(builder *self) {
    enum { SLACK_WORDS = MOST_FACETS * (VORONOI_DIMS + 1) }; /* Queries read whole vectors, and prefetch further. */

    voronoi *diagram = self->diagram;
    int dims = self->cover.dims;
    size_t count;
    cell_box cube = {0};
    for (int axis = 0; axis < dims; axis++) cube.centre[axis] = cube.half[axis] = 0.5;
    diagram_link unused;
    TRY(fit_cube(diagram, self->cargo));
    TRY(list_sites(self, &count));
    TRY(add_words(self, 1, false, &unused)); /* so that nothing lies at NO_CELL */
    if (count > 0) TRY(divide(self, &cube, 0, 0, count, &diagram->top));

    for (diagram->top_bits = 1; (size_t)1 << (diagram->top_bits + 1) * dims <= 6 * diagram->cells;) diagram->top_bits++;
    if (diagram->top % 2 == 1) TRY(tabulate(self, diagram->top_bits, &diagram->top));
    TRY(add_words(self, SLACK_WORDS, false, &unused));
    diagram->words = base_take(&diagram->tree.base, self->word_count * sizeof(uint32_t));
    if (diagram->words == NULL) return FAIL_MEMORY();
    memcpy(diagram->words, self->words.data, self->word_count * sizeof(uint32_t));
    return ZNEAR_OK;
}

znear_status diagram_build(voronoi *diagram, const znear_tuning *tuning, cargo *cargo) {
    double factor = (1 + tuning->eps) * (1 - 0x1p-16); /* The rest is for rounding. */
    builder self = {
        .diagram = diagram,
        .cargo = cargo,
        .cover = {.dims = diagram->tree.format.dims, .most = tuning->facets, .ratio = factor * factor},
        .most_work = 20000 * (cargo->count + 100),
        .most_cells = 32 * (cargo->count + 100),
    };
    znear_status status = build(&self);
    free(self.sites.data), free(self.scratch.data), free(self.halvings.data), free(self.words.data);
    return status;
}
