/* The k nearest for small k, in three steps.
 *
 * dive() goes straight down to the most promising leaf. gather() walks on from there, depth first and nearest box
 * first. Both read floats and 16-bit codes alone. Each point gets a lower and an upper bound. The k least upper bounds,
 * kept in a register, say how far the answer can reach, and every point whose lower bound is within that reach goes on
 * a shortlist. Usually that is exactly k points.
 *
 * settle() then reads just those rows, measures them exactly and sorts them. So precision is never traded for speed,
 * and the bulk of the data stays out of the cache. A query with extreme magnitudes, or with more near ties than the
 * shortlist holds, is left UNANSWERED for the enumerator.
 *
 * Bounds are gaps, squared under NORM_L2. Only kernels.c includes this file. */
#pragma once

#include "kernels/measure.h"
#include "kinds/morton/kernels.h"

enum {
    NODE_VECTORS = NODE_SIZE / FLOATS,
    LEAF_VECTORS = LEAF_SIZE / FLOATS,
    REGISTER_K = 16,
    SHORTLIST_SIZE = 3 * SHORT_K,
    SHORTLIST_ROOM = SHORTLIST_SIZE + LEAF_SIZE + FLOATS,
    SHORTLIST_LEAVES = 256,
};

/* Covers float rounding, and the cross term when an error is added to a gap before squaring. */
static const float BOUND_SLACK = 0x1p-12F;

/* Beyond any gap between ordinary keys, and below the bound of a point whose leaf has no codes. */
static const float NO_REACH = 0x1p108F;

/* An entry's key is the bits of its box's bound, with its number in the lowest four. The least key thus names the
 * nearest entry. Entries that are done with have the greatest key, which as a float is within no reach. */

typedef struct entry_keys {
    ints keys[NODE_VECTORS];
} entry_keys;

typedef struct visit {
    entry_keys entries;
    const block *node;
} ALIGNED visit;

/* One query on its way through the three steps. */
typedef struct shortlist {
    probe from;
    size_t query;
    int count;                   /* negative: unanswered */
    int depth;                   /* of the visits that dive() left open */
    const block *first, *second; /* the nearest leaves there, or NULL */
    visit visits[MAX_LANES];
    float lower[SHORTLIST_ROOM];
    int32_t place[SHORTLIST_ROOM]; /* LEAF_SIZE * an index into `pages`, plus the slot */
    const page *pages[SHORTLIST_LEAVES];
} shortlist;

/* What holds for every query of a job. */
typedef struct plan {
    const filter *filter; /* NULL for none */
    float cap;            /* as a bound */
    float widen;          /* from the k-th upper bound to the reach: above 1 for Minkowski metrics */
    float widen_blocks;   /* the same less eps, for deciding which blocks to open */
    float secure;         /* below this a k-th bound proves k answers, cap and all, so that eps may apply */
    float error_scale;    /* from a leaf's error on one axis to what its bounds must allow */
    bool plain;           /* no cap, no eps and no widening */
    bool large;           /* too large for the nearer caches, and so worth prefetching */
} plan;

/* The state of one gather(). */
typedef struct hunt {
    floats best[SHORT_K / FLOATS];  /* the k least upper bounds so far, in order, at the end of the vectors in use */
    floats kth, reach, block_reach; /* each the same in every lane; the last is an entry key */
    int count, page_count;
    uint32_t blocks, points; /* examined */
} hunt;

INLINE float as_bound(norm norm, double gap) {
    return (float)MIN(norm == NORM_L2 ? gap * gap : gap, NO_REACH);
}

INLINE floats add_side(norm norm, floats sum, floats side) {
    if (norm == NORM_L2) return floats_muladd(side, side, sum);
    if (norm == NORM_L1) return sum + floats_abs(side);
    return floats_max(sum, floats_abs(side));
}

