#include "kinds/morton/search/kernels.h"

#include "kinds/morton/search/knn_bfs.h"
#include "kinds/morton/search/knn_dfs.h"

/* A norm, summed up axis by axis. */
typedef struct gap_sum {
    doubles total, largest;
} gap_sum;

INLINE void gap_add(gap_sum *sum, norm norm, doubles side) {
    sum->total += norm == NORM_L2 ? side * side : side * 1;
    sum->largest = doubles_max(sum->largest, side);
}

/* Where squares underflow, `if_tiny` times the largest side stands in. */
INLINE doubles gap_finish(gap_sum sum, norm norm, double if_tiny) {
    if (norm == NORM_L1) return sum.total;
    if (norm == NORM_LINF) return sum.largest;
    return doubles_select(sum.total < LEAST_SAFE_SQUARE, sum.largest * if_tiny, doubles_sqrt(sum.total));
}

INLINE void gaps_shaped(kernel_shape shape, const block *node, const double *key, double *near, double *far) {
    double unit = double_of((uint64_t)(1023 + node->exponent) << 52);
    for (int first = 0; first < NODE_SIZE; first += DOUBLES) {
        gap_sum nearest = {0}, farthest = {0};
        for (int axis = 0; axis < shape.dims; axis++) {
            double x = key[axis] - block_origin(node)[axis];
            doubles below = doubles_of_floats(node_lows(node, shape.dims, axis) + first) * unit - x;
            doubles above = x - doubles_of_floats(node_highs(node, shape.dims, axis) + first) * unit;
            doubles outside = doubles_max(doubles_max(below, above), doubles_all(0));
            gap_add(&nearest, shape.norm, outside);
            if (far != NULL) gap_add(&farthest, shape.norm, -doubles_min(below, above));
        }
        *(doubles *)(near + first) = gap_finish(nearest, shape.norm, 1);
        if (far != NULL) *(doubles *)(far + first) = gap_finish(farthest, shape.norm, shape.dims);
    }
}

static void gaps(const space *space, const block *node, const double *key, double *near, double *far) {
#define CALL(name) gaps_shaped(SHAPE_##name(space), node, key, near, far)
    WITH_SHAPE(space, CALL);
#undef CALL
}

__attribute__((noinline)) static znear_status knn_dfs_all(const nearest_job *job, size_t *unanswered) {
#define CALL(name) return knn_dfs_##name(job, unanswered)
    WITH_SHAPE(job->format->space, CALL);
#undef CALL
}

static znear_status knn_dfs_one(const nearest_job *job, size_t turn, size_t *unanswered) {
    uint32_t query = job->order != NULL ? job->order[turn] : (uint32_t)turn;
    nearest_job one = *job;
    one.order = &query;
    one.count = 1;
    return knn_dfs_all(&one, unanswered);
}

static bool suits_bfs(const nearest_job *job) {
    const space *space = job->format->space;
    bool flat = space->metric == ZNEAR_L2 && (space->width == 2 || space->width == 3);
    return (flat || space->metric == ZNEAR_GEO) && job->k <= BFS_K && job->limits->eps == 0 &&
           filter_is_empty(&job->search->filter) && job->search->filters == NULL;
}

INLINE uint32_t knn_bfs_group(const nearest_job *job, size_t first, int count) {
    const space *space = job->format->space;
    if (space->metric == ZNEAR_GEO) return knn_bfs_geo(job, first, count);
    return space->width == 2 ? knn_bfs_plane(job, first, count) : knn_bfs_solid(job, first, count);
}

__attribute__((noinline)) static znear_status knn_bfs_all(const nearest_job *job, size_t *unanswered) {
    for (size_t first = 0; first < job->count; first += QUERY_GROUP) {
        int count = (int)MIN(job->count - first, QUERY_GROUP);
        for (uint32_t failed = knn_bfs_group(job, first, count); UNLIKELY(failed != 0);)
            TRY(knn_dfs_one(job, first + pop_bit(&failed), unanswered));
        if (search_should_stop(job->search, 8 * count)) return FAIL_STOPPED();
    }
    return ZNEAR_OK;
}

static znear_status nearest(const nearest_job *job, size_t *unanswered) {
    if (!suits_bfs(job)) return knn_dfs_all(job, unanswered);
    if (job->count != 1) return knn_bfs_all(job, unanswered);
    if (UNLIKELY(search_should_stop(job->search, 8))) return FAIL_STOPPED();
    return knn_bfs_group(job, 0, 1) == 0 ? ZNEAR_OK : knn_dfs_all(job, unanswered);
}

const morton_kernels PER_ISA(morton_kernel_table) = {.gaps = gaps, .nearest = nearest};
