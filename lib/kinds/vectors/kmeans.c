/* The hierarchical k-means tree, over codes.
 *
 * A tier is a set of codes, grouped by their nearest centre. The centres are a tier themselves, and so on up to one
 * that is small enough to scan. A search comes down through the nearest centres of each tier, in order of distance. */
#include "kinds/vectors/kmeans.h"

#include "base/random.h"

enum {
    POINTS_PER_CELL = 96,
    MOST_CELLS = 1 << 17, /* which keeps a training under 40 MB */
    CENTRES_PER_CELL = 32,
    MOST_AT_THE_TOP = 3072,
    SAMPLES_PER_CENTRE = 48,
    ITERATIONS = 8,
    MOST_ORDERED = 512, /* Among more cells than this, the order of visits gains less than it costs. */
};

typedef struct tier {
    size_t count, bytes;
    char *blocks;
    struct tier *above; /* the centres; NULL at the top, where the next two are too */
    uint32_t *names;    /* of each member: its number before the grouping */
    uint32_t *starts;   /* of each centre's members, by the centre's name */
} tier;

size_t kmeans_centre_count(size_t points) {
    return MIN(points / POINTS_PER_CELL + 1, MOST_CELLS);
}

static void tier_free(tier *self) {
    if (self == NULL) return;
    tier_free(self->above);
    znear_free(self->blocks);
    znear_free(self->names);
    znear_free(self->starts);
    znear_free(self);
}

static uint32_t name_of(const tier *self, uint32_t member) {
    return self->names != NULL ? self->names[member] : member;
}

/* ---- Searching ---- */

static znear_status select_members(const codebook *book, const tier *self, const code *from, size_t wanted,
                                   search_workspace *workspace);

/* Sets the runs to the members of the cells nearest a code. */
static znear_status select_cells(const codebook *book, const tier *self, const code *from, size_t cells,
                                 search_workspace *workspace) {
    const candidate_pool *centres = &workspace->pool;
    if (self->above != NULL) TRY(select_members(book, self->above, from, cells, workspace));
    TRY(buffer_reserve(&workspace->runs, self->above != NULL ? centres->count + 1 : 1, sizeof(run)));
    run *runs = workspace->runs.data;
    runs[0] = (run){0, (uint32_t)self->count};
    workspace->run_count = self->above != NULL ? centres->count : 1;
    for (size_t i = 0; self->above != NULL && i < centres->count; i++) {
        const uint32_t *start = self->starts + name_of(self->above, centres->rows[i]);
        runs[i] = (run){start[0], start[1] - start[0]};
    }
    return ZNEAR_OK;
}

/* Leaves the nearest members in the pool. */
static znear_status select_members(const codebook *book, const tier *self, const code *from, size_t wanted,
                                   search_workspace *workspace) {
    TRY(select_cells(book, self, from, 12 + wanted / 2, workspace));
    TRY(candidate_pool_begin(&workspace->pool, wanted));
    book->kernels->scan_codes(&(code_scan){self->blocks, book->size, workspace->runs.data, workspace->run_count}, from,
                              &workspace->pool);
    if (workspace->pool.count <= MOST_ORDERED) book->kernels->order(&workspace->pool);
    return ZNEAR_OK;
}

static znear_status nearest_name(const codebook *book, const tier *self, const code *from, search_workspace *workspace,
                                 uint32_t *name) {
    if (self->above == NULL) {
        *name = book->kernels->least(self->blocks, book->size, self->count, from);
        return ZNEAR_OK;
    }
    TRY(select_members(book, self, from, 1, workspace));
    *name = workspace->pool.count > 0 ? self->names[workspace->pool.rows[0]] : 0; /* Its cells may all be empty. */
    return ZNEAR_OK;
}

static znear_status kmeans_select_rows(const candidate_index *index, const code *from, size_t checks,
                                       search_workspace *workspace) {
    size_t cells = (checks * index->centre_count + index->count - 1) / index->count;
    return select_cells(&index->book, index->quantizer_data, from, MAX(cells, 1), workspace);
}

/* ---- Building ---- */

/* Sets cells[i] to the name of the centre nearest code rows[i], or code i if `rows` is NULL. */
static znear_status assign(const codebook *book, const tier *centres, const char *blocks, const uint32_t *rows,
                           size_t count, const rebuild_input *input, uint32_t *cells) {
    search_workspace workspace = {0};
    znear_status status = ZNEAR_OK;
    for (size_t i = 0; i < count && status == ZNEAR_OK; i++) {
        code code;
        code_load(blocks, book->size, rows != NULL ? rows[i] : i, &code);
        status = rebuild_input_is_cancelled(input) ? FAIL_STOPPED()
                                                   : nearest_name(book, centres, &code, &workspace, &cells[i]);
    }
    workspace_release(&workspace);
    return status;
}

/* `cells` is the cell of each member, of which there are `self->above->count`. */
static void group(const codebook *book, tier *self, const char *members, const uint32_t *cells) {
    uint32_t *next = self->starts + 1; /* Each ends as the start of the cell after it. */
    for (size_t i = 0; i < self->count; i++) next[cells[i] + 1]++;
    for (size_t cell = 1; cell < self->above->count; cell++) next[cell] += next[cell - 1];
    for (uint32_t i = 0; i < self->count; i++) {
        code code;
        uint32_t member = next[cells[i]]++;
        self->names[member] = i;
        code_load(members, book->size, i, &code);
        code_store(self->blocks, book->size, member, &code);
    }
}

static znear_status tier_new(const codebook *book, const char *members, size_t count, const rebuild_input *input,
                             tier **out);