INLINE void set_reach(hunt *hunt, const plan *plan, floats kth) {
    hunt->kth = hunt->reach = hunt->block_reach = kth;
    if (UNLIKELY(!plan->plain)) {
        floats cap = floats_all(plan->cap);
        hunt->reach = floats_min(kth * plan->widen, cap);
        hunt->block_reach = kth[0] < plan->secure ? floats_min(kth * plan->widen_blocks, cap) : hunt->reach;
    }
    hunt->block_reach = (floats)((ints)hunt->block_reach | (NODE_SIZE - 1));
}

/* ---- Nodes ---- */

/* Also sets *holding to the entries whose boxes hold the key. */
INLINE entry_keys measure_from(shape shape, bool from_zero, const plan *plan, const block *node, const double *key,
                               uint32_t *holding) {
    int dims = shape.dims;
    prefetch_bytes(links_of(node, dims), sizeof links_of(node, dims)->child);
    uint32_t wanted = low_bits(node->count), inside = 0;
    if (plan->filter != NULL)
        wanted &= filter_groups(plan->filter, node_summaries(node, dims), links_of(node, dims)->size).some;
    floats sums[NODE_VECTORS] = {0}, outside[NODE_VECTORS] = {0};
    for (int axis = 0; axis < dims; axis++) {
        floats x = floats_all((float)(from_zero ? key[axis] : key[axis] - block_origin(node)[axis]));
        const floats *lows = (const floats *)node_lows(node, dims, axis);
        const floats *highs = (const floats *)node_highs(node, dims, axis);
        for (int v = 0; v < NODE_VECTORS; v++) {
            floats side = floats_max(lows[v] - x, x - highs[v]);
            side = floats_max(side, floats_all(0));
            outside[v] = axis == 0 ? side : (floats)((ints)outside[v] | (ints)side);
            sums[v] = add_side(shape.norm, sums[v], side);
        }
    }
    for (int v = 0; v < NODE_VECTORS; v++) inside |= floats_at_most(outside[v], floats_all(0)) << v * FLOATS;
    *holding = inside & wanted;
    entry_keys entries;
    for (int v = 0; v < NODE_VECTORS; v++) {
        ints keys = ((ints)sums[v] & -NODE_SIZE) | (ints_iota() + v * FLOATS);
        entries.keys[v] = (ints)floats_keep((floats)keys, wanted >> v * FLOATS, (floats)(INT32_MAX - (ints){0}));
    }
    return entries;
}

/* With the origin known to be zero, the query's side of the sums need not wait for the node. */
INLINE entry_keys measure_entries(shape shape, const plan *plan, const block *node, const double *key,
                                  uint32_t *holding) {
    if (shape.dims <= 3 && node->from_zero) return measure_from(shape, true, plan, node, key, holding);
    return measure_from(shape, false, plan, node, key, holding);
}

INLINE uint32_t entries_within(const entry_keys *entries, floats reach) {
    uint32_t within = 0;
    for (int v = 0; v < NODE_VECTORS; v++) within |= floats_at_most((floats)entries->keys[v], reach) << v * FLOATS;
    return within;
}

INLINE void mark_done(entry_keys *entries, int entry) {
    for (int v = 0; v < NODE_VECTORS; v++) entries->keys[v] |= (ints_iota() + v * FLOATS == entry) & INT32_MAX;
}

/* Returns the nearest entry, and marks it done. */
INLINE int take_nearest(entry_keys *entries) {
    ints least = entries->keys[0];
    for (int v = 1; v < NODE_VECTORS; v++) least = ints_min(least, entries->keys[v]);
    least = ints_least(least);
    for (int v = 0; v < NODE_VECTORS; v++) entries->keys[v] |= (entries->keys[v] == least) & INT32_MAX;
    return least[0] & (NODE_SIZE - 1);
}

/* ---- Leaves ---- */

/* Each lane takes the new bound, its neighbour's or its own, whichever keeps the order. */
INLINE void insert_best(hunt *hunt, int vectors, float bound) {
    for (int v = vectors - 1; v >= 0; v--) {
        floats shifted = floats_shift_in(v > 0 ? hunt->best[v - 1] : floats_all(0), hunt->best[v]);
        hunt->best[v] = floats_min(hunt->best[v], floats_max(shifted, floats_all(bound)));
    }
}

