/* What the vector kinds promise beyond the conformance suite: recall, floats, and training that lasts. */
#include "support/oracle.h"

enum { QUERIES = 100, K = 10 };

/* Clusters of unequal size, each spread along a few directions of its own and a little along all. */
typedef struct cloud {
    oracle_space space;
    size_t count;
    double *points, *queries;
    int64_t *lots; /* a field, 0 to 99 */
    randomness random;
    bool may_be_exact;
} cloud;

static znear_results results;

static void draw_vector(cloud *self, uint64_t family, double *vector) {
    enum { DIRECTIONS = 6 };

    randomness cluster = {family * 1000 + (uint64_t)(60 * pow(random_between(&self->random, 0, 1), 2))};
    double weights[DIRECTIONS];
    for (int i = 0; i < DIRECTIONS; i++) weights[i] = random_between(&self->random, -0.5, 0.5);
    for (int axis = 0; axis < self->space.dimension; axis++) {
        uint64_t bits = random_bits(&cluster);
        double x = (double)(int8_t)bits + random_between(&self->random, -15, 15);
        for (int i = 0; i < DIRECTIONS; i++) x += weights[i] * (double)(int8_t)(bits >> 8 * (i + 1));
        vector[axis] = (float)x;
    }
}

static cloud cloud_new(znear_metric metric, int dimension, size_t count) {
    cloud made = {{metric, 0, dimension},
                  count,
                  calloc(count * dimension, sizeof(double)),
                  calloc((size_t)QUERIES * dimension, sizeof(double)),
                  calloc(count, sizeof(int64_t)),
                  {1}};
    for (size_t i = 0; i < count; i++) {
        draw_vector(&made, 0, made.points + i * dimension);
        made.lots[i] = (int64_t)random_below(&made.random, 100);
    }
    for (size_t i = 0; i < QUERIES; i++) draw_vector(&made, 0, made.queries + i * dimension);
    return made;
}

static void cloud_free(cloud *self) {
    free(self->points);
    free(self->queries);
    free(self->lots);
}

/* Puts the first `count` points, under their own numbers. */
static void put_cloud(znear_index *index, const cloud *cloud, size_t count) {
    uint64_t *ids = calloc(count, sizeof *ids);
    for (size_t i = 0; i < count; i++) ids[i] = i;
    znear_column lots = {TEXT("lot"), ZNEAR_INT, cloud->lots};
    assert_ok(write_one(index, (znear_change){.count = count, .ids = {ids}, .points = cloud->points, &lots, 1}));
    free(ids);
}

static znear_index *settled(const cloud *cloud, const char *kind) {
    znear_index *index =
        new_index((znear_config){cloud->space.dimension, cloud->space.metric, .kind = kind, .rebuilds_in_tidy = true});
    put_cloud(index, cloud, cloud->count);
    assert_ok(znear_settle(index));
    return index;
}

/* Several sums grow side by side, so that no addition waits for the one before. The dimension is even. */
static double dot_product(int dimension, const double *a, const double *b) {
    typedef double pair __attribute__((vector_size(16), aligned(8), may_alias));
    const pair *x = (const pair *)a, *y = (const pair *)b;
    pair first = {0}, second = {0}, third = {0}, fourth = {0};
    int at = 0;
    for (; at + 4 <= dimension / 2; at += 4) {
        first += x[at] * y[at];
        second += x[at + 1] * y[at + 1];
        third += x[at + 2] * y[at + 2];
        fourth += x[at + 3] * y[at + 3];
    }
    for (; at < dimension / 2; at++) first += x[at] * y[at];
    pair sum = first + second + third + fourth;
    return sum[0] + sum[1];
}

/* Ranks as the metric does, given the squared length of `b`. The oracle's long doubles would take too long here. */
static double plain_distance(const oracle_space *space, const double *a, const double *b, double square) {
    double dot = dot_product(space->dimension, a, b);
    if (space->metric == ZNEAR_DOT) return -dot;
    return space->metric == ZNEAR_COSINE ? -dot / sqrt(square) : square - 2 * dot;
}

/* Each query's true K-th distance, among the points of the first `lots`. */
static void find_kth(const cloud *cloud, int lots, double *kth) {
    size_t dimension = (size_t)cloud->space.dimension;
    double least[QUERIES][K + 1];
    for (size_t query = 0; query < QUERIES; query++)
        for (int i = 0; i <= K; i++) least[query][i] = INFINITY;
    for (size_t row = 0; row < cloud->count; row++) {
        if (cloud->lots[row] >= lots) continue;
        const double *point = cloud->points + row * dimension;
        double square = dot_product(cloud->space.dimension, point, point);
        for (size_t query = 0; query < QUERIES; query++) {
            double distance = plain_distance(&cloud->space, cloud->queries + query * dimension, point, square);
            int at = K;
            for (; at > 0 && least[query][at - 1] > distance; at--) least[query][at] = least[query][at - 1];
            least[query][at] = distance;
        }
    }
    for (size_t query = 0; query < QUERIES; query++) kth[query] = least[query][K - 1];
}

