/* Measures the effort that each recall takes, with stored points as the queries, each left out of its own answer.
 *
 * A search finds a true neighbour if the router reaches it within `checks`, and its code ranks within `rerank`. Both
 * numbers are noted for every neighbour of every query, and the cheapest pair that finds enough of them is kept. */
#include "base/random.h"
#include "base/rank.h"
#include "kinds/search/best.h"
#include "kinds/vectors/finder.h"

/* Each query notes its NEAR nearest, and then its FAR nearest in a thinned-out share of the points, which stand for
 * about a thousand of all. */
enum { NEAR = 100, FAR = 10, NOTED = NEAR + FAR, NEVER = INT32_MAX };

/* Queries from elsewhere are a little harder than the points themselves, so each level aims to miss this share of what
 * it may. */
static const double CAUTION = 0.85;

typedef struct neighbour {
    uint32_t row;
    effort needed;
} neighbour;

/* The points that neighbours are sought among. */
typedef struct field {
    size_t wanted, thinning;
    slot_set *left_out; /* for each page; NULL for none */
    size_t candidates;  /* The truth is sought among this many best codes. */
} field;

typedef struct survey {
    finder *finder;
    const ground *ground;
    const cargo *cargo;
    const uint32_t *order;
    search search; /* only counts */
    workspace workspace;
    size_t queries;
    field whole, thinned;
    neighbour *neighbours; /* NOTED for each query */
    buffer ranks;
    uint8_t *sought; /* for each row: whether it is a neighbour that the router has yet to reach */
} survey;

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
static znear_status find_truth(survey *self, const field *field, uint32_t row, const code *from, neighbour *truth) {
    pool *pool = &self->workspace.pool;
    TRY(finder_sift_all(self->finder, &self->search, from, field->candidates, field->left_out, pool));
    TRY(buffer_reserve(&self->ranks, 2 * pool->count + self->finder->book.dimension, sizeof(ranked)));
    ranked *by_code = self->ranks.data, *by_distance = by_code + pool->count;
    double *point = (double *)(by_distance + pool->count);
    size_t count = pool->count;
    for (size_t i = 0; i < count; i++) by_code[i] = (ranked){pool->scores[i], pool->rows[i]};
    rank_sort(by_code, count);

    const schema *schema = &self->ground->schema;
    probe probe;
    point_unpack(schema, ref_point(self->cargo->refs[self->order[row]], schema->width), point);
    space_probe(&self->ground->space, point, &probe);
    for (size_t first = 0; first < count; first += PAGE_SLOTS) {
        point_ref refs[PAGE_SLOTS];
        double distances[PAGE_SLOTS];
        int some = (int)MIN(count - first, PAGE_SLOTS);
        for (int i = 0; i < some; i++) refs[i] = self->cargo->refs[self->order[by_code[first + i].row]];
        prefetch_refs(schema, refs, some);
        measure_refs(self->ground, &probe, refs, some, distances);
        for (int i = 0; i < some; i++) by_distance[first + i] = (ranked){distances[i], (uint32_t)(first + i)};
    }
    count = drop_copies(&self->ground->space, by_distance, by_code, count);
    if (count > field->wanted) rank_select(by_distance, count, field->wanted);
    rank_sort(by_distance, MIN(count, field->wanted));
    for (size_t i = 0; i < field->wanted; i++) truth[i] = (neighbour){row, {NEVER, NEVER}};
    for (size_t i = 0; i < MIN(count, field->wanted); i++) {
        uint32_t rank = by_distance[i].row;
        truth[i] = (neighbour){by_code[rank].row, {NEVER, (uint32_t)((rank + 1) * field->thinning)}};
    }
    return ZNEAR_OK;
}

static size_t next_step(size_t size) {
    return size + size / 6 + 1;
}

static znear_status find_arrivals(survey *self, const code *from, neighbour *truth) {
    const finder *finder = self->finder;
    size_t missing = NOTED;
    for (size_t checks = 64; missing > 0 && !finder_scans_all(finder, checks); checks = next_step(checks)) {
        TRY(finder->router->route(finder, from, checks, &self->workspace));
        const run *runs = self->workspace.runs.data;
        for (size_t i = 0; i < NOTED; i++) self->sought[truth[i].row] = true;
        for (size_t i = 0; i < self->workspace.run_count; i++)
            memset(self->sought + runs[i].first, false, runs[i].count);
        for (size_t i = 0; i < NOTED; i++)
            if (truth[i].needed.checks == NEVER && !self->sought[truth[i].row]) {
                truth[i].needed.checks = (uint32_t)checks;
                missing--;
            }
    }
    return ZNEAR_OK;
}