/* `vectors` is 0 when k is 1. `upper` has one more, infinite, lane after the leaf's. Returns the k-th bound. */
INLINE floats improve_best(hunt *hunt, int vectors, int k, const floats *upper) {
    if (vectors == 0) {
        floats least = hunt->kth;
        for (int v = 0; v < LEAF_VECTORS; v++) least = floats_min(least, upper[v]);
        return (floats)ints_least((ints)least);
    }
    if (vectors == 1 && hunt->page_count == 0) {
        /* The first leaf fills the list, and a network does that faster than 32 insertions. */
        ints places = ints_iota() - (REGISTER_K - k);
        floats least = floats_min(floats_least_sorted(upper[0], upper[1]), floats_all(NO_REACH));
        hunt->best[0] = (floats)((ints)floats_permute(least, places) & (places >= 0));
    } else {
        uint64_t better = 0;
        for (int v = 0; v < LEAF_VECTORS; v++) better |= (uint64_t)floats_at_most(upper[v], hunt->kth) << v * FLOATS;
        do { /* In fours, since a few idle insertions cost less than a mispredicted end. */
            for (int turn = 0; turn < 4; turn++, better &= better - 1)
                insert_best(hunt, vectors, ((const float *)upper)[__builtin_ctzll(better | UINT64_C(1) << LEAF_SIZE)]);
        } while (better != 0);
    }
    return floats_all(hunt->best[vectors - 1][FLOATS - 1]);
}

/* Appends the lanes that are within reach. */
INLINE int keep_within(shortlist *list, int count, floats lower, ints places, uint32_t lanes, floats reach) {
    lanes &= floats_at_most(lower, reach);
    ints_compress(list->lower + count, (ints)lower, lanes);
    ints_compress(list->place + count, places, lanes);
    return count + __builtin_popcount(lanes);
}

/* Drops what the reach has since ruled out. */
INLINE int trim(shortlist *list, int count, floats reach) {
    int kept = 0;
    for (int at = 0; at < count; at += FLOATS)
        kept = keep_within(list, kept, *(const floats *)(list->lower + at), *(const ints *)(list->place + at),
                           low_bits(MIN(count - at, FLOATS)), reach);
    return kept;
}

/* Returns false when the shortlist is full. */
INLINE bool scan_leaf(shape shape, int vectors, int k, const plan *plan, const block *leaf, hunt *hunt,
                      shortlist *list) {
    hunt->blocks++, hunt->points += leaf->count;
    floats sums[LEAF_VECTORS] = {0}, step = floats_all(leaf->step);
    for (int axis = 0; axis < shape.dims; axis++) {
        floats offset = floats_all((float)(block_origin(leaf)[axis] - list->from.key[axis]));
        const int16_t *codes = leaf_codes(leaf, shape.dims, axis);
        for (ptrdiff_t v = 0; v < LEAF_VECTORS; v++)
            sums[v] = add_side(shape.norm, sums[v], floats_muladd(floats_of_codes(codes + v * FLOATS), step, offset));
    }
    float error = (shape.norm == NORM_L2 ? leaf->error * leaf->error : leaf->error) * plan->error_scale;
    error = MIN(error, 0x1p120F);
    floats lower[LEAF_VECTORS], upper[LEAF_VECTORS + 1];
    slot_set slots = low_bits(leaf->count), near = 0;
    for (int v = 0; v < LEAF_VECTORS; v++) {
        lower[v] = floats_muladd(sums[v], floats_all(1 - BOUND_SLACK), floats_all(-error));
        near |= floats_at_most(lower[v], hunt->reach) << v * FLOATS;
    }
    if (plan->filter != NULL || shape.dims > 3) { /* In few dimensions this test is too hard to predict. */
        slots &= near;
        if (plan->filter != NULL && slots != 0) slots = filter_slots(plan->filter, leaf_page(leaf, shape.dims), slots);
        if (slots == 0) return true;
    }

    for (int v = 0; v < LEAF_VECTORS; v++)
        upper[v] = floats_keep(floats_muladd(sums[v], floats_all(1 + BOUND_SLACK), floats_all(error)),
                               slots >> v * FLOATS, floats_all(INFINITY));
    ((float *)upper)[LEAF_SIZE] = INFINITY;
    set_reach(hunt, plan, improve_best(hunt, vectors, k, upper));

    for (int v = 0; v < LEAF_VECTORS; v++)
        hunt->count =
            keep_within(list, hunt->count, lower[v], ints_iota() + (hunt->page_count * LEAF_SIZE + v * FLOATS),
                        slots >> v * FLOATS, hunt->reach);
    list->pages[hunt->page_count++] = leaf_page(leaf, shape.dims);
    if (UNLIKELY(hunt->count > SHORTLIST_SIZE)) hunt->count = trim(list, hunt->count, hunt->reach);
    return hunt->count <= SHORTLIST_SIZE && hunt->page_count < SHORTLIST_LEAVES;
}

