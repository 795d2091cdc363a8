/* Depth-first k-NN, for k up to SHORT_K, under any metric, filter and eps.
 *
 * descend() goes straight down to the most promising leaf. backtrack() walks on from there, depth first and nearest box
 * first. The k least upper bounds, kept in registers, give the search radius, and every point whose lower
 * bound is within that radius goes on a candidate list. Usually that is exactly k points.
 *
 * The queries of a batch take turns. In a large index each pauses when it has asked for memory, so that their cache
 * misses overlap.
 *
 * A query with extreme magnitudes, or with more near ties than the candidate list holds, is left UNANSWERED for the
 * enumerator. */
#pragma once

#include "filter/intervals.h"
#include "kernels/between.h"
#include "kernels/sorting_network.h"
#include "kinds/morton/search/rerank.h"

enum {
    REGISTER_K = 16,
    DFS_CANDIDATES = MOST_CANDIDATES,
    DFS_CANDIDATE_ROOM = DFS_CANDIDATES + LEAF_SIZE + FLOATS,
    DFS_LEAVES = 256,
    CACHED_LANE = 3, /* From here up, nodes are few enough to stay in the cache. */
};

typedef struct dfs_frame {
    entry_keys entries;
    const block *node;
    uint32_t fetched; /* the entries that can be opened without a pause */
} ALIGNED dfs_frame;

/* The state of one backtrack(). */
typedef struct dfs_state {
    floats
        top_bounds[SHORT_K / FLOATS]; /* the k least upper bounds so far, in order, at the end of the vectors in use */
    floats kth, search_radius, block_radius; /* each the same in every lane; the last is an entry key */
    int count, leaf_count;
    uint32_t blocks, points; /* examined so far */
    int fruitless_leaves;    /* leaves in which the filter passed nothing */
} dfs_state;

typedef enum dfs_stage { STAGE_IDLE, STAGE_DESCENDED, STAGE_PAUSED, STAGE_SEARCHED } dfs_stage;

/* One query on its way through the three steps. */
typedef struct dfs_query {
    probe from;
    size_t number; /* in the batch */
    dfs_stage stage;
    const filter *filter;        /* NULL for none */
    const filter *pruning;       /* the same, once it has proved worth testing against summaries */
    bool only_intervals;         /* the filter has only interval tests, which are inlined */
    int count;                   /* of candidates; negative if the query is unanswered */
    int depth;                   /* of the frames that are open */
    const block *first, *second; /* the nearest leaves there, or NULL */
    dfs_state paused;
    dfs_frame stack[MAX_LANES];
    float lower[DFS_CANDIDATE_ROOM];
    int32_t place[DFS_CANDIDATE_ROOM]; /* of each candidate: LEAF_SIZE times an index into `pages`, plus a slot */
    const page *pages[DFS_LEAVES];
} dfs_query;

/* What holds for every query of a job. */
typedef struct dfs_params {
    float cap;          /* the distance cap, in the units of a bound */
    float widen;        /* from the k-th upper bound to the radius: above 1 for Minkowski metrics */
    float widen_blocks; /* the same less eps, for deciding which blocks to open */
    float eps_below;    /* below this a k-th bound proves k answers, cap and all, so that eps may apply */
    bool plain;         /* no cap, no eps and no widening */
    bool large;         /* too large for the nearer caches, and so worth prefetching */
    bool pauses;        /* large, and there are other queries to turn to */
    size_t leaf_bytes;  /* that a scan is likely to read */
} dfs_params;

INLINE void set_radius(dfs_state *state, const dfs_params *params, floats kth) {
    state->kth = state->search_radius = state->block_radius = kth;
    if (UNLIKELY(!params->plain)) {
        floats cap = floats_all(params->cap);
        state->search_radius = floats_min(kth * params->widen, cap);
        state->block_radius =
            kth[0] < params->eps_below ? floats_min(kth * params->widen_blocks, cap) : state->search_radius;
    }
    state->block_radius = (floats)((ints)state->block_radius | (NODE_SIZE - 1));
}

/* ---- Leaves ---- */

