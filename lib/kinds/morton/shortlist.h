/* The k nearest for k up to SHORT_K, under any metric, filter and eps.
 *
 * dive() goes straight down to the most promising leaf. gather() walks on from there, depth first and nearest box
 * first. The k least upper bounds, kept in registers, say how far the answer can reach, and every point whose lower
 * bound is within that reach goes on a shortlist. Usually that is exactly k points.
 *
 * The queries of a batch take turns. In a large index each pauses when it has asked for memory, so that their cache
 * misses overlap.
 *
 * A query with extreme magnitudes, or with more near ties than the shortlist holds, is left UNANSWERED for the
 * enumerator. */
#pragma once

#include "filter/intervals.h"
#include "kernels/between.h"
#include "kinds/morton/finalists.h"

enum {
    REGISTER_K = 16,
    SHORTLIST_SIZE = MOST_FINALISTS,
    SHORTLIST_ROOM = SHORTLIST_SIZE + LEAF_SIZE + FLOATS,
    SHORTLIST_LEAVES = 256,
    CACHED_LANE = 3, /* From here up, nodes are few enough to stay in the cache. */
};

typedef struct visit {
    entry_keys entries;
    const block *node;
    uint32_t fetched; /* the entries that can be opened without a pause */
} ALIGNED visit;

/* The state of one gather(). */
typedef struct hunt {
    floats best[SHORT_K / FLOATS];  /* the k least upper bounds so far, in order, at the end of the vectors in use */
    floats kth, reach, block_reach; /* each the same in every lane; the last is an entry key */
    int count, leaf_count;
    uint32_t blocks, points; /* examined */
    int barren;              /* leaves in which the filter passed nothing */
} hunt;

typedef enum stage { STAGE_IDLE, STAGE_DIVED, STAGE_PAUSED, STAGE_GATHERED } stage;

/* One query on its way through the three steps. */
typedef struct shortlist {
    probe from;
    size_t query;
    stage stage;
    const filter *filter;        /* NULL for none */
    const filter *pruning;       /* the same, once it has proved worth testing against summaries */
    bool only_intervals;         /* in the filter */
    int count;                   /* negative: unanswered */
    int depth;                   /* of the visits that are open */
    const block *first, *second; /* the nearest leaves there, or NULL */
    hunt paused;
    visit visits[MAX_LANES];
    float lower[SHORTLIST_ROOM];
    int32_t place[SHORTLIST_ROOM]; /* as in `finalists` */
    const block *leaves[SHORTLIST_LEAVES];
} shortlist;

/* What holds for every query of a job. */
typedef struct plan {
    float cap;          /* as a bound */
    float widen;        /* from the k-th upper bound to the reach: above 1 for Minkowski metrics */
    float widen_blocks; /* the same less eps, for deciding which blocks to open */
    float secure;       /* below this a k-th bound proves k answers, cap and all, so that eps may apply */
    bool plain;         /* no cap, no eps and no widening */
    bool large;         /* too large for the nearer caches, and so worth prefetching */
    bool pauses;        /* large, and there are other queries to turn to */
    size_t leaf_bytes;  /* that a scan is likely to read */
} plan;

