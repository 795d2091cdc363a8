#include "kinds/vectors/approximate.h"

#include <float.h>

#include "kinds/vectors/misses.h"

enum {
    LEAST_WITNESSES = 16,
    MOST_ORDERED = 512, /* Among more candidates than this, their order gains less than it costs. */
};

/* No evidence is good enough to promise fewer misses than this. */
static const double LEAST_MISSES = 1.0 / 2048;

/* The square of a centred query some 65,000 times as long as the points. From there, floats hardly tell them apart. */
static const float FARTHEST_QUERY = 0x1p46F;

void workspace_release(search_workspace *workspace) {
    cell_ranking_release(&workspace->ranking);
    znear_free(workspace->scores.data);
    znear_free(workspace->tails.data);
    znear_free(workspace->pool.memory.data);
    znear_free(workspace->seen.memory.data);
}

typedef struct searcher {
    const candidate_index *index;
    const page_array *pages;
    search *search;
    const approximate_query *query;
    search_workspace *workspace;
    top_k *top;

    rotated_query rotated;
    float square;          /* of the centred query */
    size_t ranked_given;   /* of ranking.next */
    int32_t first_centre;  /* the score of the first cell */
    size_t scanned, taken; /* places, and those of them that the pool has been offered */
    size_t filtered;       /* rows that the filter has tested */
    float allowed;         /* the log odds of a miss */
    int32_t floor;         /* lower scores are of points on earlier pages */
} searcher;

static int32_t *scores_of(const searcher *self) {
    return self->workspace->scores.data;
}

static const listing_tail *tail_at(const searcher *self, uint32_t place) {
    return ((const listing_tail *const *)self->workspace->tails.data)[place / CODES];
}

static uint32_t row_at(const searcher *self, uint32_t place) {
    return tail_at(self, place)->row[place % CODES];
}

static int32_t score_of_distance(const searcher *self, double distance) {
    const codebook *book = &self->index->book;
    const code *from = &self->query->from->code;
    double gap = space_outer_gap(book->space, distance) * book->scale;
    double score = is_dot(book) ? self->square + 2 * (distance + from->offset) / from->unit : gap * gap;
    return score_of_float((float)MIN(MAX(score, -FLT_MAX), FLT_MAX));
}

static bool is_restricted(const searcher *self) {
    return !filter_is_empty(&self->search->filter) || self->query->left_out != NULL;
}

static bool is_eligible(searcher *self, uint32_t row) {
    const slot_set *left_out = self->query->left_out;
    if (left_out != NULL && (left_out[row / PAGE_SLOTS] >> row % PAGE_SLOTS & 1)) return false;
    self->filtered++;
    return filter_passes(&self->search->filter, page_array_plain_ref(self->pages, row));
}

/* ---- Scanning cells ---- */

/* Makes sure that the next cell is known, unless none is left. */
static znear_status rank_more(searcher *self) {
    cell_ranking *ranking = &self->workspace->ranking;
    if (self->ranked_given < ranking->next.count) return ZNEAR_OK;
    size_t visited = ranking->visited_count;
    size_t wanted = visited > 0 ? MAX(MIN(2 * visited, 256), visited / 8) : self->query->recall > 0.96 ? 48 : 16;
    self->ranked_given = 0;
    return self->index->quantizer->rank_cells(self->index, ranking, wanted);
}

static znear_status scan_cell(searcher *self, uint32_t cell, uint32_t next) {
    const inverted_file *file = &self->index->file;
    search_workspace *workspace = self->workspace;
    size_t blocks = inverted_file_blocks(file, cell);
    size_t room = MAX(self->scanned + blocks * CODES, 16384);
    TRY(buffer_reserve(&workspace->scores, room, sizeof(int32_t)));
    TRY(buffer_reserve(&workspace->tails, room / CODES, sizeof(listing_tail *)));
    cell_scan scan = {file->format,
                      inverted_file_cell(file, cell),
                      blocks,
                      inverted_file_cell(file, next),
                      scores_of(self) + self->scanned,
                      (const listing_tail **)workspace->tails.data + self->scanned / CODES};
    file->kernels->scan_cell(&scan, &self->rotated);
    self->scanned += blocks * CODES;
    return search_should_stop(self->search, 1 + (uint32_t)blocks / 8) ? FAIL_STOPPED() : ZNEAR_OK;
}

