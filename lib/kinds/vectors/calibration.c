/* Measures the effort that each recall takes, with stored points as the queries, each left out of its own answer.
 *
 * A search finds a true neighbour if the coarse quantizer reaches it within `checks`, and its code ranks within
 * `rerank`. Both numbers are noted for every neighbour of every query, and the cheapest pair that finds enough of them
 * is kept. */
#include "kinds/vectors/calibration.h"

#include "base/random.h"
#include "base/rank.h"
#include "kinds/search/top_k.h"

/* Each query notes its NEAR nearest, and then its FAR nearest in a thinned-out share of the points, which stand for
 * about a thousand of all. */
enum { NEAR = 100, FAR = 10, NOTED = NEAR + FAR, NEVER = INT32_MAX };

/* Queries from elsewhere are a little harder than the points themselves, so each level aims to miss this share of what
 * it may. */
static const double CAUTION = 0.85;

typedef struct neighbour {
    uint32_t row;
    search_effort needed;
} neighbour;

/* The points that neighbours are sought among. */
typedef struct population {
    size_t wanted, thinning;
    slot_set *left_out; /* for each page; NULL for none */
    size_t candidates;  /* The truth is sought among this many best codes. */
} population;

typedef struct calibrator {
    candidate_index *index;
    const index_context *context;
    const rebuild_input *input;
    const uint32_t *order;
    search search; /* only counts */
    search_workspace workspace;
    size_t queries;
    population whole, thinned;
    neighbour *neighbours; /* NOTED for each query */
    buffer ranks;
    uint8_t *unreached; /* for each row: whether it is a neighbour that the coarse quantizer has yet to reach */
} calibrator;

/* Copies of the query, and near copies, would be too easy to find, and a real query may have none. Drops them, ranks
 * the rest anew, and returns their number. */
static size_t drop_copies(const space *space, ranked *by_distance, ranked *by_code, size_t count) {
    double farthest = 0;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) farthest = MAX(farthest, by_distance[i].key);
    double too_near = farthest / (space->metric == ZNEAR_COSINE ? 32 * 32 : 32);
    for (size_t i = 0; i < count; i++) {
        by_code[kept] = by_code[i];
        by_distance[kept] = (ranked){by_distance[i].key, (uint32_t)kept};
        kept += by_distance[kept].key > too_near;
    }
    return kept;
}

/* Finds the neighbours of a row, nearest first, and where their codes rank. Any that the candidates lack are NEVER
 * found. */
static znear_status find_truth(calibrator *self, const population *population, uint32_t row, const code *from,
                               neighbour *truth) {
    candidate_pool *pool = &self->workspace.pool;
    TRY(candidate_index_scan_all(self->index, &self->search, from, population->candidates, population->left_out, pool));
    TRY(buffer_reserve(&self->ranks, 2 * pool->count + self->index->book.dimension, sizeof(ranked)));
    ranked *by_code = self->ranks.data, *by_distance = by_code + pool->count;
    double *point = (double *)(by_distance + pool->count);
    size_t count = pool->count;
    for (size_t i = 0; i < count; i++) by_code[i] = (ranked){pool->scores[i], pool->rows[i]};
    rank_sort(by_code, count);

    const schema *schema = &self->context->schema;
    probe probe;
    point_unpack(schema, ref_point(self->input->refs[self->order[row]], schema->width), point);
    space_probe(&self->context->space, point, &probe);
    for (size_t first = 0; first < count; first += PAGE_SLOTS) {
        point_ref refs[PAGE_SLOTS];
        double distances[PAGE_SLOTS];
        int some = (int)MIN(count - first, PAGE_SLOTS);
        for (int i = 0; i < some; i++) refs[i] = self->input->refs[self->order[by_code[first + i].row]];
        prefetch_refs(schema, refs, some);
        measure_refs(self->context, &probe, refs, some, distances);
        for (int i = 0; i < some; i++) by_distance[first + i] = (ranked){distances[i], (uint32_t)(first + i)};
    }
    count = drop_copies(&self->context->space, by_distance, by_code, count);
    if (count > population->wanted) rank_select(by_distance, count, population->wanted);
    rank_sort(by_distance, MIN(count, population->wanted));
    for (size_t i = 0; i < population->wanted; i++) truth[i] = (neighbour){row, {NEVER, NEVER}};
    for (size_t i = 0; i < MIN(count, population->wanted); i++) {
        uint32_t rank = by_distance[i].row;
        truth[i] = (neighbour){by_code[rank].row, {NEVER, (uint32_t)((rank + 1) * population->thinning)}};
    }
    return ZNEAR_OK;
}

static size_t next_step(size_t size) {
    return size + size / 6 + 1;
}

static znear_status find_checks_needed(calibrator *self, const code *from, neighbour *truth) {
    const candidate_index *index = self->index;
    size_t missing = NOTED;
    for (size_t checks = 64; missing > 0 && !candidate_index_scans_all(index, checks); checks = next_step(checks)) {
        TRY(index->quantizer->select_rows(index, from, checks, &self->workspace));
        const run *runs = self->workspace.runs.data;
        for (size_t i = 0; i < NOTED; i++) self->unreached[truth[i].row] = true;
        for (size_t i = 0; i < self->workspace.run_count; i++)
            memset(self->unreached + runs[i].first, false, runs[i].count);
        for (size_t i = 0; i < NOTED; i++)
            if (truth[i].needed.checks == NEVER && !self->unreached[truth[i].row]) {
                truth[i].needed.checks = (uint32_t)checks;
                missing--;
            }
    }
    return ZNEAR_OK;
}

/* While true neighbours turn up in the far half of the candidates, more may lie beyond. If even the most candidates do
 * not settle that, the codes are of no use to this query. */