/* Each lane takes the new bound, its neighbour's or its own, whichever keeps the order. */
INLINE void insert_bound(dfs_state *state, int vectors, float bound) {
    for (int v = vectors - 1; v >= 0; v--) {
        floats shifted = floats_shift_in(v > 0 ? state->top_bounds[v - 1] : floats_all(0), state->top_bounds[v]);
        state->top_bounds[v] = floats_min(state->top_bounds[v], floats_max(shifted, floats_all(bound)));
    }
}

/* `vectors` is 0 when k is 1. `upper` has one more, infinite, lane after the leaf's. Returns the k-th bound. */
INLINE floats improve_bounds(dfs_state *state, int vectors, int k, floats *upper) {
    if (vectors == 0) {
        floats least = state->kth;
        for (int v = 0; v < LEAF_VECTORS; v++) least = floats_min(least, upper[v]);
        return (floats)ints_least((ints)least);
    }
    if (vectors == 1 && state->leaf_count == 0) {
        /* The first leaf fills the list, and a network does that faster than 32 insertions. */
        ints places = ints_iota() - (REGISTER_K - k);
        runs_sort_lesser_half((ints *)upper);
        floats least = floats_min(*upper, floats_all(NO_RADIUS));
        state->top_bounds[0] = (floats)((ints)floats_permute(least, places) & (places >= 0));
    } else {
        uint64_t better = 0;
        for (int v = 0; v < LEAF_VECTORS; v++) better |= (uint64_t)floats_at_most(upper[v], state->kth) << v * FLOATS;
        do { /* In fours, since a few idle insertions cost less than a mispredicted end. */
            for (int turn = 0; turn < 4; turn++, better &= better - 1)
                insert_bound(state, vectors,
                             ((const float *)upper)[__builtin_ctzll(better | UINT64_C(1) << LEAF_SIZE)]);
        } while (better != 0);
    }
    return floats_all(state->top_bounds[vectors - 1][FLOATS - 1]);
}

/* Appends the lanes that are within the radius. */
INLINE int keep_within(dfs_query *query, int count, floats lower, ints places, uint32_t lanes, floats search_radius) {
    lanes &= floats_at_most(lower, search_radius);
    ints_compress(query->lower + count, (ints)lower, lanes);
    ints_compress(query->place + count, places, lanes);
    return count + __builtin_popcount(lanes);
}

/* Drops what the radius has since ruled out. */
INLINE int trim(dfs_query *query, int count, floats search_radius) {
    int kept = 0;
    for (int at = 0; at < count; at += FLOATS)
        kept = keep_within(query, kept, *(const floats *)(query->lower + at), *(const ints *)(query->place + at),
                           low_bits(MIN(count - at, FLOATS)), search_radius);
    return kept;
}

INLINE slot_set filter_leaf(int dims, const dfs_query *query, const block *leaf, slot_set slots) {
    if (!query->only_intervals) return filter_slots(query->filter, leaf_page(leaf), slots);
    column_table columns = leaf_columns(leaf, dims);
    const term *terms = filter_terms(query->filter);
    for (int i = 0, count = query->filter->count; i < count; i++)
        if (terms[i].kind != TERM_AND) slots &= match_interval(&terms[i], columns, cells_between);
    return slots;
}

/* Returns false when the candidate list is full. */
INLINE bool scan_leaf(kernel_shape shape, int vectors, int k, const dfs_params *params, const block *leaf,
                      dfs_state *state, dfs_query *query) {
    state->blocks++;
    state->points += leaf->count;
    leaf_gaps gaps = measure_codes(shape, leaf, query->from.key, NULL);
    floats lower[LEAF_VECTORS], upper[LEAF_VECTORS + 1];
    slot_set slots = low_bits(leaf->count), near = 0;
    for (int v = 0; v < LEAF_VECTORS; v++) {
        lower[v] = lower_bounds(&gaps, v);
        near |= floats_at_most(lower[v], state->search_radius) << v * FLOATS;
    }
    if (query->filter != NULL || shape.dims > 3) { /* In few dimensions this test is too hard to predict. */
        slots &= near;
        if (query->filter != NULL && slots != 0) {
            slots = filter_leaf(shape.dims, query, leaf, slots);
            state->fruitless_leaves += slots == 0 && state->kth[0] == NO_RADIUS;
        }
        if (slots == 0) return true;
    }

    for (int v = 0; v < LEAF_VECTORS; v++)
        upper[v] = floats_keep(upper_bounds(&gaps, v), slots >> v * FLOATS, floats_all(INFINITY));
    ((float *)upper)[LEAF_SIZE] = INFINITY;
    set_radius(state, params, improve_bounds(state, vectors, k, upper));

    for (int v = 0; v < LEAF_VECTORS; v++)
        state->count =
            keep_within(query, state->count, lower[v], ints_iota() + (state->leaf_count * LEAF_SIZE + v * FLOATS),
                        slots >> v * FLOATS, state->search_radius);
    query->pages[state->leaf_count++] = leaf_page(leaf);
    if (UNLIKELY(state->count > DFS_CANDIDATES)) state->count = trim(query, state->count, state->search_radius);
    return state->count <= DFS_CANDIDATES && state->leaf_count < DFS_LEAVES;
}

