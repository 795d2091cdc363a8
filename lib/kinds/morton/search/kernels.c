#include "kinds/morton/search/kernels.h"

#include "kinds/morton/search/knn_bfs_group.h"
#include "kinds/morton/search/knn_bfs_single.h"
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

/* ---- The breadth-first search ---- */

__attribute__((noinline)) static bool nearest_from_afar(knn_single *single, const list_format *format,
                                                        const block *root) {
    const space *space = format->space;
    if (space->metric != ZNEAR_L2) return false;
    return space->width == 2 ? knn_bfs_far(SHAPE_plane(space), single, format, root)
                             : knn_bfs_far(SHAPE_solid(space), single, format, root);
}

typedef bool single_search(knn_single *single, const list_format *format, const block *root);

/* Answers one query of a job by `try_first`, or else depth first. */
__attribute__((noinline)) static znear_status answer_turn(single_search *try_first, const nearest_job *job, size_t turn,
                                                          size_t *unanswered) {
    uint32_t query = job->order != NULL ? job->order[turn] : (uint32_t)turn;
    knn_single single = single_of(job, job->format->space->width, query);
    if (try_first(&single, job->format, job->root)) {
        job->counts[query] = single.count;
        job->search->blocks_examined += single.blocks_examined;
        job->search->points_examined += single.points_examined;
        return search_should_stop(job->search, single.blocks_examined) ? FAIL_STOPPED() : ZNEAR_OK;
    }
    nearest_job one = *job;
    one.order = &query;
    one.count = 1;
    return knn_dfs_all(&one, unanswered);
}

INLINE znear_status answer_groups(kernel_shape shape, bool k_is_one, const nearest_job *job, size_t *unanswered) {
    for (size_t first = 0; first < job->count; first += QUERY_GROUP) {
        int count = (int)MIN(job->count - first, QUERY_GROUP);
        for (uint64_t failed = knn_bfs_group(shape, k_is_one, job, first, count); UNLIKELY(failed != 0);
             failed &= failed - 1)
            TRY(answer_turn(nearest_from_afar, job, first + __builtin_ctzll(failed), unanswered));
        if (search_should_stop(job->search, 8 * count)) return FAIL_STOPPED();
    }
    return ZNEAR_OK;
}

/* Makes a function for each case, so that each gets the registers to itself. */
#define DEFINE_BFS_CASE(shape, size, k_is_one)                                                                         \
    __attribute__((noinline)) static bool single_##shape##_##size(knn_single *single, const list_format *format,       \
                                                                  const block *root) {                                 \
        return knn_bfs_single(SHAPE_##shape(NULL), k_is_one, single, format, root) ||                                  \
               nearest_from_afar(single, format, root);                                                                \
    }                                                                                                                  \
    __attribute__((noinline)) static znear_status groups_##shape##_##size(const nearest_job *job,                      \
                                                                          size_t *unanswered) {                        \
        return answer_groups(SHAPE_##shape(NULL), k_is_one, job, unanswered);                                          \
    }

#define DEFINE_BFS(shape)                                                                                              \
    DEFINE_BFS_CASE(shape, one, true)                                                                                  \
    DEFINE_BFS_CASE(shape, few, false)

DEFINE_BFS(geo)
DEFINE_BFS(plane)
DEFINE_BFS(solid)

/* Returns what the function for a space and a k returns, if the breadth-first search takes those. */
#define RETURN_BFS(function, space, k, ...)                                                                            \
    do {                                                                                                               \
        if ((k) > BFS_K) break;                                                                                        \
        if ((space)->metric == ZNEAR_GEO) return ((k) == 1 ? function##_geo_one : function##_geo_few)(__VA_ARGS__);    \
        if ((space)->metric != ZNEAR_L2) break;                                                                        \
        if ((space)->width == 2) return ((k) == 1 ? function##_plane_one : function##_plane_few)(__VA_ARGS__);         \
        if ((space)->width == 3) return ((k) == 1 ? function##_solid_one : function##_solid_few)(__VA_ARGS__);         \
    } while (0)

static bool nearest_single(knn_single *single, const list_format *format, const block *root) {
    RETURN_BFS(single, format->space, single->k, single, format, root);
    return false;
}

static znear_status nearest(const nearest_job *job, size_t *unanswered) {
    if (job->limits->eps > 0 || !filter_is_empty(&job->search->filter) || job->search->filters != NULL)
        return knn_dfs_all(job, unanswered);
    if (job->count == 1) return answer_turn(nearest_single, job, 0, unanswered);
    RETURN_BFS(groups, job->format->space, job->k, job, unanswered);
    return knn_dfs_all(job, unanswered);
}

const morton_kernels PER_ISA(morton_kernel_table) = {gaps, nearest, nearest_single};