static size_t count_hits(const cloud *cloud, size_t query, size_t first_row, double kth) {
    size_t dimension = (size_t)cloud->space.dimension, hits = 0;
    for (size_t row = first_row; row < first_row + K; row++) {
        const double *from = cloud->queries + query * dimension, *found = cloud->points + results.ids[row] * dimension;
        hits += plain_distance(&cloud->space, from, found, dot_product(cloud->space.dimension, found, found)) <= kth;
        assert_near(results.distances[row], (double)oracle_distance(&cloud->space, from, found), 1e-9);
    }
    return hits;
}

static void check_recalls(znear_index *const *indexes, size_t count, const cloud *cloud, int lots) {
    static const double recalls[] = {0.9, 0.99, 0};
    double kth[QUERIES];
    find_kth(cloud, lots, kth);
    for (size_t i = 0; i < count * COUNT_OF(recalls); i++) {
        znear_index *index = indexes[i / COUNT_OF(recalls)];
        znear_query query = {
            K, .where = (znear_filter){TEXT(lots < 100 ? "lot < $1" : ""), &(znear_value){ZNEAR_INT, lots}, lots < 100},
            .recall = recalls[i % COUNT_OF(recalls)]};
        assert_ok(znear_nearest(znear_live(index), &query, cloud->queries, QUERIES, &results));
        assert_int_equal(results.count, QUERIES * K);
        if (lots == 100 && !cloud->may_be_exact)
            expect(results.exact_path == (query.recall > 0 ? 0 : QUERIES), "%s answers %zu exactly at %g",
                   info_of(index).config.kind, (size_t)results.exact_path, query.recall);
        if (!cloud->may_be_exact) assert_int_equal(results.guarantee, query.recall > 0 ? ZNEAR_RECALL : ZNEAR_EXACT);
        size_t hits = 0;
        for (size_t at = 0; at < QUERIES; at++) hits += count_hits(cloud, at, at * K, kth[at]);
        expect((double)hits >= (query.recall > 0 ? query.recall - 0.02 : 1) * QUERIES * K,
               "%s finds %zu at a recall of %g", info_of(index).config.kind, hits, query.recall);
    }
}

#define CASE(name) static void name(__attribute__((unused)) void **state)

static void check_through_changes(cloud cloud) {
    znear_index *indexes[] = {settled(&cloud, "auto"), settled(&cloud, "kmeans"), settled(&cloud, "forest")};
    set_context("fresh");
    check_recalls(indexes, COUNT_OF(indexes), &cloud, 100);
    for (int lots = 1; lots < 100; lots *= 3) {
        set_context("a filter that passes %d%%", lots);
        check_recalls(indexes, COUNT_OF(indexes), &cloud, lots);
    }

    size_t dimension = (size_t)cloud.space.dimension; /* The new points, and half the queries, are from new clusters. */
    for (size_t i = 0; i < cloud.count / 2; i++) draw_vector(&cloud, 1, cloud.points + i * dimension);
    for (size_t i = 0; i < QUERIES / 2; i++) draw_vector(&cloud, 1, cloud.queries + i * dimension);
    for (size_t i = 0; i < COUNT_OF(indexes); i++) put_cloud(indexes[i], &cloud, cloud.count / 2);
    set_context("half replaced");
    cloud.may_be_exact = true; /* A query among many deleted points takes the exact path. */
    check_recalls(indexes, COUNT_OF(indexes), &cloud, 100);
    cloud.may_be_exact = false;
    for (size_t i = 0; i < COUNT_OF(indexes); i++) assert_ok(znear_settle(indexes[i]));
    set_context("rebuilt");
    check_recalls(indexes, COUNT_OF(indexes), &cloud, 100);
    for (size_t i = 0; i < COUNT_OF(indexes); i++) znear_index_free(indexes[i]);
    cloud_free(&cloud);
}

CASE(recall_holds_in_768_dimensions_under_cosine) {
    check_through_changes(cloud_new(ZNEAR_COSINE, 768, setting("ZNEAR_VECTORS", 6000)));
}