/* ---- The steps ---- */

INLINE candidates query_candidates(const dfs_query *query, int count) {
    return (candidates){query->pages, query->place, UINT32_MAX, count};
}

INLINE void prefetch_children(kernel_shape shape, const dfs_params *params, const block *node, uint32_t entries) {
    block *const *children = links_of(node, shape.dims)->child;
    for (uint32_t leaves = entries & node->leaves; leaves != 0;)
        prefetch_bytes(children[pop_bit(&leaves)], params->leaf_bytes);
    for (uint32_t nodes = entries & ~node->leaves; nodes != 0;) prefetch_node(shape, children[pop_bit(&nodes)]);
}

INLINE uint32_t fetched_at_first(const dfs_params *params, const block *node) {
    return !params->pauses ? UINT32_MAX : node->lane > CACHED_LANE ? ~(uint32_t)node->leaves : 0;
}

/* Starts fetching the entries that are within the radius or, while that is unknown, the nearest few. */
INLINE void fetch_ahead(kernel_shape shape, const dfs_params *params, const dfs_state *state, dfs_frame *open) {
    uint32_t wanted = entries_within(&open->entries, state->block_radius) & ~open->fetched;
    if (state->kth[0] == NO_RADIUS) {
        entry_keys rest = open->entries;
        uint32_t nearest = 0;
        keep_entries(&rest, wanted);
        for (int i = 0; i < (open->node->lane == 1 ? 4 : 1); i++) nearest |= 1U << take_nearest(&rest);
        wanted &= nearest;
    }
    prefetch_children(shape, params, open->node, wanted);
    open->fetched |= wanted;
}

static bool is_ordinary_throughout(const block *root, int dims) {
    return key_is_ordinary(2 * dims, block_low(root, dims));
}

/* The runner-up is needed so often that scanning it unasked costs less than guessing wrong. */
INLINE void choose_leaves(kernel_shape shape, const nearest_job *job, const dfs_params *params, const block *node,
                          entry_keys *entries, int nearest, dfs_query *query) {
    block *const *children = links_of(node, shape.dims)->child;
    query->first = children[nearest];
    if (params->large) prefetch_bytes(query->first, params->leaf_bytes);
    if (node->leaves == low_bits(node->count) && node->count > 1 && query->filter == NULL) {
        query->second = children[take_nearest(entries)];
        if (params->large) prefetch_leaf(shape, query->second);
    }
    if (params->large && job->count == 1 && shape.dims <= 3) { /* With no query to wait behind, the rows come too. */
        prefetch_rows(shape, query->first);
    }
}

/* The most promising entry, or -1 if none is within the cap. One that holds the key is known long before the nearest.
 */
INLINE int take_first(const dfs_params *params, const block *node, uint32_t holding, entry_keys *entries) {
    if (node->lane > 1 && holding != 0) {
        mark_done(entries, __builtin_ctz(holding));
        return __builtin_ctz(holding);
    }
    floats cap = (floats)((ints)floats_all(params->cap) | (NODE_SIZE - 1));
    return params->plain || entries_within(entries, cap) != 0 ? take_nearest(entries) : -1;
}

/* Follows the nearest entries down to a leaf, and starts fetching it and its likeliest neighbours. A query that can
 * pause stops where the cache does. */