/* While true neighbours turn up in the far half of the candidates, more may lie beyond. If even the most candidates do
 * not settle that, the codes are of no use to this query. */
static znear_status find_whole_truth(survey *self, field *field, uint32_t row, const code *from, neighbour *truth) {
    enum { MOST_CANDIDATES = 12800 };

    for (;; field->candidates *= 2) {
        CHECK_CANCELLED(self->cargo);
        TRY(find_truth(self, field, row, from, truth));
        size_t late = 0;
        for (size_t i = 0; i < field->wanted; i++)
            late += truth[i].needed.rerank > field->candidates * field->thinning / 2;
        if (late <= field->wanted / 20 || field->candidates * field->thinning >= self->finder->count) return ZNEAR_OK;
        if (field->candidates >= MOST_CANDIDATES) break;
    }
    for (size_t i = 0; i < field->wanted; i++) truth[i].needed.rerank = NEVER;
    return ZNEAR_OK;
}

static znear_status ask(survey *self, uint32_t row, neighbour *truth) {
    code from;
    code_load(self->finder->blocks, self->finder->book.size, row, &from);
    TRY(find_whole_truth(self, &self->whole, row, &from, truth));
    TRY(find_whole_truth(self, &self->thinned, row, &from, truth + NEAR));
    return find_arrivals(self, &from, truth);
}

/* The share of the neighbours that a level must find, allowing for the luck of the sample. */
static double share_needed(int level, size_t queries, size_t k) {
    double missed = CAUTION * exp2(-level / 4.0);
    return 1 - missed + sqrt(missed * (1 - missed) / ((double)queries * sqrt((double)k)));
}

/* For each length of shortlist, goes through the neighbours in the order that the router reaches them. */
static void choose_efforts(survey *self, int depth, ranked *by_arrival) {
    const finder *finder = self->finder;
    bool far = depth == DEPTHS - 1;
    const field *field = far ? &self->thinned : &self->whole;
    size_t k = far ? FAR : finder->calibration.depths[depth], total = self->queries * k;
    effort *efforts = self->finder->calibration.efforts[depth];
    for (uint32_t i = 0; i < total; i++) {
        uint32_t which = (uint32_t)(i / k * NOTED + (far ? NEAR : 0) + i % k);
        by_arrival[i] = (ranked){self->neighbours[which].needed.checks, which};
    }
    rank_sort(by_arrival, total);
    for (int level = 0; level < LEVELS; level++) efforts[level] = (effort){NEVER, NEVER};
    for (size_t rerank = k * field->thinning; rerank <= 2 * field->candidates * field->thinning;
         rerank = next_step(rerank)) {
        size_t found = 0, i = 0;
        for (int level = 0; level < LEVELS; level++) {
            double needed = MAX(1, MIN(share_needed(level, self->queries, k), 1) * (double)total);
            for (; i < total && (double)found < needed; i++)
                found += self->neighbours[by_arrival[i].row].needed.rerank <= rerank;
            if ((double)found < needed) break;
            effort enough = {(uint32_t)by_arrival[i - 1].key, (uint32_t)rerank};
            if (effort_cost(finder, enough) < effort_cost(finder, efforts[level]) || efforts[level].rerank == NEVER)
                efforts[level] = enough;
        }
    }
}

static void note_recalls(survey *self) {
    calibration *calibration = &self->finder->calibration;
    for (int level = 0; level < LEVELS; level++) {
        effort given = calibration->efforts[1][level];
        size_t k = calibration->depths[1], found = 0;
        for (size_t i = 0; i < self->queries * k; i++) {
            effort needed = self->neighbours[i / k * NOTED + i % k].needed;
            found += needed.checks <= given.checks && needed.rerank <= given.rerank;
        }
        calibration->recalls[level] = (float)found / (float)(self->queries * k);
    }
}