INLINE void set_reach(hunt *hunt, const plan *plan, floats kth) {
    hunt->kth = hunt->reach = hunt->block_reach = kth;
    if (UNLIKELY(!plan->plain)) {
        floats cap = floats_all(plan->cap);
        hunt->reach = floats_min(kth * plan->widen, cap);
        hunt->block_reach = kth[0] < plan->secure ? floats_min(kth * plan->widen_blocks, cap) : hunt->reach;
    }
    hunt->block_reach = (floats)((ints)hunt->block_reach | (NODE_SIZE - 1));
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
INLINE floats improve_best(hunt *hunt, int vectors, int k, floats *upper) {
    if (vectors == 0) {
        floats least = hunt->kth;
        for (int v = 0; v < LEAF_VECTORS; v++) least = floats_min(least, upper[v]);
        return (floats)ints_least((ints)least);
    }
    if (vectors == 1 && hunt->leaf_count == 0) {
        /* The first leaf fills the list, and a network does that faster than 32 insertions. */
        ints places = ints_iota() - (REGISTER_K - k);
        floats least = floats_min(*floats_sort_lesser_half(upper), floats_all(NO_REACH));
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

INLINE slot_set filter_leaf(int dims, const shortlist *list, const block *leaf, slot_set slots) {
    if (!list->only_intervals) return filter_slots(list->filter, leaf_page(leaf), slots);
    column_table columns = leaf_columns(leaf, dims);
    const term *terms = filter_terms(list->filter);
    for (int i = 0, count = list->filter->count; i < count; i++)
        if (terms[i].kind != TERM_AND) slots &= match_interval(&terms[i], columns, cells_between);
    return slots;
}

/* Returns false when the shortlist is full. */
INLINE bool scan_leaf(shape shape, int vectors, int k, const plan *plan, const block *leaf, hunt *hunt,
                      shortlist *list) {
    hunt->blocks++;
    hunt->points += leaf->count;
    leaf_gaps gaps = measure_codes(shape, leaf, list->from.key);
    floats lower[LEAF_VECTORS], upper[LEAF_VECTORS + 1];
    slot_set slots = low_bits(leaf->count), near = 0;
    for (int v = 0; v < LEAF_VECTORS; v++) {
        lower[v] = lower_bounds(&gaps, v);
        near |= floats_at_most(lower[v], hunt->reach) << v * FLOATS;
    }
    if (list->filter != NULL || shape.dims > 3) { /* In few dimensions this test is too hard to predict. */
        slots &= near;
        if (list->filter != NULL && slots != 0) {
            slots = filter_leaf(shape.dims, list, leaf, slots);
            hunt->barren += slots == 0 && hunt->kth[0] == NO_REACH;
        }
        if (slots == 0) return true;
    }

    for (int v = 0; v < LEAF_VECTORS; v++)
        upper[v] = floats_keep(upper_bounds(&gaps, v), slots >> v * FLOATS, floats_all(INFINITY));
    ((float *)upper)[LEAF_SIZE] = INFINITY;
    set_reach(hunt, plan, improve_best(hunt, vectors, k, upper));

    for (int v = 0; v < LEAF_VECTORS; v++)
        hunt->count =
            keep_within(list, hunt->count, lower[v], ints_iota() + (hunt->leaf_count * LEAF_SIZE + v * FLOATS),
                        slots >> v * FLOATS, hunt->reach);
    list->leaves[hunt->leaf_count++] = leaf;
    if (UNLIKELY(hunt->count > SHORTLIST_SIZE)) hunt->count = trim(list, hunt->count, hunt->reach);
    return hunt->count <= SHORTLIST_SIZE && hunt->leaf_count < SHORTLIST_LEAVES;
}

/* ---- The steps ---- */

INLINE finalists shortlisted(const shortlist *list, int count) {
    return (finalists){list->leaves, list->place, UINT32_MAX, count};
}

INLINE void prefetch_children(shape shape, const plan *plan, const block *node, uint32_t entries) {
    block *const *children = links_of(node, shape.dims)->child;
    for (uint32_t leaves = entries & node->leaves; leaves != 0;)
        prefetch_bytes(children[pop_bit(&leaves)], plan->leaf_bytes);
    for (uint32_t nodes = entries & ~node->leaves; nodes != 0;) prefetch_node(shape, children[pop_bit(&nodes)]);
}

INLINE uint32_t fetched_at_first(const plan *plan, const block *node) {
    return !plan->pauses ? UINT32_MAX : node->lane > CACHED_LANE ? ~(uint32_t)node->leaves : 0;
}

/* Starts fetching the entries that are within reach or, while that is unknown, the nearest few. */
INLINE void fetch_ahead(shape shape, const plan *plan, const hunt *hunt, visit *open) {
    uint32_t wanted = entries_within(&open->entries, hunt->block_reach) & ~open->fetched;
    if (hunt->kth[0] == NO_REACH) {
        entry_keys rest = open->entries;
        uint32_t nearest = 0;
        keep_entries(&rest, wanted);
        for (int i = 0; i < (open->node->lane == 1 ? 4 : 1); i++) nearest |= 1U << take_nearest(&rest);
        wanted &= nearest;
    }
    prefetch_children(shape, plan, open->node, wanted);
    open->fetched |= wanted;
}

static bool is_ordinary_throughout(const block *root, int dims) {
    return key_is_ordinary(2 * dims, block_low(root, dims));
}

/* The runner-up is needed so often that scanning it unasked costs less than guessing wrong. */
INLINE void choose_leaves(shape shape, const nearest_job *job, const plan *plan, const block *node, entry_keys *entries,
                          int nearest, shortlist *list) {
    block *const *children = links_of(node, shape.dims)->child;
    list->first = children[nearest];
    if (plan->large) prefetch_bytes(list->first, plan->leaf_bytes);
    if (node->leaves == low_bits(node->count) && node->count > 1 && list->filter == NULL) {
        list->second = children[take_nearest(entries)];
        if (plan->large) prefetch_leaf(shape, list->second);
    }
    if (plan->large && job->count == 1 && shape.dims <= 3) { /* With no query to wait behind, the rows come too. */
        prefetch_rows(shape, list->first);
    }
}

/* The most promising entry, or -1 if none is within the cap. One that holds the key is known long before the nearest.
 */
INLINE int take_first(const plan *plan, const block *node, uint32_t holding, entry_keys *entries) {
    if (node->lane > 1 && holding != 0) {
        mark_done(entries, __builtin_ctz(holding));
        return __builtin_ctz(holding);
    }
    floats cap = (floats)((ints)floats_all(plan->cap) | (NODE_SIZE - 1));
    return plan->plain || entries_within(entries, cap) != 0 ? take_nearest(entries) : -1;
}

/* Follows the nearest entries down to a leaf, and starts fetching it and its likeliest neighbours. A query that can
 * pause stops where the cache does. */
INLINE void dive(shape shape, int vectors, const nearest_job *job, const plan *plan, shortlist *list) {
    const double *key = list->from.key;
    list->count = -1;
    list->first = list->second = NULL;
    if (UNLIKELY(!key_is_ordinary(shape.dims, key))) return;
    const block *node = job->root;
    for (int depth = 0; node->ordinary; depth++) {
        uint32_t holding;
        entry_keys entries = measure_entries(shape, NULL, node, key, &holding);
        int entry = plan->pauses && node->lane <= CACHED_LANE ? -1 : take_first(plan, node, holding, &entries);
        bool ends = entry < 0 || (node->leaves >> entry & 1);
        if (ends && entry >= 0) choose_leaves(shape, job, plan, node, &entries, entry, list);
        list->visits[depth] = (visit){entries, node, fetched_at_first(plan, node)};
        if (ends) {
            list->count = 0;
            list->depth = depth;
            if (plan->large && list->second != NULL)
                for (int i = 0; i < (vectors == 0 ? 1 : 3) && i + 2 < node->count; i++)
                    prefetch_leaf(shape, links_of(node, shape.dims)->child[take_nearest(&entries)]);
            return;
        }
        node = links_of(node, shape.dims)->child[entry];
    }
}

/* Scans the leaves that dive() chose. */
INLINE void start_hunt(shape shape, int vectors, const nearest_job *job, const plan *plan, shortlist *list,
                       hunt *hunt) {
    hunt->count = hunt->leaf_count = hunt->barren = 0;
    hunt->blocks = list->depth + 1;
    hunt->points = 0;
    for (int v = 0; v < vectors; v++)
        hunt->best[v] = (floats)((ints)floats_all(NO_REACH) & (ints_iota() + v * FLOATS >= vectors * FLOATS - job->k));
    set_reach(hunt, plan, floats_all(NO_REACH));
    if (list->first != NULL) scan_leaf(shape, vectors, job->k, plan, list->first, hunt, list);
    if (list->second != NULL) scan_leaf(shape, vectors, job->k, plan, list->second, hunt, list);
    if (!plan->large || plan->pauses) return;
    prefetch_finalists(shape, shortlisted(list, hunt->count), 0); /* A lone query cannot wait to see which it needs. */
    for (int at = list->depth; hunt->kth[0] < NO_REACH && at >= MAX(list->depth - 1, 0); at--)
        prefetch_children(shape, plan, list->visits[at].node,
                          entries_within(&list->visits[at].entries, hunt->block_reach));
}

/* Summaries take more memory than the few leaves that most filters need, so they wait until a search drags on. */
INLINE bool should_prune(const shortlist *list, const hunt *hunt) {
    enum { BARREN_LEAVES = 2, MANY_BLOCKS = 40 };

    return list->pruning != list->filter && (hunt->barren >= BARREN_LEAVES || hunt->blocks >= MANY_BLOCKS);
}

static void start_pruning(int dims, shortlist *list, int depth) {
    list->pruning = list->filter;
    for (visit *open = list->visits; open <= list->visits + depth; open++)
        keep_entries(&open->entries, node_verdict(list->filter, open->node, dims).some);
}

INLINE void end_hunt(shape shape, const nearest_job *job, const plan *plan, shortlist *list, const hunt *hunt) {
    job->search->blocks_examined += hunt->blocks;
    job->search->points_examined += hunt->points;
    if (UNLIKELY(hunt->reach[0] >= NO_REACH / 2) && !is_ordinary_throughout(job->root, shape.dims)) return;
    list->count = trim(list, hunt->count, hunt->reach);
    if (!plan->pauses) return;
    prefetch_finalists(shape, shortlisted(list, list->count), 0);
    if (job->columns->refs != NULL) prefetch_page_headers(shortlisted(list, list->count));
}

/* Carries on until no block is within reach, and fills the shortlist, or until a pause. Returns false when stopped. */
INLINE bool gather(shape shape, int vectors, const nearest_job *job, const plan *plan, shortlist *list) {
    hunt hunt;
    if (list->stage == STAGE_PAUSED)
        hunt = list->paused;
    else
        start_hunt(shape, vectors, job, plan, list, &hunt);
    list->count = -1;
    list->stage = STAGE_GATHERED;
    visit *open = list->visits + list->depth;
    entry_keys entries = open->entries;
    for (;;) {
        if (entries_within(&entries, hunt.block_reach) == 0) {
            if (open == list->visits) break;
            entries = (--open)->entries;
            continue;
        }
        open->entries = entries;
        if (UNLIKELY(should_prune(list, &hunt))) {
            start_pruning(shape.dims, list, (int)(open - list->visits));
            entries = open->entries;
            continue;
        }
        int entry = take_nearest(&entries);
        if (!(open->fetched >> entry & 1)) {
            fetch_ahead(shape, plan, &hunt, open);
            if (open != list->visits && hunt.kth[0] < NO_REACH) fetch_ahead(shape, plan, &hunt, open - 1);
            list->paused = hunt;
            list->depth = (int)(open - list->visits);
            list->stage = STAGE_PAUSED;
            return true;
        }
        const block *child = links_of(open->node, shape.dims)->child[entry];
        if (open->node->leaves >> entry & 1) {
            int before = hunt.count;
            if (UNLIKELY(!scan_leaf(shape, vectors, job->k, plan, child, &hunt, list))) return true;
            if (plan->large && !plan->pauses) prefetch_finalists(shape, shortlisted(list, hunt.count), before);
            continue;
        }
        if (UNLIKELY(!child->ordinary)) return true;
        if (UNLIKELY(++hunt.blocks > 256) && search_should_stop(job->search, NODE_SIZE)) return false;
        uint32_t holding;
        open++->entries = entries;
        open->node = child;
        open->fetched = fetched_at_first(plan, child);
        entries = measure_entries(shape, list->pruning, child, list->from.key, &holding);
        if (plan->large && !plan->pauses && vectors > 0)
            prefetch_children(shape, plan, child, entries_within(&entries, hunt.block_reach) & child->leaves);
    }
    end_hunt(shape, job, plan, list, &hunt);
    return !search_should_stop(job->search, hunt.blocks);
}

/* The front of a leaf and, judging by the first leaf, as far as the last column that the filter tests. */
static size_t likely_leaf_bytes(shape shape, const block *root, const filter *filter) {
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

INLINE plan make_plan(shape shape, const nearest_job *job) {
    const space *space = job->format->space;
    plan plan = {
        .cap = cap_of(shape.norm, space, job->reach->within),
        .secure = NO_REACH,
        .widen = space->metric == ZNEAR_MINKOWSKI ? as_bound(shape.norm, space->above / space->below * 1.0001) : 1,
    };
    plan.widen_blocks = plan.widen;
    if (job->reach->eps > 0) plan.widen_blocks /= as_bound(shape.norm, space_gap_tolerance(space, job->reach->eps));
    if (job->reach->within < INFINITY)
        plan.secure = as_bound(shape.norm, fmax(space_inner_gap(space, job->reach->within), 0));
    plan.plain = plan.cap == NO_REACH && plan.widen == 1 && plan.widen_blocks == 1;
    plan.large = job->root->lane > CACHED_LANE;
    plan.pauses = plan.large && job->count > 1;
    plan.leaf_bytes = plan.large ? likely_leaf_bytes(shape, job->root, filter_of(job, 0)) : 0;
    return plan;
}

INLINE void end_query(shape shape, const nearest_job *job, const shortlist *list, size_t *unanswered) {
    if (list->count >= 0) return settle(shape, job, list->query, &list->from, shortlisted(list, list->count));
    job->counts[list->query] = UNANSWERED;
    ++*unanswered;
}

INLINE void begin_query(shape shape, int vectors, const nearest_job *job, const plan *plan, size_t turn,
                        shortlist *list) {
    list->query = take_turn(shape, job, turn, &list->from);
    list->filter = filter_of(job, list->query);
    list->pruning = NULL;
    list->only_intervals = list->filter != NULL && filter_is_intervals(list->filter);
    dive(shape, vectors, job, plan, list);
    list->stage = list->count >= 0 ? STAGE_DIVED : STAGE_GATHERED;
}

INLINE znear_status answer_all(shape shape, int vectors, const nearest_job *job, size_t *unanswered) {
    enum { IN_FLIGHT = 6 };

    plan plan = make_plan(shape, job);
    shortlist lists[IN_FLIGHT], *end = lists + (plan.pauses ? MIN(job->count, IN_FLIGHT) : 1);
    for (shortlist *list = lists; list != end; list++) list->stage = STAGE_IDLE;
    size_t begun = 0, ended = 0;
    for (shortlist *list = lists; ended < job->count; list = list + 1 != end ? list + 1 : lists) {
        if (list->stage == STAGE_GATHERED) {
            end_query(shape, job, list, unanswered);
            list->stage = STAGE_IDLE;
            ended++;
        }
        if (list->stage == STAGE_IDLE && begun < job->count) begin_query(shape, vectors, job, &plan, begun++, list);
        bool searching = list->stage == STAGE_DIVED || list->stage == STAGE_PAUSED;
        if (searching && !gather(shape, vectors, job, &plan, list)) return FAIL_STOPPED();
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

DEFINE_NEAREST(shortlist_geo, SHAPE_geo(job->format->space))
DEFINE_NEAREST(shortlist_plane, SHAPE_plane(job->format->space))
DEFINE_NEAREST(shortlist_solid, SHAPE_solid(job->format->space))
DEFINE_NEAREST(shortlist_euclidean, SHAPE_euclidean(job->format->space))
DEFINE_NEAREST(shortlist_any, SHAPE_any(job->format->space))