INLINE void descend(kernel_shape shape, int vectors, const nearest_job *job, const dfs_params *params,
                    dfs_query *query) {
    const double *key = query->from.key;
    query->count = -1;
    query->first = query->second = NULL;
    if (UNLIKELY(!key_is_ordinary(shape.dims, key))) return;
    const block *node = job->root;
    for (int depth = 0; node->ordinary; depth++) {
        uint32_t holding;
        entry_keys entries = measure_entries(shape, NULL, node, key, &holding);
        int entry = params->pauses && node->lane <= CACHED_LANE ? -1 : take_first(params, node, holding, &entries);
        bool ends = entry < 0 || (node->leaves >> entry & 1);
        if (ends && entry >= 0) choose_leaves(shape, job, params, node, &entries, entry, query);
        query->stack[depth] = (dfs_frame){entries, node, fetched_at_first(params, node)};
        if (ends) {
            query->count = 0;
            query->depth = depth;
            if (params->large && query->second != NULL)
                for (int i = 0; i < (vectors == 0 ? 1 : 3) && i + 2 < node->count; i++)
                    prefetch_leaf(shape, links_of(node, shape.dims)->child[take_nearest(&entries)]);
            return;
        }
        node = links_of(node, shape.dims)->child[entry];
    }
}

/* Scans the leaves that descend() chose. */
INLINE void begin_backtrack(kernel_shape shape, int vectors, const nearest_job *job, const dfs_params *params,
                            dfs_query *query, dfs_state *state) {
    state->count = state->leaf_count = state->fruitless_leaves = 0;
    state->blocks = query->depth + 1;
    state->points = 0;
    for (int v = 0; v < vectors; v++)
        state->top_bounds[v] =
            (floats)((ints)floats_all(NO_RADIUS) & (ints_iota() + v * FLOATS >= vectors * FLOATS - job->k));
    set_radius(state, params, floats_all(NO_RADIUS));
    if (query->first != NULL) scan_leaf(shape, vectors, job->k, params, query->first, state, query);
    if (query->second != NULL) {
        ASSUME(query->filter == NULL); /* See choose_leaves(). This copy of the scan then has no code for filters. */
        scan_leaf(shape, vectors, job->k, params, query->second, state, query);
    }
    if (!params->large || params->pauses) return;
    prefetch_candidates(shape, query_candidates(query, state->count),
                        0); /* A lone query cannot wait to see which it needs. */
    for (int at = query->depth; state->kth[0] < NO_RADIUS && at >= MAX(query->depth - 1, 0); at--)
        prefetch_children(shape, params, query->stack[at].node,
                          entries_within(&query->stack[at].entries, state->block_radius));
}

/* Summaries take more memory than the few leaves that most filters need, so they wait until a search drags on. */
INLINE bool should_prune(const dfs_query *query, const dfs_state *state) {
    enum { FRUITLESS_LEAVES = 2, MANY_BLOCKS = 40 };

    return query->pruning != query->filter &&
           (state->fruitless_leaves >= FRUITLESS_LEAVES || state->blocks >= MANY_BLOCKS);
}

static void start_pruning(int dims, dfs_query *query, int depth) {
    query->pruning = query->filter;
    for (dfs_frame *open = query->stack; open <= query->stack + depth; open++)
        keep_entries(&open->entries, node_verdict(query->filter, open->node, dims).some);
}

INLINE void end_backtrack(kernel_shape shape, const nearest_job *job, const dfs_params *params, dfs_query *query,
                          const dfs_state *state) {
    job->search->blocks_examined += state->blocks;
    job->search->points_examined += state->points;
    if (UNLIKELY(state->search_radius[0] >= NO_RADIUS / 2) && !is_ordinary_throughout(job->root, shape.dims)) return;
    query->count = trim(query, state->count, state->search_radius);
    if (!params->pauses) return;
    prefetch_candidates(shape, query_candidates(query, query->count), 0);
    if (job->columns->refs != NULL) prefetch_page_headers(query_candidates(query, query->count));
}

/* Carries on until no block is within the radius, and fills the candidate list, or until a pause. Returns false when
 * stopped. */