CASE(recall_holds_in_48_dimensions) {
    check_through_changes(cloud_new(ZNEAR_L2, 48, 20000));
}

static void check_and_free(cloud *cloud, int lots) {
    znear_index *indexes[] = {settled(cloud, "auto"), settled(cloud, "forest")};
    check_recalls(indexes, COUNT_OF(indexes), cloud, lots);
    znear_index_free(indexes[0]);
    znear_index_free(indexes[1]);
    cloud_free(cloud);
}

static cloud formless(int dimension, size_t count) {
    cloud made = cloud_new(ZNEAR_L2, dimension, count);
    for (size_t i = 0; i < count * dimension; i++) made.points[i] = (float)random_between(&made.random, 0, 1);
    for (size_t i = 0; i < (size_t)QUERIES * dimension; i++)
        made.queries[i] = (float)random_between(&made.random, 0, 1);
    return made;
}

/* In each of these, the points are poor stand-ins for the queries, or the codes for the points. */
CASE(recall_holds_among_copies_and_with_poor_codes_and_far_matches) {
    for (int jitter = 0; jitter < 2; jitter++) {
        set_context("copies, with a jitter of %d", jitter);
        cloud copies = formless(24, 24000);
        for (size_t i = (size_t)2000 * 24; i < copies.count * 24; i++)
            copies.points[i] =
                (float)(copies.points[i % ((size_t)2000 * 24)] + jitter * random_between(&copies.random, 0, 1e-3));
        check_and_free(&copies, 100);
    }
    set_context("one huge column");
    cloud flagged = formless(12, 60000);
    for (size_t i = 0; i < flagged.count; i++) flagged.points[i * 12] = (double)(i % 2) * 5000;
    flagged.may_be_exact = true;
    check_and_free(&flagged, 100);

    set_context("matches only far from the queries");
    cloud split = cloud_new(ZNEAR_L2, 32, 20000);
    for (size_t i = 0; i < split.count; i++) split.lots[i] = i % 2 == 0 ? 0 : 99;
    for (size_t i = 0; i < split.count; i += 2) draw_vector(&split, 1, split.points + i * 32);
    check_and_free(&split, 50);
}

/* ---- Groups of queries that are not like the points as a whole ---- */

static void draw_queries(cloud *self, uint64_t family) {
    for (size_t i = 0; i < QUERIES; i++) draw_vector(self, family, self->queries + i * self->space.dimension);
}

/* Gives the cloud the tenth of some queries whose neighbours are nearest, or farthest. */
static void pick_tenth(cloud *self, znear_index *index, const double *queries, bool densest) {
    enum { DRAWN = 10 * QUERIES };

    size_t dimension = (size_t)self->space.dimension, picked = 0;
    assert_ok(znear_nearest(znear_live(index), &(znear_query){K}, queries, DRAWN, &results));
    for (size_t query = 0; query < DRAWN; query++) {
        size_t nearer = 0;
        for (size_t other = 0; other < DRAWN; other++)
            nearer += results.distances[other * K + K - 1] < results.distances[query * K + K - 1];
        if (densest ? nearer < QUERIES : nearer >= DRAWN - QUERIES)
            memcpy(self->queries + picked++ * dimension, queries + query * dimension, dimension * sizeof(double));
    }
    assert_int_equal(picked, QUERIES);
}

static void check_groups(znear_metric metric, const char *kind) {
    enum { OLD = 12000, DIMENSION = 96 };

    cloud cloud = cloud_new(metric, DIMENSION, OLD + 1000);
    cloud.may_be_exact = true; /* A query that is far from everything may come to the exact path. */
    for (size_t i = OLD; i < cloud.count; i++) draw_vector(&cloud, i < OLD + 150 ? 1 : 2, cloud.points + i * DIMENSION);
    cloud.count = OLD;
    znear_index *index = settled(&cloud, kind);

    static double drawn[10 * QUERIES * DIMENSION];
    for (size_t at = 0; at < COUNT_OF(drawn); at += DIMENSION) draw_vector(&cloud, 0, drawn + at);
    for (int densest = 0; densest < 2; densest++) {
        set_context("metric %d, the %s tenth", metric, densest ? "densest" : "sparsest");
        pick_tenth(&cloud, index, drawn, densest);
        check_recalls(&index, 1, &cloud, 100);
    }
    set_context("metric %d, a family that was never stored", metric);
    draw_queries(&cloud, 3);
    check_recalls(&index, 1, &cloud, 100);

    for (uint64_t family = 1; family <= 2; family++) {
        cloud.count = family == 1 ? OLD + 150 : OLD + 1000;
        put_cloud(index, &cloud, cloud.count);
        assert_ok(znear_settle(index));
        assert_int_equal(info_of(index).pending, 0);
        set_context("metric %d, late family %d", metric, (int)family);
        draw_queries(&cloud, family);
        check_recalls(&index, 1, &cloud, 100);
        set_context("metric %d, the points of late family %d", metric, (int)family);
        memcpy(cloud.queries, cloud.points + (cloud.count - QUERIES) * DIMENSION, sizeof(double[QUERIES][DIMENSION]));
        check_recalls(&index, 1, &cloud, 100);
    }
    znear_index_free(index);
    cloud_free(&cloud);
}