static znear_status scan_next_cell(searcher *self) {
    cell_ranking *ranking = &self->workspace->ranking;
    uint32_t cell = ranking->next.rows[self->ranked_given++];
    TRY(scan_cell(self, cell, ranking->next.rows[MIN(self->ranked_given, ranking->next.count - 1)]));
    ((slot_set *)ranking->visited.data)[cell / PAGE_SLOTS] |= 1U << cell % PAGE_SLOTS;
    ranking->visited_count++;
    return rank_more(self);
}

/* The rows are scattered, so the filter would wait for each one's header, and then for its columns. */
static void prefetch_fields(const searcher *self, size_t first) {
    const candidate_pool *pool = &self->workspace->pool;
    const filter *filter = &self->search->filter;
    for (int pass = 0; pass < 2 && filter->count > 0; pass++)
        for (size_t i = first; i < pool->count; i++) {
            const page *page = ref_page(page_array_plain_ref(self->pages, row_at(self, pool->rows[i])));
            if (pass == 0)
                prefetch(header_of(page));
            else
                prefetch_bytes(page_columns(overlay_page(filter->overlay, page)), 2 * (size_t)CACHE_LINE);
        }
}

/* Keeps those of the pool from `first` on that are eligible, and are not another listing of a row that it has had. */
static znear_status admit(searcher *self, size_t first) {
    candidate_pool *pool = &self->workspace->pool;
    row_set *seen = &self->workspace->seen;
    size_t count = pool->count;
    TRY(row_set_reserve(seen, count - first));
    prefetch_fields(self, first);
    bool restricted = is_restricted(self);
    size_t kept = first;
    for (size_t i = first; i < count; i++) {
        uint32_t place = pool->rows[i];
        bool keeps = pool->scores[i] >= self->floor && row_set_add(seen, row_at(self, place));
        if (restricted && keeps && !is_eligible(self, row_at(self, place))) {
            scores_of(self)[place] = INT32_MAX;
            continue;
        }
        pool->scores[kept] = pool->scores[i];
        pool->rows[kept] = place;
        kept += keeps;
    }
    pool->count = kept;
    return ZNEAR_OK;
}

/* Brings the pool, which holds the witnesses, up to date. */
static znear_status take_witnesses(searcher *self) {
    const vector_kernels *kernels = self->index->book.kernels;
    candidate_pool *pool = &self->workspace->pool;
    while (self->taken < self->scanned) {
        size_t first = pool->count;
        bool all_are_new = self->taken == 0; /* The first call has one cell, which lists no row twice. */
        self->taken = kernels->collect(scores_of(self), self->taken, self->scanned, pool);
        if (all_are_new && !is_restricted(self) && self->floor == INT32_MIN) kernels->tighten(pool, pool->wanted / 8);
        TRY(admit(self, first));
        kernels->tighten(pool, pool->wanted / 8);
    }
    return ZNEAR_OK;
}

/* A centre's score lacks the query's square. Rounding to bytes blurs the distance by up to one for each. */
static float centre_square(const searcher *self, int32_t score) {
    float rest = self->square + (float)self->index->book.size;
    return MAX((float)score + rest, 1);
}

