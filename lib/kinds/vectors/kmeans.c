/* K-means over codes: finding the centres, ranking them for a query, and listing each row under two.
 *
 * A tier is a set of codes, grouped by their nearest centre. The centres are a tier themselves, and so on up to one
 * that is small enough to scan. A search comes down through the nearest centres of each tier, in order of distance. */
#include "kinds/vectors/kmeans.h"

#include "base/random.h"

enum {
    POINTS_PER_CELL = 72,
    MOST_CELLS = 1 << 17, /* which keeps a training under 40 MB */
    CENTRES_PER_CELL = 32,
    MOST_AT_THE_TOP = 2048,
    SAMPLES_PER_CENTRE = 48,
    ITERATIONS = 8,
    CHOICES_OF_SECOND_CELL = 32,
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

/* Leaves in ranking->next the `wanted` nearest members that are not `left_out`, of which there are `passed`. */
static znear_status select_members(const codebook *book, const tier *self, size_t wanted, const slot_set *left_out,
                                   size_t passed, cell_ranking *ranking) {
    candidate_pool *pool = &ranking->next;
    run all = {0, (uint32_t)self->count};
    code_scan members = {self->blocks, book->size, &all, 1, left_out};
    if (self->above != NULL) {
        /* A query that comes back for more is a hard one, whose near centres lie under many of those above. */
        size_t groups = 8 + wanted / 3 + MIN(2 * passed, 128 + passed / 2);
        TRY(select_members(book, self->above, groups, NULL, 0, ranking));
        TRY(buffer_reserve(&ranking->memory, pool->count, sizeof(run)));
        run *runs = ranking->memory.data;
        for (size_t i = 0; i < pool->count; i++) {
            const uint32_t *start = self->starts + name_of(self->above, pool->rows[i]);
            runs[i] = (run){start[0], start[1] - start[0]};
        }
        members.runs = runs;
        members.run_count = pool->count;
    }
    TRY(candidate_pool_begin(pool, wanted));
    book->kernels->scan_codes(&members, ranking->from, pool);
    if (pool->count == 0) { /* The centres above led to none. */
        members = (code_scan){self->blocks, book->size, &all, 1, left_out};
        book->kernels->scan_codes(&members, ranking->from, pool);
    }
    if (pool->count <= MOST_ORDERED) book->kernels->order(pool);
    return ZNEAR_OK;
}

static znear_status nearest_name(const codebook *book, const tier *self, cell_ranking *ranking, uint32_t *name) {
    if (self->above == NULL) {
        *name = book->kernels->least(self->blocks, book->size, self->count, ranking->from);
        return ZNEAR_OK;
    }
    TRY(select_members(book, self, 1, NULL, 0, ranking));
    *name = self->names[ranking->next.rows[0]];
    return ZNEAR_OK;
}

/* A cell's number is that of its centre among the members of the lowest tier. */
static znear_status kmeans_rank_cells(const candidate_index *index, cell_ranking *ranking, size_t wanted) {
    size_t visited = ranking->visited_count;
    return select_members(&index->book, index->quantizer_data, wanted, visited > 0 ? ranking->visited.data : NULL,
                          visited, ranking);
}

/* ---- Building ---- */

/* Sets cells[i] to the name of the centre nearest code rows[i], or code i if `rows` is NULL. */
static znear_status assign(const codebook *book, const tier *centres, const char *blocks, const uint32_t *rows,
                           size_t count, const rebuild_input *input, uint32_t *cells) {
    code code;
    cell_ranking ranking = {&code};
    znear_status status = ZNEAR_OK;
    for (size_t i = 0; i < count && status == ZNEAR_OK; i++) {
        code_load(blocks, book->size, rows != NULL ? rows[i] : i, &code);
        status = rebuild_input_is_cancelled(input) ? FAIL_STOPPED() : nearest_name(book, centres, &ranking, &cells[i]);
    }
    cell_ranking_release(&ranking);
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
        code_complete(&code, size);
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

/* ---- Listing the rows ---- */

typedef struct cell_pair {
    uint32_t first, second;
} cell_pair;

static int32_t square_between(const int8_t *a, const int8_t *b, int size) {
    int32_t square = 0;
    for (int at = 0; at < size; at++) square += (a[at] - b[at]) * (a[at] - b[at]);
    return square;
}

/* A query misses a point's nearest centre when it lies off to the same side as the point. So the second centre is a
 * near one from which the point lies in another direction (SOAR: Sun and others, 2023). `centres` has their bytes. */
static cell_pair choose_cells(const cell_ranking *nearest, const int8_t *centres, size_t size) {
    const candidate_pool *pool = &nearest->next;
    const double weight = 3; /* of the part of the second residual that lies along the first */
    cell_pair chosen = {pool->rows[0], pool->rows[0]};
    double own = MAX(pool->scores[0] + nearest->from->square, 1);
    double least = INFINITY;
    for (size_t i = 1; i < pool->count; i++) {
        double square = pool->scores[i] + nearest->from->square;
        if (square >= least) break;
        double between = square_between(centres + chosen.first * size, centres + pool->rows[i] * size, (int)size);
        double along = (own + square - between) / 2; /* the dot product of the two residuals */
        double loss = square + weight * along * along / own;
        if (loss < least) chosen.second = pool->rows[i];
        least = MIN(least, loss);
    }
    return chosen;
}

static znear_status assign_pairs(const candidate_index *index, const rebuild_input *input, cell_pair *pairs) {
    const tier *centres = index->quantizer_data;
    size_t size = (size_t)index->book.size;
    int8_t *bytes = znear_malloc(centres->count * size);
    if (bytes == NULL) return FAIL_MEMORY();
    code code;
    for (size_t centre = 0; centre < centres->count; centre++) {
        code_load(centres->blocks, (int)size, centre, &code);
        memcpy(bytes + centre * size, code.bytes, size);
    }
    cell_ranking ranking = {&code};
    znear_status status = ZNEAR_OK;
    for (size_t point = 0; point < index->count && status == ZNEAR_OK; point++) {
        code_load(index->blocks, (int)size, point, &code);
        status = rebuild_input_is_cancelled(input) ? FAIL_STOPPED()
                                                   : kmeans_rank_cells(index, &ranking, CHOICES_OF_SECOND_CELL);
        if (status == ZNEAR_OK) pairs[point] = choose_cells(&ranking, bytes, size);
    }
    cell_ranking_release(&ranking);
    znear_free(bytes);
    return status;
}

/* Puts the points of each first cell in consecutive rows, and their codes with them. */
static znear_status order_rows(candidate_index *index, const cell_pair *pairs, uint32_t *order) {
    tier rows = {index->count, .blocks = code_blocks_new(index->book.size, index->count), index->quantizer_data, order,
                 znear_calloc(index->centre_count + 2, sizeof(uint32_t))};
    uint32_t *cells = znear_malloc(index->count * sizeof *cells);
    bool has_memory = rows.blocks != NULL && rows.starts != NULL && cells != NULL;
    if (has_memory) {
        for (size_t point = 0; point < index->count; point++) cells[point] = pairs[point].first;
        group(&index->book, &rows, index->blocks, cells);
    }
    znear_free(index->blocks);
    znear_free(rows.starts);
    znear_free(cells);
    index->blocks = rows.blocks;
    return has_memory ? ZNEAR_OK : FAIL_MEMORY();
}

static void add_listing(cell_lists *lists, uint32_t cell, uint32_t row, uint32_t partner) {
    size_t listing = lists->starts[cell + 1]++;
    lists->rows[listing] = row;
    lists->partners[listing] = partner;
}

static znear_status list_rows(const candidate_index *index, const cell_pair *pairs, const uint32_t *order,
                              cell_lists *lists) {
    *lists = (cell_lists){index->centre_count, znear_calloc(index->centre_count + 2, sizeof(size_t)),
                          znear_malloc(2 * index->count * sizeof(uint32_t)),
                          znear_malloc(2 * index->count * sizeof(uint32_t))};
    if (lists->starts == NULL || lists->rows == NULL || lists->partners == NULL) return FAIL_MEMORY();
    size_t *next = lists->starts + 1; /* Each ends as the start of the cell after it. */
    for (const cell_pair *pair = pairs; pair != pairs + index->count; pair++) {
        next[pair->first + 1]++;
        next[pair->second + 1] += pair->second != pair->first;
    }
    for (size_t cell = 1; cell < lists->cells; cell++) next[cell] += next[cell - 1];
    for (uint32_t row = 0; row < index->count; row++) {
        cell_pair pair = pairs[order[row]];
        add_listing(lists, pair.first, row, pair.second);
        if (pair.second != pair.first) add_listing(lists, pair.second, row, pair.first);
    }
    return ZNEAR_OK;
}

/* Without its square, a centre's score is its inner product with the query, times -2. */
static void rank_by_inner_product(tier *self, int size) {
    for (; self != NULL; self = self->above)
        for (size_t member = 0; member < self->count; member++)
            code_tail_of(code_block(self->blocks, size, member), size)->rank[member % CODES] = 0;
}

static znear_status kmeans_build(candidate_index *index, const znear_tuning *tuning, const rebuild_input *input,
                                 uint32_t *order, cell_lists *lists) {
    (void)tuning;
    tier *centres = NULL;
    znear_status status = tier_new(&index->book, index->centres, index->centre_count, input, &centres);
    index->quantizer_data = centres;
    TRY(status);
    index->bytes += centres->bytes;
    cell_pair *pairs = znear_malloc(index->count * sizeof *pairs);
    status = pairs != NULL ? assign_pairs(index, input, pairs) : FAIL_MEMORY();
    if (status == ZNEAR_OK) status = order_rows(index, pairs, order);
    if (status == ZNEAR_OK) status = list_rows(index, pairs, order, lists);
    if (is_dot(&index->book)) rank_by_inner_product(centres, index->book.size);
    znear_free(pairs);
    return status;
}

static void kmeans_release(candidate_index *index) {
    tier_free(index->quantizer_data);
}

const coarse_quantizer kmeans_quantizer = {"kmeans", true, kmeans_build, kmeans_release, kmeans_rank_cells};