CASE(recall_holds_for_each_group_of_queries) {
    check_groups(ZNEAR_L2, "auto");
    check_groups(ZNEAR_COSINE, "auto");
    check_groups(ZNEAR_DOT, "auto");
    check_groups(ZNEAR_L2, "forest");
    check_groups(ZNEAR_DOT, "forest");
}

/* A few long vectors are the answers to most queries, though no cell's centre is near them. */
CASE(recall_holds_under_dot_with_a_few_long_vectors) {
    for (size_t every = 50; every <= 5000; every *= 10) {
        set_context("one in %zu", every);
        cloud cloud = cloud_new(ZNEAR_DOT, 64, 20000);
        for (size_t row = 0; row < cloud.count; row += every) {
            draw_vector(&cloud, 1 + row, cloud.points + row * 64);
            for (size_t axis = 0; axis < 64; axis++) cloud.points[row * 64 + axis] *= 8;
        }
        cloud.may_be_exact = true;
        check_and_free(&cloud, 100);
    }
}

CASE(every_kernel_and_size_of_code_keeps_the_recall) {
    static const char *const kernels[] = {"baseline", "avx2", "avx512"};
    static const int dimensions[] = {18, 100, 240, 410};
    for (size_t i = 0; i < COUNT_OF(dimensions) * COUNT_OF(kernels); i++) {
        set_context("%d dimensions on %s", dimensions[i / 3], kernels[i % 3]);
        znear_index *index;
        setenv("ZNEAR_KERNEL", kernels[i % 3], true);
        if (znear_index_new(&(znear_config){20}, &index) != ZNEAR_OK) continue;
        znear_index_free(index);
        cloud cloud = cloud_new(ZNEAR_L2, dimensions[i / 3], 2100);
        index = settled(&cloud, "auto");
        check_recalls(&index, 1, &cloud, 100);
        znear_index_free(index);
        cloud_free(&cloud);
    }
    unsetenv("ZNEAR_KERNEL");
}

CASE(a_rough_stream_is_lazy_nearly_sorted_and_whole) {
    cloud cloud = cloud_new(ZNEAR_L2, 32, 20000);
    znear_index *index = settled(&cloud, "kmeans");
    double kth[QUERIES];
    find_kth(&cloud, 100, kth);
    size_t hits = 0, examined = 0;
    for (size_t query = 0; query < QUERIES; query++) {
        znear_stream *stream;
        assert_ok(znear_stream_nearest(znear_live(index), &(znear_query){.recall = 0.9}, cloud.queries + query * 32,
                                       &stream));
        assert_ok(znear_stream_next(stream, K, &results));
        hits += count_hits(&cloud, query, 0, kth[query]);
        examined += results.points_examined;
        if (query == 0) {
            size_t steps_back = 0;
            assert_ok(znear_stream_next(stream, SIZE_MAX, &results));
            for (size_t row = 1; row < results.count; row++)
                steps_back += results.distances[row] < results.distances[row - 1];
            assert_true(results.end && results.count == cloud.count - K && steps_back < 10);
        }
        znear_stream_free(stream);
    }
    expect(hits >= QUERIES * K * 88 / 100 && examined < QUERIES * cloud.count / 5, "%zu hits for %zu", hits, examined);
    znear_index_free(index);
    cloud_free(&cloud);
}

