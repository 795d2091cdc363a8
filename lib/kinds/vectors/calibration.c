/* Measures the effort that each recall takes, with stored points as the queries, each left out of its own answer.
 *
 * A search finds a true neighbour if the router reaches it within `checks`, and its code ranks within `rerank`. Both
 * numbers are noted for every neighbour of every query, and the cheapest pair that finds enough of them is kept. */
#include "base/random.h"
#include "base/rank.h"
#include "kinds/search/best.h"
#include "kinds/vectors/finder.h"

enum { DEEPEST = 100, NEVER = INT32_MAX };

static const size_t depths[DEPTHS] = {1, 10, DEEPEST};

/* Queries from elsewhere are a little harder than the points themselves, so each level aims to miss this share of what
 * it may. */
static const double CAUTION = 0.7;

typedef struct neighbour {
    uint32_t row;
    effort needed;
} neighbour;

typedef struct survey {
    finder *finder;
    const ground *ground;
    const cargo *cargo;
    const uint32_t *order;
    search search; /* only counts */
    workspace workspace;
    size_t queries, candidates; /* The truth is sought among this many best codes. */
    neighbour *neighbours;      /* DEEPEST for each query, nearest first */
    buffer ranks;
    uint8_t *sought; /* for each row: its place among the present query's neighbours, plus 1 */
} survey;

/* Finds the neighbours of a row, and where their codes rank. */
static znear_status find_truth(survey *self, uint32_t row, const code *from, neighbour *truth) {
    const pool *pool = &self->workspace.pool;
    TRY(finder_shortlist(self->finder, &self->search, from, (effort){NEVER, (uint32_t)self->candidates}, &(sifting){0},
                         &self->workspace));
    TRY(buffer_reserve(&self->ranks, 2 * pool->count + self->finder->book.dimension, sizeof(ranked)));
    ranked *by_code = self->ranks.data, *by_distance = by_code + pool->count;
    double *point = (double *)(by_distance + pool->count);
    size_t count = 0;
    for (size_t i = 0; i < pool->count; i++)
        if (pool->rows[i] != row) by_code[count++] = (ranked){pool->scores[i], pool->rows[i]};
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
    rank_select(by_distance, count, DEEPEST);
    rank_sort(by_distance, DEEPEST);
    for (size_t i = 0; i < DEEPEST; i++) {
        uint32_t rank = by_distance[i].row;
        truth[i] = (neighbour){by_code[rank].row, {NEVER, rank + 1}};
    }
    return ZNEAR_OK;
}

static size_t next_step(size_t size) {
    return size + size / 6 + 1;
}

static znear_status find_arrivals(survey *self, const code *from, neighbour *truth) {
    const finder *finder = self->finder;
    size_t missing = DEEPEST;
    for (size_t i = 0; i < DEEPEST; i++) self->sought[truth[i].row] = (uint8_t)(i + 1);
    for (size_t checks = 64; missing > 0 && !finder_scans_all(finder, checks); checks = next_step(checks)) {
        TRY(finder->router->route(finder, from, checks, &self->workspace));
        const run *runs = self->workspace.runs.data;
        for (const run *run = runs; run != runs + self->workspace.run_count; run++) {
            uint8_t *sought = self->sought + run->first;
            if (run->count > 1 && sought[0] == 0 && memcmp(sought, sought + 1, run->count - 1) == 0) continue;
            for (size_t i = 0; i < run->count; sought[i++] = 0)
                if (sought[i] != 0) truth[sought[i] - 1].needed.checks = (uint32_t)checks, missing--;
        }
    }
    for (size_t i = 0; i < DEEPEST; i++) self->sought[truth[i].row] = 0;
    return ZNEAR_OK;
}

