/* The commonest search, with the fewest guesses for the processor to get wrong: a few neighbours, in up to three
 * dimensions, with no filter.
 *
 * Two leaves beside the query give a reach that holds k points. Every block within it is then listed, breadth first,
 * and read, in no order and with no narrowing. That reads a little more than shortlist.h would, but no read waits for
 * another's result, and cache misses overlap: within a query, and across the queries of a heat, which take each step
 * together. A query that this suits badly, since its reach holds too many blocks or too many near ties, gives up. */
#pragma once

#include "kinds/morton/finalists.h"

enum { SPRINT_K = RUN_SIZE - 2, SPRINT_NODES = 32, SPRINT_LEAVES = 32, HEAT = 8 };

/* A point's mark is the bits of its lower bound, with its place among the finalists in the lowest ones. */
enum { PLACE_BITS = SPRINT_LEAVES * LEAF_SIZE - 1 };

/* Kept apart from the sprint's scalars, so that those can live in registers. */
typedef struct sprint_lists {
    entry_keys entries[SPRINT_NODES / 2]; /* of each node on the way down */
    float marks[3 * LEAF_SIZE];           /* those within reach */
    const block *nodes[SPRINT_NODES], *leaves[SPRINT_LEAVES];
    /* Blocks to read: NODE_SIZE times an index into `nodes`, plus an entry. */
    int32_t listed_nodes[SPRINT_NODES + 2 * NODE_SIZE], listed_leaves[SPRINT_LEAVES + 2 * NODE_SIZE];
    probe from;
} ALIGNED sprint_lists;

typedef struct sprint {
    floats reach;         /* the same in every lane, and with all of PLACE_BITS set */
    floats least, second; /* if k is 1, in place of `marks`: each lane's two least */
    sprint_lists *lists;
    float error; /* the greatest of any leaf read */
    bool failed;
    int node_count, leaf_count, mark_count, listed_node_count, listed_leaf_count;
    uint32_t points_read;
    size_t query;
} sprint;

/* What holds for all queries. Pass constants where you have them. */
typedef struct course {
    shape shape;
    bool single; /* k is 1 */
    bool alone;  /* there is no other query to overlap with */
    bool cold;   /* too large for the nearer caches, and so worth prefetching */
    int k;
    float cap;
} course;

/* ---- Down to the first leaves ---- */

INLINE const block *child_of(course course, const block *node, int entry) {
    return links_of(node, course.shape.dims)->child[entry];
}

/* For prefetching only. A point's squared distance to its neighbour is about `share` of an entry's squared diagonal. */
INLINE floats guess_reach(course course, const block *node, int entry, float share) {
    float diagonal = 0;
    for (int axis = 0; axis < course.shape.dims; axis++) {
        float side = node_highs(node, course.shape.dims, axis)[entry] - node_lows(node, course.shape.dims, axis)[entry];
        diagonal += side * side;
    }
    return floats_all(diagonal * share * (float)course.k);
}

/* The runner-up is needed so often that reading it unasked costs less than guessing wrong. */
INLINE void choose_first_leaves(course course, sprint *restrict self, const block *node, entry_keys *entries,
                                int nearest) {
    self->lists->leaves[0] = self->lists->leaves[1] = child_of(course, node, nearest);
    uint32_t others = node->leaves & ~(1U << nearest);
    self->leaf_count = 1 + (others != 0);
    if (others != 0) self->lists->leaves[1] = child_of(course, node, take_nearest_among(entries, others));
    if (!course.cold) return;
    prefetch_leaf(course.shape, self->lists->leaves[0]);
    prefetch_leaf(course.shape, self->lists->leaves[1]);
    if (course.alone) self->reach = guess_reach(course, node, nearest, 0.015F);
    if (course.alone && course.single) /* The answer is most likely among its rows. */
        prefetch_rows(course.shape, self->lists->leaves[0]);
}