/* ---- The three steps ---- */

INLINE point_ref shortlisted(const shortlist *list, int i) {
    return ref_of(list->pages[(uint32_t)list->place[i] / LEAF_SIZE], (int)((uint32_t)list->place[i] % LEAF_SIZE));
}

INLINE void prefetch_rows(shape shape, const shortlist *list, int first, int end) {
    for (int i = first; i < end; i++) __builtin_prefetch(ref_id(shortlisted(list, i), shape.width));
}

/* What a search reads of a block of either sort. */
INLINE void prefetch_block(shape shape, const block *wanted) {
    __builtin_prefetch(wanted);
    prefetch_bytes(leaf_codes(wanted, shape.dims, 0), sizeof(int16_t) * LEAF_SIZE * shape.dims);
}

INLINE void prefetch_children(shape shape, const block *node, uint32_t entries) {
    block *const *children = links_of(node, shape.dims)->child;
    for (uint32_t leaves = entries & node->leaves; leaves != 0;) prefetch_block(shape, children[pop_bit(&leaves)]);
    for (uint32_t nodes = entries & ~node->leaves; nodes != 0;) {
        const block *child = children[pop_bit(&nodes)];
        __builtin_prefetch(child);
        prefetch_bytes(node_lows(child, shape.dims, 0),
                       sizeof(float) * 2 * NODE_SIZE * shape.dims + sizeof(block *) * NODE_SIZE);
    }
}

static bool is_ordinary_throughout(const block *root, int dims) {
    bool ordinary = true;
    for (int i = 0; i < 2 * dims; i++) ordinary &= fabs(block_low(root, dims)[i]) <= ORDINARY_LIMIT;
    return ordinary;
}

/* The runner-up is needed so often that scanning it unasked costs less than guessing wrong. */
INLINE void choose_leaves(shape shape, const nearest_job *job, const plan *plan, const block *node, entry_keys *entries,
                          int nearest, shortlist *list) {
    block *const *children = links_of(node, shape.dims)->child;
    list->first = children[nearest];
    if (plan->large) prefetch_block(shape, list->first);
    if (node->leaves == low_bits(node->count) && node->count > 1 && plan->filter == NULL) {
        list->second = children[take_nearest(entries)];
        if (plan->large) prefetch_block(shape, list->second);
    }
    if (plan->large && job->count == 1 && shape.dims <= 3) { /* With no query to wait behind, the rows come too. */
        prefetch_bytes(leaf_page(list->first, shape.dims), page_rows_bytes(shape.width) * 3 / 4);
    }
}