INLINE bool backtrack(kernel_shape shape, int vectors, const nearest_job *job, const dfs_params *params,
                      dfs_query *query) {
    dfs_state state;
    if (query->stage == STAGE_PAUSED)
        state = query->paused;
    else
        begin_backtrack(shape, vectors, job, params, query, &state);
    query->count = -1;
    query->stage = STAGE_SEARCHED;
    dfs_frame *open = query->stack + query->depth;
    entry_keys entries = open->entries;
    for (;;) {
        if (entries_within(&entries, state.block_radius) == 0) {
            if (open == query->stack) break;
            entries = (--open)->entries;
            continue;
        }
        open->entries = entries;
        if (UNLIKELY(should_prune(query, &state))) {
            start_pruning(shape.dims, query, (int)(open - query->stack));
            entries = open->entries;
            continue;
        }
        int entry = take_nearest(&entries);
        if (!(open->fetched >> entry & 1)) {
            fetch_ahead(shape, params, &state, open);
            if (open != query->stack && state.kth[0] < NO_RADIUS) fetch_ahead(shape, params, &state, open - 1);
            query->paused = state;
            query->depth = (int)(open - query->stack);
            query->stage = STAGE_PAUSED;
            return true;
        }
        const block *child = links_of(open->node, shape.dims)->child[entry];
        if (open->node->leaves >> entry & 1) {
            int before = state.count;
            if (UNLIKELY(!scan_leaf(shape, vectors, job->k, params, child, &state, query))) return true;
            if (params->large && !params->pauses)
                prefetch_candidates(shape, query_candidates(query, state.count), before);
            continue;
        }
        if (UNLIKELY(!child->ordinary)) return true;
        if (UNLIKELY(++state.blocks > 256) && search_should_stop(job->search, NODE_SIZE)) return false;
        uint32_t holding;
        open++->entries = entries;
        open->node = child;
        open->fetched = fetched_at_first(params, child);
        entries = measure_entries(shape, query->pruning, child, query->from.key, &holding);
        if (params->large && !params->pauses && vectors > 0)
            prefetch_children(shape, params, child, entries_within(&entries, state.block_radius) & child->leaves);
    }
    end_backtrack(shape, job, params, query, &state);
    return !search_should_stop(job->search, state.blocks);
}

/* The front of a leaf and, judging by the first leaf, as far as the last column that the filter tests. */
static size_t likely_leaf_bytes(kernel_shape shape, const block *root, const filter *filter) {
    enum { USUAL_ROOM = LEAF_SIZE * 3 / 4, MOST_BYTES = 12 * CACHE_LINE };

    if (filter == NULL) return leaf_front_bytes(shape);
    const block *leaf = root;
    while (leaf->lane > 0) leaf = links_of(leaf, shape.dims)->child[0];
    column_table columns = leaf_columns(leaf, shape.dims);
    size_t list_bytes = columns.count * sizeof(column), cells = 0;
    for (int i = 0; i < filter->count && !leaf->columns_apart; i++) {
        const term *test = filter_terms(filter) + i;
        const column *found = !term_is_join(test) ? column_find(columns, test->column) : NULL;
        if (found != NULL) cells = MAX(cells, found->offset - list_bytes + ((size_t)columns.room << found->size_log));
    }
    size_t bytes = leaf_columns_offset(shape.dims, USUAL_ROOM) + list_bytes + cells * USUAL_ROOM / columns.room;
    return MAX(leaf_front_bytes(shape), MIN(bytes + CACHE_LINE / 2, MOST_BYTES));
}

INLINE const filter *filter_of(const nearest_job *job, size_t query) {
    if (job->search->filters != NULL) return &job->search->filters[query];
    return !filter_is_empty(&job->search->filter) ? &job->search->filter : NULL;
}