/* Reads `node`, and returns the next on the way; NULL at the end. */
INLINE const block *step_down(course course, sprint *restrict self, const block *node) {
    if (UNLIKELY(!node->ordinary || self->node_count == SPRINT_NODES / 2)) {
        self->failed = true;
        return NULL;
    }
    uint32_t holding;
    entry_keys entries = measure_entries(course.shape, NULL, node, self->lists->from.key, &holding);
    int entry;
    if (course.alone && node->lane > 1 && holding != 0) /* Known long before the least key is. */
        mark_done(&entries, entry = __builtin_ctz(holding));
    else
        entry = take_nearest(&entries);
    bool ends = node->leaves >> entry & 1;
    if (ends) choose_first_leaves(course, self, node, &entries, entry);
    self->lists->entries[self->node_count] = entries;
    self->lists->nodes[self->node_count++] = node;
    if (ends) return NULL;
    const block *child = child_of(course, node, entry);
    if (course.cold && !course.alone) prefetch_node(course.shape, child);
    if (course.cold && course.alone && node->lane == 2)
        for (uint32_t near = entries_within(&entries, guess_reach(course, node, entry, 0.003F)); near != 0;)
            prefetch_node(course.shape, child_of(course, node, pop_bit(&near)));
    return child;
}

/* ---- Marks ---- */

/* Infinite where there is no point. */
INLINE void mark_leaf(course course, sprint *restrict self, int which, int count, floats *marks) {
    leaf_gaps gaps = measure_codes(course.shape, self->lists->leaves[which], self->lists->from.key);
    self->error = MAX(self->error, gaps.error);
    self->points_read += count;
    for (int v = 0; v < LEAF_VECTORS; v++) {
        ints lower = (ints)floats_max(lower_bounds(&gaps, v), floats_all(0x1p-124F)); /* Subnormals are slow. */
        ints marked = (lower & ~PLACE_BITS) | (ints_iota() + (which * LEAF_SIZE + v * FLOATS));
        marks[v] = floats_keep((floats)marked, low_bits(count) >> v * FLOATS, floats_all(INFINITY));
    }
}

INLINE void keep_marks(course course, sprint *restrict self, const floats *marks) {

    for (int v = 0; v < LEAF_VECTORS; v++) {
        if (course.single) {
            self->second = floats_min(self->second, floats_max(self->least, marks[v]));
            self->least = floats_min(self->least, marks[v]);
        } else {
            uint32_t near = floats_at_most(marks[v], self->reach);
            ints_compress(self->lists->marks + self->mark_count, (ints)marks[v], near);
            self->mark_count += __builtin_popcount(near);
        }
    }
}

/* From a mark that k points are within, to the upper bound of any of them. */
INLINE void narrow_reach(course course, sprint *restrict self, floats kth) {
    floats upper = floats_muladd(kth, floats_all(1 + 3 * BOUND_SLACK), floats_all(2.1F * self->error));
    self->reach = (floats)((ints)floats_min(upper, floats_all(course.cap)) | PLACE_BITS);
}

INLINE floats kth_of_run(course course, const floats *run) {
    return RUN_VECTORS == 1 ? floats_permute(*run, (course.k - 1) + (ints){0})
                            : floats_all(((const float *)run)[course.k - 1]);
}

/* Replaces the last two runs' worth of marks by the lesser one, in order. A mark that this drops is no nearer than the
 * run's last, so the query gives up if that is within reach in the end. */
INLINE void halve_marks(course course, sprint *restrict self) {
    int first = MAX(self->mark_count - 2 * RUN_SIZE, 0);
    floats runs[2 * RUN_VECTORS], *marks = (floats *)(self->lists->marks + first);
    for (int v = 0; v < 2 * RUN_VECTORS; v++)
        runs[v] = floats_keep(marks[v], low_bits(self->mark_count - first) >> v * FLOATS, floats_all(INFINITY));
    floats_sort_lesser_half(runs);
    for (int v = 0; v < RUN_VECTORS; v++) marks[v] = runs[v];
    self->mark_count = first + RUN_SIZE;
    floats before = self->reach;
    narrow_reach(course, self, kth_of_run(course, runs));
    self->reach = floats_min(before, self->reach);
}