CASE(training_passes_to_a_new_index_and_is_renewed_as_it_grows) {
    cloud cloud = cloud_new(ZNEAR_L2, 24, 9000);
    znear_config config = {24, .rebuilds_in_tidy = true};
    znear_index *first = new_index(config), *second = new_index(config);
    for (size_t count = 1000, trainings = 0; count <= 9000; count *= 3, trainings++) {
        put_cloud(first, &cloud, count);
        assert_ok(znear_settle(first));
        assert_int_equal(info_of(first).trainings, trainings);
    }
    znear_text training = info_of(first).training;
    char *damaged = memcpy(malloc(training.size), training.bytes, training.size);
    damaged[training.size / 2] ^= 1;
    put_cloud(second, &cloud, cloud.count);
    assert_ok(znear_restore_training(second, (znear_text){damaged, training.size}));
    assert_ok(znear_restore_training(second, (znear_text){training.bytes, training.size - 1}));
    assert_int_equal(info_of(second).trainings, 0);
    assert_ok(znear_restore_training(second, training));
    check_recalls(&first, 1, &cloud, 100);
    assert_ok(znear_settle(second));
    assert_int_equal(info_of(second).trainings, 2);
    assert_memory_equal(info_of(second).training.bytes, training.bytes, training.size);
    check_recalls(&second, 1, &cloud, 100);
    znear_index_free(first);
    znear_index_free(second);
    free(damaged);
    cloud_free(&cloud);
}

/* Over 2,048 centres get a tier of their own. */
CASE(a_tree_of_several_tiers_keeps_its_recall) {
    cloud cloud = cloud_new(ZNEAR_L2, 8, 160000);
    znear_index *index = settled(&cloud, "kmeans");
    check_recalls(&index, 1, &cloud, 100);
    assert_ok(znear_nearest(znear_live(index), &(znear_query){K, .recall = 0.9}, cloud.queries, QUERIES, &results));
    assert_true(results.points_examined < QUERIES * UINT64_C(3000));
    znear_index_free(index);
    cloud_free(&cloud);
}

CASE(points_and_queries_are_rounded_alike_and_every_kernel_agrees) {
    static const char *const kernels[] = {"baseline", "avx2", "avx512"};
    static double point[ZNEAR_MAX_DIMENSION + 1];
    for (int axis = 0; axis <= ZNEAR_MAX_DIMENSION; axis++) point[axis] = 0.1 * sin(axis);
    for (int turn = 0; turn < 4; turn++) {
        double distance = 0;
        znear_config config = {ZNEAR_MAX_DIMENSION - turn / 2 * 5, turn % 2 == 0 ? ZNEAR_L2 : ZNEAR_COSINE,
                               .precision = ZNEAR_SINGLE_PRECISION};
        for (size_t kernel = 0; kernel < COUNT_OF(kernels); kernel++) {
            znear_index *index;
            setenv("ZNEAR_KERNEL", kernels[kernel], true);
            if (znear_index_new(&config, &index) != ZNEAR_OK) continue;
            assert_ok(znear_put(index, 1, point));
            assert_ok(znear_put(index, 2, point + 1));
            assert_ok(znear_nearest(znear_live(index), &(znear_query){2, .select.points = true}, point, 1, &results));
            assert_true(results.distances[0] == 0 && results.points[1] == (float)point[1]);
            if (kernel == 0) distance = results.distances[1];
            assert_true(results.distances[1] == distance && distance > 0);
            znear_index_free(index);
        }
    }
    unsetenv("ZNEAR_KERNEL");
    znear_index *index =
        new_index((znear_config){2, ZNEAR_COSINE, .kind = "kmeans", .precision = ZNEAR_SINGLE_PRECISION});
    assert_refused(znear_put(index, 1, POINT(1e39, 0)), ZNEAR_EINVAL, "stores floats");
    assert_refused(znear_put(index, 1, POINT(1e-60, 0)), ZNEAR_EINVAL, "zero vector");
    znear_index_free(index);
}

static int release_results(void **state) {
    znear_results_release(&results);
    return state == NULL;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(recall_holds_in_768_dimensions_under_cosine),
        cmocka_unit_test(recall_holds_in_48_dimensions),
        cmocka_unit_test(recall_holds_among_copies_and_with_poor_codes_and_far_matches),
        cmocka_unit_test(recall_holds_for_each_group_of_queries),
        cmocka_unit_test(recall_holds_under_dot_with_a_few_long_vectors),
        cmocka_unit_test(every_kernel_and_size_of_code_keeps_the_recall),
        cmocka_unit_test(a_rough_stream_is_lazy_nearly_sorted_and_whole),
        cmocka_unit_test(training_passes_to_a_new_index_and_is_renewed_as_it_grows),
        cmocka_unit_test(a_tree_of_several_tiers_keeps_its_recall),
        cmocka_unit_test(points_and_queries_are_rounded_alike_and_every_kernel_agrees),
    };
#if defined(ZNEAR_SANITIZED) || defined(EMULATED)
    cmocka_set_skip_filter("recall_holds_*"); /* They take minutes, on code that the others run too. */
#endif
    return cmocka_run_group_tests(tests, NULL, release_results);
}