INLINE dfs_params make_params(kernel_shape shape, const nearest_job *job) {
    const space *space = job->format->space;
    dfs_params params = {
        .cap = cap_of(shape.norm, space, job->limits->within),
        .eps_below = NO_RADIUS,
        .widen = space->metric == ZNEAR_MINKOWSKI ? as_bound(shape.norm, space->above / space->below * 1.0001) : 1,
    };
    params.widen_blocks = params.widen;
    if (job->limits->eps > 0) params.widen_blocks /= as_bound(shape.norm, space_gap_tolerance(space, job->limits->eps));
    if (job->limits->within < INFINITY)
        params.eps_below = as_bound(shape.norm, fmax(space_inner_gap(space, job->limits->within), 0));
    params.plain = params.cap == NO_RADIUS && params.widen == 1 && params.widen_blocks == 1;
    params.large = job->root->lane > CACHED_LANE;
    params.pauses = params.large && job->count > 1;
    params.leaf_bytes = params.large ? likely_leaf_bytes(shape, job->root, filter_of(job, 0)) : 0;
    return params;
}

INLINE void end_query(reranker *rerank_shaped, const nearest_job *job, const dfs_query *query, size_t *unanswered) {
    if (query->count < 0) {
        job->counts[query->number] = UNANSWERED;
        ++*unanswered;
        return;
    }
    candidates all = query_candidates(query, query->count);
    knn_single asked = single_of(job, job->format->space->width, query->number);
    job->counts[query->number] = rerank_shaped(job->format, &asked, &query->from, &all);
    if (has_details_to_prefetch(job)) prefetch_details(job, query->number);
}

INLINE void begin_query(kernel_shape shape, int vectors, const nearest_job *job, const dfs_params *params, size_t turn,
                        dfs_query *query) {
    query->number = next_query(shape, job, turn, &query->from);
    query->filter = filter_of(job, query->number);
    query->pruning = NULL;
    query->only_intervals = query->filter != NULL && filter_is_intervals(query->filter);
    descend(shape, vectors, job, params, query);
    query->stage = query->count >= 0 ? STAGE_DESCENDED : STAGE_SEARCHED;
}

INLINE znear_status answer_all(kernel_shape shape, reranker *rerank_shaped, int vectors, const nearest_job *job,
                               size_t *unanswered) {
    enum { IN_FLIGHT = 6 };

    dfs_params params = make_params(shape, job);
    dfs_query queries[IN_FLIGHT], *end = queries + (params.pauses ? MIN(job->count, IN_FLIGHT) : 1);
    for (dfs_query *query = queries; query != end; query++) query->stage = STAGE_IDLE;
    size_t begun = 0, ended = 0;
    for (dfs_query *query = queries; ended < job->count; query = query + 1 != end ? query + 1 : queries) {
        if (query->stage == STAGE_SEARCHED) {
            end_query(rerank_shaped, job, query, unanswered);
            query->stage = STAGE_IDLE;
            ended++;
        }
        if (query->stage == STAGE_IDLE && begun < job->count) begin_query(shape, vectors, job, &params, begun++, query);
        bool searching = query->stage == STAGE_DESCENDED || query->stage == STAGE_PAUSED;
        if (searching && !backtrack(shape, vectors, job, &params, query)) return FAIL_STOPPED();
    }
    return ZNEAR_OK;
}

/* Makes a function for each size of k, so that each gets the registers to itself. */
#define DEFINE_DFS_CASE(shape, size, vectors)                                                                          \
    __attribute__((noinline)) static znear_status knn_dfs_##shape##_##size(const nearest_job *job,                     \
                                                                           size_t *unanswered) {                       \
        return answer_all(SHAPE_##shape(job->format->space), rerank_##shape, vectors, job, unanswered);                \
    }

#define DEFINE_DFS(shape)                                                                                              \
    DEFINE_DFS_CASE(shape, one, 0)                                                                                     \
    DEFINE_DFS_CASE(shape, few, REGISTER_K / FLOATS)                                                                   \
    DEFINE_DFS_CASE(shape, more, SHORT_K / FLOATS)                                                                     \
    static znear_status knn_dfs_##shape(const nearest_job *job, size_t *unanswered) {                                  \
        if (job->k == 1) return knn_dfs_##shape##_one(job, unanswered);                                                \
        return (job->k <= REGISTER_K ? knn_dfs_##shape##_few : knn_dfs_##shape##_more)(job, unanswered);               \
    }

DEFINE_DFS(geo)
DEFINE_DFS(plane)
DEFINE_DFS(solid)
DEFINE_DFS(euclidean)
DEFINE_DFS(any)