/* ---- The steps that follow ---- */

INLINE void read_first_leaves(course course, sprint *restrict self) {
    floats first[LEAF_VECTORS], second[LEAF_VECTORS], folded[LEAF_VECTORS];
    self->error = 0;
    self->points_read = 0;
    self->mark_count = 0;
    mark_leaf(course, self, 0, self->lists->leaves[0]->count, first);
    mark_leaf(course, self, 1, self->leaf_count > 1 ? self->lists->leaves[1]->count : 0, second);
    self->leaf_count = 2;
    if (course.single) {
        self->least = self->second = floats_all(INFINITY);
    } else { /* Leaves are seldom full, so laying one backward over the other loses few points. */
        for (int v = 0; v < LEAF_VECTORS; v++)
            folded[v] = floats_min(first[v], floats_swap(second[LEAF_VECTORS - 1 - v], FLOATS - 1));
        narrow_reach(course, self, kth_of_run(course, floats_sort_lesser_half(folded)));
    }
    keep_marks(course, self, first);
    keep_marks(course, self, second);
    if (course.single) narrow_reach(course, self, (floats)ints_least((ints)self->least));
    self->failed = self->reach[0] >= NO_REACH;
}

INLINE void list_entries(sprint *restrict self, int which, const entry_keys *entries) {
    uint32_t near = entries_within(entries, self->reach), leaves = self->lists->nodes[which]->leaves;
    for (int v = 0; v < NODE_VECTORS; v++) {
        ints names = ints_iota() + (which * NODE_SIZE + v * FLOATS);
        uint32_t near_leaves = (near & leaves) >> v * FLOATS & low_bits(FLOATS);
        uint32_t near_nodes = (near & ~leaves) >> v * FLOATS & low_bits(FLOATS);
        ints_compress(self->lists->listed_leaves + self->listed_leaf_count, names, near_leaves);
        ints_compress(self->lists->listed_nodes + self->listed_node_count, names, near_nodes);
        self->listed_leaf_count += __builtin_popcount(near_leaves);
        self->listed_node_count += __builtin_popcount(near_nodes);
    }
    self->failed |= (self->listed_leaf_count > SPRINT_LEAVES - 2) | (self->listed_node_count > SPRINT_NODES / 2);
}

INLINE const block *listed_block(course course, const sprint *self, int32_t name) {
    return child_of(course, self->lists->nodes[(uint32_t)name / NODE_SIZE], name & (NODE_SIZE - 1));
}

INLINE void fetch_listed_leaves(course course, sprint *restrict self) {
    for (; !self->failed && self->leaf_count - 2 < self->listed_leaf_count; self->leaf_count++) {
        self->lists->leaves[self->leaf_count] =
            listed_block(course, self, self->lists->listed_leaves[self->leaf_count - 2]);
        prefetch_leaf(course.shape, self->lists->leaves[self->leaf_count]);
    }
}

INLINE bool any_beside_the_way(const sprint *self) {
    uint32_t near = 0;
    for (int which = 0; which < self->node_count; which++)
        near |= entries_within(&self->lists->entries[which], self->reach);
    return near != 0;
}

INLINE void list_beside_the_way(course course, sprint *restrict self) {
    self->listed_node_count = self->listed_leaf_count = 0;
    for (int which = self->node_count - 1; which >= 0 && !self->failed; which--)
        list_entries(self, which, &self->lists->entries[which]);
    if (!course.cold || self->failed) return;
    for (int i = 0; i < self->listed_node_count; i++)
        prefetch_node(course.shape, listed_block(course, self, self->lists->listed_nodes[i]));
    fetch_listed_leaves(course, self);
}