static znear_status survey_all(survey *self) {
    dice dice = {3};
    size_t count = self->finder->count, thinning = self->thinned.thinning;
    memset(self->thinned.left_out, 0xff, round_up(count, PAGE_SLOTS) / 8);
    for (size_t i = 0; i < count / thinning; i++) {
        size_t row = dice_sample(&dice, i, count / thinning, count);
        self->thinned.left_out[row / PAGE_SLOTS] &= ~(1U << row % PAGE_SLOTS);
    }
    for (size_t i = 0; i < self->queries; i++)
        TRY(ask(self, (uint32_t)dice_sample(&dice, i, self->queries, self->finder->count),
                self->neighbours + i * NOTED));
    TRY(buffer_reserve(&self->ranks, self->queries * NOTED, sizeof(ranked)));
    for (int depth = 0; depth < DEPTHS; depth++) choose_efforts(self, depth, self->ranks.data);
    note_recalls(self);
    return ZNEAR_OK;
}

znear_status finder_calibrate(finder *finder, const ground *ground, const cargo *cargo, const uint32_t *order,
                              size_t queries) {
    size_t thinning = MIN(finder->count / (8 * (size_t)FAR), 100);
    finder->calibration = (calibration){{1, 10, NEAR, FAR * thinning}};
    survey self = {finder,
                   ground,
                   cargo,
                   order,
                   .queries = queries,
                   .whole = {NEAR, 1, NULL, 4 * (size_t)NEAR},
                   .thinned = {FAR, thinning, znear_malloc(round_up(finder->count, PAGE_SLOTS) / 8), 8 * (size_t)FAR},
                   .neighbours = znear_malloc(queries * NOTED * sizeof(neighbour)),
                   .sought = znear_malloc(finder->count)};
    znear_status status = self.neighbours != NULL && self.sought != NULL && self.thinned.left_out != NULL
                              ? survey_all(&self)
                              : FAIL_MEMORY();
    workspace_release(&self.workspace);
    znear_free(self.neighbours);
    znear_free(self.sought);
    znear_free(self.thinned.left_out);
    znear_free(self.ranks.data);
    return status;
}

/* ---- Using the measurements ---- */

int level_of_recall(double recall) {
    double level = ceil(-4 * log2(1 - recall) - 1e-9);
    return (int)MIN(level, LEVELS);
}

static uint32_t between(uint32_t low, uint32_t high, double share, size_t most) {
    double value = share == 0 ? low : low * pow((double)MAX(high, low) / low, share);
    return (uint32_t)ceil(MIN(value, (double)most));
}

/* The last measured depth that is no deeper, short of the very last. */
static int depth_below(const calibration *calibration, double depth) {
    int below = 0;
    while (below + 2 < DEPTHS && (double)calibration->depths[below + 1] <= depth) below++;
    return below;
}

/* From one measured depth to the next, and on beyond the last, the effort grows as a power of the depth. */
effort effort_at_level(const finder *finder, int level, double depth) {
    const calibration *calibration = &finder->calibration;
    int below = depth_below(calibration, depth);
    double from = (double)calibration->depths[below], to = (double)calibration->depths[below + 1];
    double share = depth == from ? 0 : log(depth / from) / log(to / from);
    effort low = calibration->efforts[below][level], high = calibration->efforts[below + 1][level];
    uint32_t rerank = between(low.rerank, high.rerank, share, finder->count);
    return (effort){between(low.checks, high.checks, share, finder->count), MAX(rerank, (uint32_t)depth)};
}

int level_of_budget(const finder *finder, size_t checks, size_t k) {
    const effort *efforts = finder->calibration.efforts[depth_below(&finder->calibration, (double)k)];
    int level = 0;
    while (level + 1 < LEVELS && efforts[level].checks < checks) level++;
    return checks < finder->count ? level : LEVELS;
}

/* In bytes of codes scanned. A vector is read from farther away, and costs several times its bytes. */
double effort_cost(const finder *finder, effort effort) {
    const codebook *book = &finder->book;
    double checks =
        finder_scans_all(finder, effort.checks) ? (double)finder->count : effort.checks * finder->router->cost;
    return (checks + (double)finder->centre_count / 2) * (book->size + 24) + 2.0 * book->dimension * book->size +
           effort.rerank * (1000 + 16.0 * book->dimension);
}