/* Follows the nearest entries down to a leaf, and starts fetching it and its likeliest neighbours. */
INLINE void dive(shape shape, int vectors, const nearest_job *job, const plan *plan, shortlist *list) {
    const double *key = list->from.key;
    list->count = -1;
    list->first = list->second = NULL;
    for (int axis = 0; axis < shape.dims; axis++)
        if (UNLIKELY(fabs(key[axis]) > ORDINARY_LIMIT)) return;
    const block *node = job->root;
    for (int depth = 0; node->ordinary; depth++) {
        uint32_t holding;
        entry_keys entries = measure_entries(shape, plan, node, key, &holding);
        int entry = -1;
        if (node->lane > 1 && holding != 0) /* Known long before the least key is. */
            mark_done(&entries, entry = __builtin_ctz(holding));
        else if ((plan->plain && plan->filter == NULL) ||
                 entries_within(&entries, (floats)((ints)floats_all(plan->cap) | (NODE_SIZE - 1))) != 0)
            entry = take_nearest(&entries);
        bool ends = entry < 0 || (node->leaves >> entry & 1);
        if (ends && entry >= 0) choose_leaves(shape, job, plan, node, &entries, entry, list);
        list->visits[depth].entries = entries, list->visits[depth].node = node;
        if (ends) {
            list->count = 0, list->depth = depth;
            if (plan->large && list->second != NULL)
                for (int i = 0; i < (vectors == 0 ? 1 : 3) && i + 2 < node->count; i++)
                    prefetch_block(shape, links_of(node, shape.dims)->child[take_nearest(&entries)]);
            return;
        }
        node = links_of(node, shape.dims)->child[entry];
    }
}

/* Carries on from dive() until no block is within reach, and fills the shortlist. Returns false when stopped. */
INLINE bool gather(shape shape, int vectors, const nearest_job *job, const plan *plan, shortlist *list) {
    if (UNLIKELY(list->count < 0)) return true;
    list->count = -1;
    hunt hunt;
    hunt.count = hunt.page_count = 0;
    for (int v = 0; v < vectors; v++)
        hunt.best[v] = (floats)((ints)floats_all(NO_REACH) & (ints_iota() + v * FLOATS >= vectors * FLOATS - job->k));
    set_reach(&hunt, plan, floats_all(NO_REACH));

    int depth = list->depth;
    uint32_t holding;
    hunt.blocks = depth + 1, hunt.points = 0;
    if (list->first != NULL) scan_leaf(shape, vectors, job->k, plan, list->first, &hunt, list);
    if (list->second != NULL) scan_leaf(shape, vectors, job->k, plan, list->second, &hunt, list);
    bool hurries = plan->large && job->count == 1; /* A lone query cannot wait to see which rows it needs. */
    if (hurries) prefetch_rows(shape, list, 0, hunt.count);
    if (plan->large && hunt.kth[0] < NO_REACH)
        for (int at = depth; at >= MAX(depth - 1, 0); at--)
            prefetch_children(shape, list->visits[at].node,
                              entries_within(&list->visits[at].entries, hunt.block_reach));

    const block *node = list->visits[depth].node;
    entry_keys entries = list->visits[depth].entries;
    for (;;) {
        if (entries_within(&entries, hunt.block_reach) == 0) {
            if (depth-- == 0) break;
            node = list->visits[depth].node, entries = list->visits[depth].entries;
            continue;
        }
        int entry = take_nearest(&entries);
        const block *child = links_of(node, shape.dims)->child[entry];
        if (node->leaves >> entry & 1) {
            int before = hunt.count;
            if (UNLIKELY(!scan_leaf(shape, vectors, job->k, plan, child, &hunt, list))) return true;
            if (hurries) prefetch_rows(shape, list, before, hunt.count);
        } else {
            if (UNLIKELY(!child->ordinary)) return true;
            if (UNLIKELY(++hunt.blocks > 256) && search_should_stop(job->search, NODE_SIZE)) return false;
            list->visits[depth].node = node, list->visits[depth++].entries = entries;
            node = child;
            entries = measure_entries(shape, plan, node, list->from.key, &holding);
            if (plan->large && vectors > 0)
                prefetch_children(shape, node, entries_within(&entries, hunt.block_reach) & node->leaves);
        }
    }
    job->search->blocks_examined += hunt.blocks;
    job->search->points_examined += hunt.points;
    if (UNLIKELY(hunt.reach[0] >= NO_REACH / 2) && !is_ordinary_throughout(job->root, shape.dims)) return true;

    list->count = trim(list, hunt.count, hunt.reach);
    if (plan->large && !hurries) prefetch_rows(shape, list, 0, list->count);
    return !search_should_stop(job->search, hunt.blocks);
}