INLINE void read_listed_nodes(course course, sprint *restrict self) {
    for (int i = 0; i < self->listed_node_count && !self->failed; i++) {
        const block *node = self->lists->nodes[self->node_count] =
            listed_block(course, self, self->lists->listed_nodes[i]);
        uint32_t holding;
        entry_keys entries = measure_entries(course.shape, NULL, node, self->lists->from.key, &holding);
        self->failed |= !node->ordinary;
        list_entries(self, self->node_count++, &entries);
    }
    if (course.cold) fetch_listed_leaves(course, self);
}

INLINE finalists finalists_of(const sprint *self, int count) {
    return (finalists){self->lists->leaves, (const int32_t *)self->lists->marks, PLACE_BITS, count};
}

INLINE void read_listed_leaves(course course, sprint *restrict self) {
    for (int i = 0; i < self->listed_leaf_count; i++) {
        const block *leaf = self->lists->leaves[2 + i] = listed_block(course, self, self->lists->listed_leaves[i]);
        floats marks[LEAF_VECTORS];
        while (!course.single && UNLIKELY(self->mark_count > 2 * RUN_SIZE)) halve_marks(course, self);
        mark_leaf(course, self, 2 + i, leaf->count, marks);
        int before = self->mark_count;
        keep_marks(course, self, marks);
        if (course.cold && course.alone && !course.single)
            prefetch_finalists(course.shape, finalists_of(self, self->mark_count), before);
    }
}

/* Leaves them in `marks`, in order but for near ties. */
INLINE void choose_finalists(course course, sprint *restrict self) {
    floats *marks = (floats *)self->lists->marks;
    uint32_t near = 0;
    if (course.single) {
        floats least = (floats)ints_least((ints)self->least);
        narrow_reach(course, self, least);
        near = floats_at_most(self->least, self->reach);
        self->failed = floats_at_most(self->second, self->reach) != 0;
        if (__builtin_popcount(near) == 1)
            marks[0] = least;
        else
            ints_compress(marks, (ints)self->least, near);
    } else {
        do halve_marks(course, self);
        while (UNLIKELY(self->mark_count > RUN_SIZE));
        for (int v = 0; v < RUN_VECTORS; v++) near |= floats_at_most(marks[v], self->reach) << v * FLOATS;
        self->failed = near == low_bits(RUN_SIZE);
    }
    self->mark_count = __builtin_popcount(near);
    if (course.cold && !course.alone && !self->failed)
        prefetch_finalists(course.shape, finalists_of(self, self->mark_count), 0);
}

INLINE void finish(course course, const nearest_job *job, const sprint *self) {
    if (self->mark_count == 1)
        settle(course.shape, job, self->query, &self->lists->from, finalists_of(self, 1));
    else if (!course.single && self->mark_count == course.k) /* The usual count is known long before the true one. */
        settle(course.shape, job, self->query, &self->lists->from, finalists_of(self, course.k));
    else
        settle(course.shape, job, self->query, &self->lists->from, finalists_of(self, self->mark_count));
    job->search->blocks_examined += self->node_count + 2 + self->listed_leaf_count;
    job->search->points_examined += self->points_read;
}

INLINE void start(course course, const nearest_job *job, size_t turn, sprint_lists *lists, sprint *self) {
    self->lists = lists;
    self->node_count = 0;
    self->query = take_turn(course.shape, job, turn, &lists->from);
    self->failed = !key_is_ordinary(course.shape.dims, lists->from.key);
}