/* On failure too, *out is to be freed. With no centres, it is the top. */
static znear_status tier_around(const codebook *book, const char *members, size_t count, const char *centres, size_t k,
                                const rebuild_input *input, tier **out) {
    tier *self = *out = znear_calloc(1, sizeof *self);
    if (self == NULL || (self->blocks = code_blocks_new(book->size, count)) == NULL) return FAIL_MEMORY();
    self->count = count;
    self->bytes = code_blocks_bytes(book->size, count);
    if (k == 0) {
        memcpy(self->blocks, members, self->bytes);
        return ZNEAR_OK;
    }

    TRY(tier_new(book, centres, k, input, &self->above));
    self->bytes += self->above->bytes + k * sizeof *self->starts;
    self->names = znear_malloc(count * sizeof *self->names);
    self->starts = znear_calloc(k + 2, sizeof *self->starts);
    uint32_t *cells = znear_malloc(count * sizeof *cells);
    znear_status status = cells != NULL && self->names != NULL && self->starts != NULL
                              ? assign(book, self->above, members, NULL, count, input, cells)
                              : FAIL_MEMORY();
    if (status == ZNEAR_OK) group(book, self, members, cells);
    znear_free(cells);
    return status;
}

static znear_status tier_new(const codebook *book, const char *members, size_t count, const rebuild_input *input,
                             tier **out) {
    if (count <= MOST_AT_THE_TOP) return tier_around(book, members, count, NULL, 0, input, out);
    size_t k = count / CENTRES_PER_CELL;
    char *centres = code_blocks_new(book->size, k);
    znear_status status = centres != NULL ? kmeans_cluster(book, members, count, input, centres, k) : FAIL_MEMORY();
    if (status == ZNEAR_OK) status = tier_around(book, members, count, centres, k, input, out);
    znear_free(centres);
    return status;
}

typedef struct clustering {
    const codebook *book;
    const char *blocks;
    size_t count, k, samples;
    char *centres;
    uint32_t *rows, *cells; /* of the samples */
    int64_t *sums;          /* for each centre: of each byte, and then of its members */
    rng rng;
} clustering;

/* A centre with no members starts again at a random code. */
static void move_centres(clustering *self) {
    int size = self->book->size;
    code code;
    for (size_t centre = 0; centre < self->k; centre++) {
        int64_t *sums = self->sums + centre * (size + 1);
        if (sums[size] == 0) code_load(self->blocks, size, rng_sample(&self->rng, centre, self->k, self->count), &code);
        for (int at = 0; sums[size] > 0 && at < size; at++)
            code.bytes[at] = (int8_t)lrint((double)sums[at] / (double)sums[size]);
        code_complete(&code, size, 0);
        code_store(self->centres, size, centre, &code);
        memset(sums, 0, (size + 1) * sizeof *sums);
    }
}

/* One step of Lloyd's method, on a fresh sample. */
static znear_status improve(clustering *self, const rebuild_input *input) {
    int size = self->book->size;
    for (size_t i = 0; i < self->samples; i++)
        self->rows[i] = (uint32_t)rng_sample(&self->rng, i, self->samples, self->count);
    tier *centres = NULL;
    znear_status status = tier_new(self->book, self->centres, self->k, input, &centres);
    if (status == ZNEAR_OK)
        status = assign(self->book, centres, self->blocks, self->rows, self->samples, input, self->cells);
    tier_free(centres);
    TRY(status);
    for (size_t i = 0; i < self->samples; i++) {
        code code;
        code_load(self->blocks, size, self->rows[i], &code);
        int64_t *sums = self->sums + (size_t)self->cells[i] * (size + 1);
        for (int at = 0; at < size; at++) sums[at] += code.bytes[at];
        sums[size]++;
    }
    move_centres(self);
    return ZNEAR_OK;
}

znear_status kmeans_cluster(const codebook *book, const char *blocks, size_t count, const rebuild_input *input,
                            char *centres, size_t k) {
    size_t samples = MIN(count, k * SAMPLES_PER_CENTRE);
    clustering self = {book,
                       blocks,
                       count,
                       k,
                       samples,
                       centres,
                       znear_malloc(samples * sizeof(uint32_t)),
                       znear_malloc(samples * sizeof(uint32_t)),
                       znear_calloc(k * (book->size + 1), sizeof(int64_t))};
    znear_status status = self.rows != NULL && self.cells != NULL && self.sums != NULL ? ZNEAR_OK : FAIL_MEMORY();
    if (status == ZNEAR_OK) move_centres(&self);
    for (int turn = 0; turn < ITERATIONS && status == ZNEAR_OK; turn++) status = improve(&self, input);
    znear_free(self.rows);
    znear_free(self.cells);
    znear_free(self.sums);
    return status;
}

/* The rows are the lowest tier, whose blocks the candidate index takes over. */
static znear_status kmeans_build(candidate_index *index, const znear_tuning *tuning, const rebuild_input *input,
                                 uint32_t *order) {
    (void)tuning;
    tier *rows = NULL;
    znear_status status =
        tier_around(&index->book, index->blocks, index->count, index->centres, index->centre_count, input, &rows);
    index->quantizer_data = rows;
    TRY(status);
    ASSUME(rows->names != NULL);
    memcpy(order, rows->names, index->count * sizeof *order);
    znear_free(index->blocks);
    znear_free(rows->names);
    index->blocks = rows->blocks;
    index->bytes = rows->bytes;
    rows->blocks = NULL;
    rows->names = NULL;
    return ZNEAR_OK;
}

static void kmeans_release(candidate_index *index) {
    tier_free(index->quantizer_data);
}

const coarse_quantizer kmeans_quantizer = {"kmeans", 1, kmeans_build, kmeans_release, kmeans_select_rows};