/* While true neighbours turn up in the far half of the candidates, more may lie beyond. */
static znear_status ask(survey *self, uint32_t row, neighbour *truth) {
    code from;
    code_load(self->finder->blocks, self->finder->book.size, row, &from);
    for (;; self->candidates *= 2) {
        CHECK_CANCELLED(self->cargo);
        TRY(find_truth(self, row, &from, truth));
        size_t late = 0;
        for (size_t i = 0; i < DEEPEST; i++) late += truth[i].needed.rerank > self->candidates / 2;
        if (late <= DEEPEST / 20 || self->candidates >= MIN(self->finder->count, 16384)) break;
    }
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
    size_t k = depths[depth], total = self->queries * k;
    effort *efforts = self->finder->calibration.efforts[depth];
    for (uint32_t i = 0; i < total; i++) {
        uint32_t which = (uint32_t)(i / k * DEEPEST + i % k);
        by_arrival[i] = (ranked){self->neighbours[which].needed.checks, which};
    }
    rank_sort(by_arrival, total);
    for (int level = 0; level < LEVELS; level++) efforts[level] = (effort){NEVER, NEVER};
    for (size_t rerank = k; rerank <= next_step(self->candidates); rerank = next_step(rerank)) {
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
        size_t k = depths[1], found = 0;
        for (size_t i = 0; i < self->queries * k; i++) {
            effort needed = self->neighbours[i / k * DEEPEST + i % k].needed;
            found += needed.checks <= given.checks && needed.rerank <= given.rerank;
        }
        calibration->recalls[level] = (float)found / (float)(self->queries * k);
    }
}

static znear_status survey_all(survey *self) {
    dice dice = {3};
    for (size_t i = 0; i < self->queries; i++)
        TRY(ask(self, (uint32_t)dice_sample(&dice, i, self->queries, self->finder->count),
                self->neighbours + i * DEEPEST));
    TRY(buffer_reserve(&self->ranks, self->queries * DEEPEST, sizeof(ranked)));
    for (int depth = 0; depth < DEPTHS; depth++) choose_efforts(self, depth, self->ranks.data);
    note_recalls(self);
    return ZNEAR_OK;
}

znear_status finder_calibrate(finder *finder, const ground *ground, const cargo *cargo, const uint32_t *order,
                              size_t queries) {
    survey self = {finder,
                   ground,
                   cargo,
                   order,
                   .queries = queries,
                   .candidates = 4 * (size_t)DEEPEST,
                   .neighbours = malloc(queries * DEEPEST * sizeof(neighbour)),
                   .sought = calloc(finder->count, 1)};
    znear_status status = self.neighbours != NULL && self.sought != NULL ? survey_all(&self) : FAIL_MEMORY();
    workspace_release(&self.workspace);
    free(self.neighbours), free(self.sought), free(self.ranks.data);
    return status;
}

/* ---- Using the measurements ---- */

int level_of_recall(double recall) {
    double level = ceil(-4 * log2(1 - recall) - 1e-9);
    return (int)MIN(level, LEVELS);
}

static uint32_t between(uint32_t low, uint32_t high, double share, size_t most) {
    double value = share == 0 ? low : low * pow((double)high / low, share);
    return (uint32_t)ceil(MIN(value, (double)most));
}

/* Between two depths the effort grows as a power of k, and beyond the last in proportion. */
effort effort_at_level(const finder *finder, int level, size_t k) {
    int depth = (k >= depths[1]) + (k >= depths[2]);
    effort low = finder->calibration.efforts[depth][level];
    effort high = depth + 1 < DEPTHS ? finder->calibration.efforts[depth + 1][level]
                                     : (effort){between(low.checks, 0, 0, NEVER / 10) * 10, low.rerank * 10};
    double share = k == depths[depth] ? 0 : log10((double)k / (double)depths[depth]);
    return (effort){between(low.checks, high.checks, share, finder->count),
                    MAX(between(low.rerank, high.rerank, share, finder->count), (uint32_t)MIN(k, finder->count))};
}

effort effort_on_budget(const finder *finder, size_t checks, size_t k) {
    int depth = (k >= depths[1]) + (k >= depths[2]), level = 0;
    while (level + 1 < LEVELS && finder->calibration.efforts[depth][level].checks < checks) level++;
    return (effort){(uint32_t)MIN(checks, finder->count), effort_at_level(finder, level, k).rerank};
}

/* In bytes of codes scanned. A vector is read from farther away, and costs several times its bytes. */
double effort_cost(const finder *finder, effort effort) {
    const codebook *book = &finder->book;
    double checks =
        finder_scans_all(finder, effort.checks) ? (double)finder->count : effort.checks * finder->router->cost;
    return (checks + (double)finder->centre_count / 2) * (book->size + 24) + 2.0 * book->dimension * book->size +
           effort.rerank * (1000 + 16.0 * book->dimension);
}