/* Returns 1 if it gave up. */
INLINE uint32_t run_alone(course course, const nearest_job *job, size_t turn) {
    sprint_lists lists;
    sprint self;
    start(course, job, turn, &lists, &self);
    for (const block *node = job->root; !self.failed && node != NULL;) node = step_down(course, &self, node);
    if (UNLIKELY(self.failed)) return 1;
    if (course.cold) { /* While the first leaves are on their way, a scout fetches what a guessed reach holds. */
        sprint scout = self;
        scout.leaf_count = 2;
        list_beside_the_way(course, &scout);
        read_listed_nodes(course, &scout);
    }
    read_first_leaves(course, &self);
    if (UNLIKELY(self.failed)) return 1;
    if (course.cold && !course.single) prefetch_finalists(course.shape, finalists_of(&self, self.mark_count), 0);
    self.listed_leaf_count = 0;
    if (!course.single || any_beside_the_way(&self)) {
        list_beside_the_way(course, &self);
        read_listed_nodes(course, &self);
        if (UNLIKELY(self.failed)) return 1;
        read_listed_leaves(course, &self);
    }
    choose_finalists(course, &self);
    if (UNLIKELY(self.failed)) return 1;
    finish(course, job, &self);
    return 0;
}

#define FOR_THOSE_RUNNING(self)                                                                                        \
    for (sprint * (self) = heat; (self) < heat + count; (self)++)                                                      \
        if (!UNLIKELY((self)->failed))

/* Runs `count` queries from the turn `first` on, and returns a bit for each that gave up. */
INLINE uint32_t run_heat(course course, const nearest_job *job, size_t first, int count) {
    sprint_lists lists[HEAT];
    sprint heat[HEAT];
    const block *ahead[HEAT];
    uint32_t diving = 0, failed = 0;
    for (int i = 0; i < count; i++) {
        start(course, job, first + i, &lists[i], &heat[i]);
        ahead[i] = job->root;
        diving |= (uint32_t)!heat[i].failed << i;
    }
    while (diving != 0)
        for (uint32_t rest = diving; rest != 0;) {
            int i = pop_bit(&rest);
            if ((ahead[i] = step_down(course, &heat[i], ahead[i])) == NULL) diving ^= 1U << i;
        }
    FOR_THOSE_RUNNING(self) read_first_leaves(course, self);
    FOR_THOSE_RUNNING(self) list_beside_the_way(course, self);
    FOR_THOSE_RUNNING(self) read_listed_nodes(course, self);
    FOR_THOSE_RUNNING(self) {
        read_listed_leaves(course, self);
        choose_finalists(course, self);
    }
    FOR_THOSE_RUNNING(self) finish(course, job, self);
    for (int i = 0; i < count; i++) failed |= (uint32_t)heat[i].failed << i;
    return failed;
}

INLINE course course_of(shape shape, bool single, bool alone, const nearest_job *job) {
    return (course){
        shape, single, alone, job->root->lane > 3, job->k, cap_of(shape.norm, job->format->space, job->reach->within)};
}

/* Makes a function for each case, so that each gets the registers to itself. */
#define DEFINE_SPRINT_CASE(name, shape, single, alone)                                                                 \
    __attribute__((noinline)) static uint32_t name(const nearest_job *job, size_t first, int count) {                  \
        course course = course_of(shape, single, alone, job);                                                          \
        return (alone) ? run_alone(course, job, first) : run_heat(course, job, first, count);                          \
    }

#define DEFINE_SPRINT(name, shape)                                                                                     \
    DEFINE_SPRINT_CASE(name##_one_alone, shape, true, true)                                                            \
    DEFINE_SPRINT_CASE(name##_few_alone, shape, false, true)                                                           \
    DEFINE_SPRINT_CASE(name##_one, shape, true, false)                                                                 \
    DEFINE_SPRINT_CASE(name##_few, shape, false, false)                                                                \
    INLINE uint32_t name(const nearest_job *job, size_t first, int count) {                                            \
        if (count == 1) return job->k == 1 ? name##_one_alone(job, first, 1) : name##_few_alone(job, first, 1);        \
        return job->k == 1 ? name##_one(job, first, count) : name##_few(job, first, count);                            \
    }

DEFINE_SPRINT(sprint_geo, SHAPE_geo(NULL))
DEFINE_SPRINT(sprint_plane, SHAPE_plane(NULL))
DEFINE_SPRINT(sprint_solid, SHAPE_solid(NULL))