static znear_status find_whole_truth(calibrator *self, population *population, uint32_t row, const code *from,
                                     neighbour *truth) {
    enum { MOST_CANDIDATES = 12800 };

    for (;; population->candidates *= 2) {
        CHECK_CANCELLED(self->input);
        TRY(find_truth(self, population, row, from, truth));
        size_t late = 0;
        for (size_t i = 0; i < population->wanted; i++)
            late += truth[i].needed.rerank > population->candidates * population->thinning / 2;
        if (late <= population->wanted / 20 || population->candidates * population->thinning >= self->index->count)
            return ZNEAR_OK;
        if (population->candidates >= MOST_CANDIDATES) break;
    }
    for (size_t i = 0; i < population->wanted; i++) truth[i].needed.rerank = NEVER;
    return ZNEAR_OK;
}

static znear_status measure_query(calibrator *self, uint32_t row, neighbour *truth) {
    code from;
    code_load(self->index->blocks, self->index->book.size, row, &from);
    TRY(find_whole_truth(self, &self->whole, row, &from, truth));
    TRY(find_whole_truth(self, &self->thinned, row, &from, truth + NEAR));
    return find_checks_needed(self, &from, truth);
}

/* The share of the neighbours that a level must find, allowing for the luck of the sample. */
static double share_needed(int level, size_t queries, size_t k) {
    double missed = CAUTION * exp2(-level / 4.0);
    return 1 - missed + sqrt(missed * (1 - missed) / ((double)queries * sqrt((double)k)));
}

/* For each number of rows to rerank, goes through the neighbours in the order that the quantizer selects them. */
static void choose_efforts(calibrator *self, int depth, ranked *by_checks) {
    const candidate_index *index = self->index;
    bool far = depth == DEPTHS - 1;
    const population *population = far ? &self->thinned : &self->whole;
    size_t k = far ? FAR : index->calibration.depths[depth], total = self->queries * k;
    search_effort *efforts = self->index->calibration.efforts[depth];
    for (uint32_t i = 0; i < total; i++) {
        uint32_t which = (uint32_t)(i / k * NOTED + (far ? NEAR : 0) + i % k);
        by_checks[i] = (ranked){self->neighbours[which].needed.checks, which};
    }
    rank_sort(by_checks, total);
    for (int level = 0; level < LEVELS; level++) efforts[level] = (search_effort){NEVER, NEVER};
    for (size_t rerank = k * population->thinning; rerank <= 2 * population->candidates * population->thinning;
         rerank = next_step(rerank)) {
        size_t found = 0, i = 0;
        for (int level = 0; level < LEVELS; level++) {
            double needed = MAX(1, MIN(share_needed(level, self->queries, k), 1) * (double)total);
            for (; i < total && (double)found < needed; i++)
                found += self->neighbours[by_checks[i].row].needed.rerank <= rerank;
            if ((double)found < needed) break;
            search_effort enough = {(uint32_t)by_checks[i - 1].key, (uint32_t)rerank};
            if (effort_cost(index, enough) < effort_cost(index, efforts[level]) || efforts[level].rerank == NEVER)
                efforts[level] = enough;
        }
    }
}

static void note_recalls(calibrator *self) {
    calibration *calibration = &self->index->calibration;
    for (int level = 0; level < LEVELS; level++) {
        search_effort given = calibration->efforts[1][level];
        size_t k = calibration->depths[1], found = 0;
        for (size_t i = 0; i < self->queries * k; i++) {
            search_effort needed = self->neighbours[i / k * NOTED + i % k].needed;
            found += needed.checks <= given.checks && needed.rerank <= given.rerank;
        }
        calibration->recalls[level] = (float)found / (float)(self->queries * k);
    }
}

static znear_status calibrate(calibrator *self) {
    rng rng = {3};
    size_t count = self->index->count, thinning = self->thinned.thinning;
    memset(self->thinned.left_out, 0xff, round_up(count, PAGE_SLOTS) / 8);
    for (size_t i = 0; i < count / thinning; i++) {
        size_t row = rng_sample(&rng, i, count / thinning, count);
        self->thinned.left_out[row / PAGE_SLOTS] &= ~(1U << row % PAGE_SLOTS);
    }
    for (size_t i = 0; i < self->queries; i++)
        TRY(measure_query(self, (uint32_t)rng_sample(&rng, i, self->queries, self->index->count),
                          self->neighbours + i * NOTED));
    TRY(buffer_reserve(&self->ranks, self->queries * NOTED, sizeof(ranked)));
    for (int depth = 0; depth < DEPTHS; depth++) choose_efforts(self, depth, self->ranks.data);
    note_recalls(self);
    return ZNEAR_OK;
}

znear_status candidate_index_calibrate(candidate_index *index, const index_context *context, const rebuild_input *input,
                                       const uint32_t *order, size_t queries) {
    size_t thinning = MIN(index->count / (8 * (size_t)FAR), 100);
    index->calibration = (calibration){{1, 10, NEAR, FAR * thinning}};
    calibrator self = {
        index,
        context,
        input,
        order,
        .queries = queries,
        .whole = {NEAR, 1, NULL, 4 * (size_t)NEAR},
        .thinned = {FAR, thinning, znear_malloc(round_up(index->count, PAGE_SLOTS) / 8), 8 * (size_t)FAR},
        .neighbours = znear_malloc(queries * NOTED * sizeof(neighbour)),
        .unreached = znear_malloc(index->count)};
    znear_status status = self.neighbours != NULL && self.unreached != NULL && self.thinned.left_out != NULL
                              ? calibrate(&self)
                              : FAIL_MEMORY();
    workspace_release(&self.workspace);
    znear_free(self.neighbours);
    znear_free(self.unreached);
    znear_free(self.thinned.left_out);
    znear_free(self.ranks.data);
    return status;
}