/* Sorts by counting, for each distance, those below it. Returns false if two are equal, or there are too many. */
INLINE bool sort_distinct(const shortlist *list, const double *distances, hit *sorted) {
    if (list->count > REGISTER_K) return false;
    uint32_t places = 0, lanes = low_bits(list->count);
    for (int i = 0; i < list->count; i++) {
        uint32_t nearer = 0;
        for (int at = 0; at < REGISTER_K; at += DOUBLES)
            nearer |= doubles_below(*(const doubles *)(distances + at), doubles_all(distances[i])) << at;
        int place = __builtin_popcount(nearer & lanes);
        places |= 1U << place;
        sorted[place] = (hit){distances[i], shortlisted(list, i)};
    }
    return places == lanes;
}

INLINE void settle(shape shape, const nearest_job *job, const shortlist *list, int count) {
    const double *points[SHORTLIST_SIZE];
    double distances[SHORTLIST_SIZE];
    hit sorted[SHORTLIST_SIZE];
    for (int i = 0; i < count; i++) points[i] = ref_point(shortlisted(list, i), shape.width);
    measure(shape.metric, shape.width, job->format->space->p, &list->from, points, count, distances);
    if (count == 1) {
        sorted[0] = (hit){distances[0], shortlisted(list, 0)};
    } else if (!sort_distinct(list, distances, sorted)) {
        hit unsorted[SHORTLIST_SIZE];
        uint32_t tallies[SHORTLIST_SIZE + 1];
        for (int i = 0; i < count; i++) unsorted[i] = (hit){distances[i], shortlisted(list, i)};
        hits_sort_into(job->format->schema, unsorted, count, sorted, tallies);
    }
    count = MIN(count, job->k);
    while (count > 0 && sorted[count - 1].distance > job->reach->within) count--;
    hit_columns columns = *job->columns;
    for (int i = 0; i < count; i++) hit_store(&columns, list->query * job->k + i, sorted[i], shape.width);
    job->counts[list->query] = count;
}

INLINE plan make_plan(shape shape, const nearest_job *job) {
    const space *space = job->format->space;
    plan plan = {
        .filter = !filter_is_empty(&job->search->filter) ? &job->search->filter : NULL,
        .cap = NO_REACH,
        .secure = NO_REACH,
        .widen = space->metric == ZNEAR_MINKOWSKI ? as_bound(shape.norm, space->above / space->below * 1.0001) : 1,
        .error_scale = shape.norm == NORM_LINF ? 1.0F : (float)shape.dims,
    };
    plan.widen_blocks = plan.widen;
    if (job->reach->eps > 0) plan.widen_blocks /= as_bound(shape.norm, space_gap_tolerance(space, job->reach->eps));
    if (shape.norm == NORM_L2) plan.error_scale *= 1.1F / BOUND_SLACK;
    if (job->reach->within < INFINITY) {
        plan.cap = as_bound(shape.norm, space_outer_gap(space, job->reach->within) * 1.0001 + 0x1p-60);
        plan.secure = as_bound(shape.norm, fmax(space_inner_gap(space, job->reach->within), 0));
    }
    plan.plain = plan.cap == NO_REACH && plan.widen == 1 && plan.widen_blocks == 1;
    plan.large = job->root->lane > 3;
    return plan;
}