static evidence gather_evidence(const searcher *self) {
    const search_workspace *workspace = self->workspace;
    const candidate_pool *pool = &workspace->pool;
    const cell_ranking *ranking = &workspace->ranking;
    cell_order order = !self->index->quantizer->has_centres ? BY_TREES
                       : is_dot(&self->index->book)         ? BY_CENTRE_PRODUCT
                                                            : BY_CENTRE_DISTANCE;
    evidence seen = {order, pool->count, self->scanned};
    uint64_t partners = 0; /* a bit for the hash of each */
    int32_t last = INT32_MIN;
    for (size_t i = 0; i < pool->count; i++) {
        uint32_t place = pool->rows[i];
        seen.lateness += (float)place * (float)place;
        uint32_t partner = tail_at(self, place)->partner[place % CODES];
        seen.seen_once += !cell_is_visited(ranking, partner);
        partners |= UINT64_C(1) << (partner * 0x9e3779b1U >> 26);
        last = MAX(last, pool->scores[i]);
    }
    seen.partners = (size_t)__builtin_popcountll(partners);
    seen.lateness /= (float)self->scanned * (float)self->scanned;

    seen.first_centre = centre_square(self, self->first_centre);
    seen.next_centre = centre_square(self, ranking->next.scores[self->ranked_given]);
    seen.last_witness = float_of_score(last);
    return seen;
}

/* How many cells to have visited before asking again; 0 if the search has seen enough. */
static size_t next_check(const searcher *self) {
    const candidate_pool *pool = &self->workspace->pool;
    size_t visited = self->workspace->ranking.visited_count;
    if (pool->count < pool->wanted) return visited + 1 + visited / 2;
    if (self->query->checks > 0) return self->scanned < self->query->checks ? visited + 1 + visited / 8 : 0;
    evidence seen = gather_evidence(self);
    float excess = log_odds_of_miss(&seen) - self->allowed;
    /* The odds seldom fall faster than the fifth power of the cells. */
    return excess > 0 ? visited + 1 + (size_t)((float)visited * MIN(MAX(excess / 7, 0.08F), 0.6F)) : 0;
}

/* An exact search filters a page at a time, which is far quicker for each row. */
static bool is_past_exact_cost(const searcher *self) {
    return self->filtered > self->index->count / 4 + 2 * self->top->k;
}

static znear_status rank_first_cells(searcher *self) {
    const inverted_file *file = &self->index->file;
    cell_ranking *ranking = &self->workspace->ranking;
    size_t bitmap_bytes = round_up(file->cells + 1, PAGE_SLOTS) / 8;
    TRY(buffer_reserve(&ranking->visited, bitmap_bytes, 1));
    memset(ranking->visited.data, 0, bitmap_bytes);
    ranking->from = &self->query->from->code;
    ranking->visited_count = ranking->next.count = 0;
    TRY(rank_more(self));
    self->first_centre = ranking->next.scores[0];
    prefetch_bytes(inverted_file_cell(file, ranking->next.rows[0]), 4096);
    return ZNEAR_OK;
}

static znear_status scan_cells(searcher *self, bool *declined) {
    const cell_ranking *ranking = &self->workspace->ranking;
    candidate_pool *pool = &self->workspace->pool;
    TRY(candidate_pool_begin(pool, MAX(self->top->k, LEAST_WITNESSES)));
    pool->threshold = WORST_SCORE;
    TRY(row_set_begin(&self->workspace->seen, 8 * pool->wanted));
    for (size_t until = 1; until > 0; until = next_check(self)) {
        while (ranking->visited_count < until && ranking->next.count > 0) TRY(scan_next_cell(self));
        TRY(take_witnesses(self));
        *declined = is_past_exact_cost(self);
        if (*declined || ranking->next.count == 0) break;
    }
    uint32_t strays = (uint32_t)self->index->file.cells;
    bool needs_strays = !*declined && centre_square(self, self->first_centre) >= self->index->file.stray_reach;
    return needs_strays ? scan_cell(self, strays, strays) : ZNEAR_OK;
}

/* ---- Measuring rows ---- */

/* Measures the rows of the pool that can still enter the top, a few at a time so that their reads overlap. With
 * `only_fills`, it stops once the top is full. */
static znear_status measure_pool(searcher *self, bool only_fills) {
    enum { GROUP = 8 };

    candidate_pool *pool = &self->workspace->pool;
    top_k *top = self->top;
    bool tests = !only_fills && is_restricted(self);
    if (pool->count <= MOST_ORDERED) self->index->book.kernels->order(pool);
    for (size_t at = 0; at < pool->count && !(only_fills && top->count == top->k);) {
        point_ref refs[PAGE_SLOTS];
        size_t count = 0;
        size_t wanted = only_fills ? MIN(top->k - top->count, PAGE_SLOTS) : GROUP;
        int32_t limit = score_of_distance(self, top->limit);
        for (; at < pool->count && count < wanted; at++) {
            uint32_t row = row_at(self, pool->rows[at]);
            if (pool->scores[at] > limit || !row_set_add(&self->workspace->seen, row)) continue;
            if (!tests || is_eligible(self, row)) refs[count++] = page_array_plain_ref(self->pages, row);
        }
        top_k_measure(top, self->search, &self->query->from->probe, refs, count);
        if (search_should_stop(self->search, 1 + (uint32_t)self->index->book.dimension / 64)) return FAIL_STOPPED();
    }
    return ZNEAR_OK;
}

/* The witnesses give a first limit, and then every listing whose score is within it is a candidate. */
static znear_status measure_best(searcher *self) {
    search_workspace *workspace = self->workspace;
    candidate_pool *pool = &workspace->pool;
    const vector_kernels *kernels = self->index->book.kernels;
    TRY(row_set_begin(&workspace->seen, 8 * pool->count));
    TRY(measure_pool(self, true));

    int32_t limit = score_of_distance(self, self->top->limit);
    size_t candidates = kernels->count_within(scores_of(self), self->scanned, limit);
    TRY(row_set_reserve(&workspace->seen, candidates));
    TRY(candidate_pool_begin(pool, candidates));
    pool->threshold = limit;
    kernels->collect(scores_of(self), 0, self->scanned, pool);
    return measure_pool(self, false);
}

/* So many standard deviations of the codes' error lose at most about the misses allowed, however poor the codes, and
 * as a rule far fewer. A budget is taken to allow fewer as it grows. */
static float deviations_for(const approximate_query *query, size_t k) {
    double misses = query->checks > 0 ? 25.0 * (double)k / (double)query->checks : 1 - query->recall;
    return sqrtf(-1.6F * logf((float)MIN(3.3 * misses, 1)));
}

znear_status approximate_search(const candidate_index *index, const page_array *pages, search *search,
                                const approximate_query *query, search_workspace *workspace, top_k *top,
                                bool *declined) {
    encoded_query *from = query->from;
    ALIGNED float vector[ZNEAR_MAX_DIMENSION];
    space_probe(index->book.space, query->point, &from->probe);
    float square = codebook_centre_query(&index->book, query->point, vector, &from->code);
    *declined = top->k > index->count / 16 || query->checks >= index->count || query->recall > 1 - LEAST_MISSES ||
                !(square < FARTHEST_QUERY);
    if (*declined) return ZNEAR_OK;

    searcher self = {index, pages, search, query, workspace, top, .square = square, .floor = INT32_MIN};
    self.rotated = (rotated_query){vector, sqrtf(square), deviations_for(query, top->k)};
    if (top->limits->resumes) self.floor = score_of_distance(&self, top->limits->last_distance);
    self.allowed = rough_log2((float)((1 - query->recall) / MAX(query->recall, 0.01)));
    TRY(rank_first_cells(&self));
    inverted_file_rotate(&index->file, &index->book, vector);
    TRY(scan_cells(&self, declined));
    search->blocks_examined += workspace->ranking.visited_count;
    search->points_examined += self.scanned;
    if (!*declined) TRY(measure_best(&self));
    return ZNEAR_OK;
}