INLINE void begin_query(shape shape, int vectors, const nearest_job *job, const plan *plan, size_t turn,
                        shortlist *list) {
    enum { LOOKAHEAD = 8 };

    size_t query = list->query = job->order != NULL ? job->order[turn] : turn, k = job->k;
    if (job->order != NULL) {
        __builtin_prefetch(job->points + (size_t)job->order[MIN(turn + LOOKAHEAD, job->count - 1)] * shape.width);
        __builtin_prefetch(job->counts + query);
        prefetch_bytes(job->columns->ids + query * k, (k - 1) * sizeof(cell) + CACHE_LINE);
        prefetch_bytes(job->columns->distances + query * k, (k - 1) * sizeof(double) + CACHE_LINE);
    }
    probe_at(shape.metric, shape.width, shape.dims, job->points + query * shape.width, &list->from);
    dive(shape, vectors, job, plan, list);
}

INLINE void end_query(shape shape, int vectors, const nearest_job *job, const shortlist *list, size_t *unanswered) {
    if (vectors == 0 && list->count == 1) {
        settle(shape, job, list, 1);
    } else if (list->count >= 0) {
        settle(shape, job, list, list->count);
    } else {
        job->counts[list->query] = UNANSWERED;
        ++*unanswered;
    }
}

/* Queries go through the steps staggered, so each step finds the memory that the one before asked for. A lone query
 * gets code of its own wherever its state fits in registers. */
INLINE znear_status answer_all(shape shape, int vectors, const nearest_job *job, size_t *unanswered) {
    enum { IN_FLIGHT = 4 };

    plan plan = make_plan(shape, job);
    shortlist lists[IN_FLIGHT];
    size_t count = job->count;
    bool fits = FLOATS >= 8 && vectors * FLOATS <= REGISTER_K && __builtin_constant_p(shape.dims);
    if (fits && count == 1) {
        shortlist list;
        begin_query(shape, vectors, job, &plan, 0, &list);
        if (!gather(shape, vectors, job, &plan, &list)) return FAIL_STOPPED();
        end_query(shape, vectors, job, &list, unanswered);
        return ZNEAR_OK;
    }
    for (size_t turn = 0; turn < count + 3; turn++) { /* Differences wrap past the count when negative. */
        if (turn < count) begin_query(shape, vectors, job, &plan, turn, &lists[turn % IN_FLIGHT]);
        if (turn - 2 < count && !gather(shape, vectors, job, &plan, &lists[(turn - 2) % IN_FLIGHT]))
            return FAIL_STOPPED();
        if (turn - 3 < count) end_query(shape, vectors, job, &lists[(turn - 3) % IN_FLIGHT], unanswered);
    }
    return ZNEAR_OK;
}

/* Makes a function for each size of k, so that each gets the registers to itself. */
#define DEFINE_NEAREST(name, shape_of_job)                                                                             \
    __attribute__((noinline)) static znear_status name##_one(const nearest_job *job, size_t *unanswered) {             \
        return answer_all(shape_of_job, 0, job, unanswered);                                                           \
    }                                                                                                                  \
    __attribute__((noinline)) static znear_status name##_few(const nearest_job *job, size_t *unanswered) {             \
        return answer_all(shape_of_job, REGISTER_K / FLOATS, job, unanswered);                                         \
    }                                                                                                                  \
    __attribute__((noinline)) static znear_status name##_more(const nearest_job *job, size_t *unanswered) {            \
        return answer_all(shape_of_job, SHORT_K / FLOATS, job, unanswered);                                            \
    }                                                                                                                  \
    static znear_status name(const nearest_job *job, size_t *unanswered) {                                             \
        return (job->k == 1 ? name##_one : job->k <= REGISTER_K ? name##_few : name##_more)(job, unanswered);          \
    }

DEFINE_NEAREST(nearest_geo, SHAPE_geo(job->format->space))
DEFINE_NEAREST(nearest_plane, SHAPE_plane(job->format->space))
DEFINE_NEAREST(nearest_solid, SHAPE_solid(job->format->space))
DEFINE_NEAREST(nearest_euclidean, SHAPE_euclidean(job->format->space))
DEFINE_NEAREST(nearest_any, SHAPE_any(job->format->space))
