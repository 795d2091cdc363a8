/* What each low-dimensional kind promises beyond the conformance suite: its worst cases, and that it does its own work.
 */
#include "support/oracle.h"
#include "znear_host.h"

enum { MOST = 30000 };

static double points[MOST * 4];
static znear_results results;

static znear_index *settled(znear_config config, size_t count) {
    config.rebuilds_in_tidy = true;
    znear_index *index = new_index(config);
    assert_ok(write_one(index, (znear_change){.count = count, .points = points}));
    assert_ok(znear_settle(index));
    assert_int_equal(info_of(index).pending, 0);
    return index;
}

static double true_nearest(const oracle_space *space, size_t count, const double *from) {
    long double least = INFINITY;
    for (size_t i = 0; i < count; i++)
        least = fminl(least, oracle_distance(space, from, points + i * space->dimension));
    return (double)least;
}

static double nearest(znear_index *index, znear_query query, const double *from) {
    assert_ok(znear_nearest(znear_live(index), &query, from, 1, &results));
    return results.distances[0];
}

#define CASE(name) static void name(__attribute__((unused)) void **state)

/* The few points of a small example would share a leaf, so a crowd lies around them, all too far to be an answer. */
static void check_shifted(oracle_space space, const double *given, size_t count, const double *query, double factor,
                          double spread) {
    randomness random = {5};
    size_t dimension = (size_t)space.dimension;
    memcpy(points, given, count * dimension * sizeof *points);
    double truth = true_nearest(&space, count, query);
    while (count < MOST) {
        for (size_t axis = 0; axis < dimension; axis++)
            points[count * dimension + axis] = query[axis] + random_between(&random, -spread, spread);
        count += oracle_distance(&space, query, points + count * dimension) > 1.01 * factor * truth;
    }
    znear_index *index = settled((znear_config){space.dimension, space.metric, .kind = "shifted"}, count);
    double found = nearest(index, (znear_query){.k = 1}, query);
    assert_int_equal(results.exact_path, 0);
    expect(found <= factor * truth, "the answer is %g away, and the nearest %g", found, truth);
    znear_method method;
    znear_explain(znear_live(index), &method);
    assert_near(method.factor, factor, factor / 1000);
    assert_true(results.guarantee == ZNEAR_FACTOR && results.bound == method.factor);
    assert_true(nearest(index, (znear_query){.k = 1, .eps = 0.01}, query) <= 1.01 * truth && results.exact_path == 0);
    znear_index_free(index);
}

CASE(shifts_in_the_plane_promise_2m_and_not_d_plus_1) {
    check_shifted((oracle_space){ZNEAR_LINF, 0, 2}, POINT(42, 21, 63, 0, 0, 63), 3, POINT(48, 27), 6, 400);
}

/* With only four shifts, every grid would part this query from its neighbour. */
CASE(an_odd_dimension_takes_one_shift_more) {
    const double *given = POINT(63, 127, 191, 0, 255, 0, 191, 0, 0, 255, 0, 0);
    check_shifted((oracle_space){ZNEAR_LINF, 0, 3}, given, 4, POINT(64, 128, 192), 10, 100);
    check_shifted((oracle_space){ZNEAR_L2, 0, 3}, given, 4, POINT(64, 128, 192), 10 * sqrt(3), 200);
}

/* Each axis of the query lies on a high boundary of another order, which leaves one order to find the neighbour. */
CASE(the_last_order_finds_what_the_others_part) {
    for (int spared = 0; spared < 5; spared++) {
        double query[4], neighbour[4];
        for (int axis = 0; axis < 4; axis++) {
            query[axis] = 1024.0 * ((spared + 1 + axis) % 5) / 5 + 0.001;
            neighbour[axis] = query[axis] - 0.002;
        }
        set_context("sparing order %d", spared);
        check_shifted((oracle_space){ZNEAR_L2, 0, 4}, neighbour, 1, query, 20, 1);
    }
}

/* Half the queries lie between two points, where a wrong representative would show. */
static void check_diagram(znear_config config, size_t count, const char *shape) {
    oracle_space space = {ZNEAR_L2, 0, config.dimension};
    randomness random = {9};
    config.kind = "voronoi";
    znear_index *index = settled(config, count);
    size_t queries = 1500, exact_path = 0, inexact = 0;
    for (size_t i = 0; i < queries; i++) {
        const double *a = points + random_below(&random, count) * space.dimension;
        const double *b = points + random_below(&random, count) * space.dimension;
        double query[4], share = i % 2 == 0 ? 0.5 : pow(random_between(&random, 0, 1), 3);
        for (int axis = 0; axis < space.dimension; axis++) query[axis] = a[axis] + share * (b[axis] - a[axis]);
        double truth = true_nearest(&space, count, query), found = nearest(index, (znear_query){.k = 1}, query);
        expect(found <= truth * (1 + config.tuning.eps), "%s in %d-D: %g for %g", shape, space.dimension, found, truth);
        exact_path += results.exact_path;
        inexact += found > truth * (1 + 1e-12);
    }
    expect(exact_path <= queries / 100 && inexact > 0, "%s in %d-D: %zu took the exact path, and %zu were inexact",
           shape, space.dimension, exact_path, inexact);
    znear_index_free(index);
}

CASE(the_diagram_keeps_its_eps_and_answers_by_itself) {
    randomness random = {3};
    for (int dimension = 2; dimension <= 4; dimension++) {
        size_t count = dimension < 4 ? 800 : 200;
        for (size_t i = 0; i < count * dimension; i++) points[i] = 5e6 + random_between(&random, 0, 1);
        check_diagram((znear_config){dimension, .tuning = {.eps = 0.2}}, count, "a cube far from the origin");
        check_diagram((znear_config){dimension, .tuning = {.eps = 2, .facets = 2}}, count, "two facets");
        for (size_t i = 0; i < count * dimension; i++)
            points[i] = (double)(i / dimension % 7 * (1 + i % dimension) % 5) + random_between(&random, 0, 1e-3);
        check_diagram((znear_config){dimension, .tuning = {.eps = 0.1}}, count, "tight clusters");
    }
    for (size_t i = 0; i < 1000; i++) {
        points[2 * i] = cos((double)i);
        points[2 * i + 1] = sin((double)i);
    }
    check_diagram((znear_config){2, .tuning = {.eps = 0.05}}, 1000, "a circle");
}

CASE(each_structure_prunes) {
    static const char *const kinds[] = {"array", "shifted", "kdtree", "voronoi"};
    randomness random = {1};
    for (size_t i = 0; i < 2 * (size_t)MOST; i++)
        points[i] = random_between(&random, -1, 1) * (i % 200 == 2 && i > 2010 ? 1e30 : i < 4 ? 1e100 : 1);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        set_context("%s", kinds[i]);
        znear_index *index = settled((znear_config){2, .kind = kinds[i]}, MOST);
        assert_ok(znear_nearest(znear_live(index), &(znear_query){.k = 1}, points + 4, 1000, &results));
        expect(results.exact_path <= 10 && results.points_examined < 150 * UINT64_C(1000), "%zu points, %zu exact",
               (size_t)results.points_examined, (size_t)results.exact_path);
        znear_stream *stream;
        assert_ok(znear_stream_nearest(znear_live(index), &(znear_query){0}, POINT(0.3, 0.2), &stream));
        assert_ok(znear_stream_next(stream, 3, &results));
        expect(results.points_examined < 500, "a stream read %zu points", (size_t)results.points_examined);
        znear_stream_free(stream);
        znear_range ball = {{ZNEAR_BALL, 1, POINT(0.3, 0.2), POINT(0.5)}};
        assert_ok(znear_total(znear_live(index), &ball, ZNEAR_COUNT, (znear_text){0}, &results));
        expect(results.counts[0] > MOST / 6 && results.points_examined < results.counts[0], "%zu points",
               (size_t)results.points_examined);
        znear_index_free(index);
    }
}

CASE(a_sample_is_even_and_cheap_and_a_trail_holds_the_answers) {
    static const char *const kinds[] = {"morton", "array", "kdtree"};
    randomness random = {2};
    for (size_t i = 0; i < 2 * (size_t)MOST; i++) points[i] = random_between(&random, 0, 1);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        set_context("%s", kinds[i]);
        znear_index *index = settled((znear_config){2, .kind = kinds[i]}, MOST);
        znear_range half = {{ZNEAR_BOX, 1, .lows = POINT(0, 0), POINT(0.5, 1)}, .select.points = true, .sample = 100};
        znear_stream *stream;
        assert_ok(znear_stream_range(znear_live(index), &half, &stream));
        assert_ok(znear_stream_next(stream, SIZE_MAX, &results));
        size_t low = 0;
        for (size_t row = 0; row < results.count; row++) {
            assert_true(results.points[2 * row] <= 0.5);
            low += results.points[2 * row + 1] < 0.5;
        }
        expect(results.count > 95 && results.count <= 100 && low > 40 && low < 60 && results.points_examined < MOST / 2,
               "%zu of %zu are low, after %zu points", low, results.count, (size_t)results.points_examined);
        znear_stream_free(stream);

        nearest(index, (znear_query){.k = 50, .select = {.points = true, .blocks = true}}, POINT(0.3, 0.3));
        assert_true(results.block_count >= 2 && results.block_count < 20);
        for (size_t row = 0; row < results.count; row++) {
            bool held = false;
            for (size_t block = 0; block < results.block_count; block++)
                held |= oracle_in_box(&(oracle_space){ZNEAR_L2, 0, 2}, results.points + 2 * row,
                                      results.block_lows + 2 * block, results.block_highs + 2 * block);
            assert_true(held);
        }
        znear_index_free(index);
    }
}

CASE(the_array_stores_little_but_its_points) {
    randomness random = {1};
    for (size_t i = 0; i < 3 * (size_t)MOST; i++) points[i] = random_between(&random, -1, 1);
    znear_index *index = settled((znear_config){3, .kind = "array"}, MOST);
    znear_info info = info_of(index);
    assert_true(info.bytes - info.spare_bytes < MOST * (size_t)(24 + 8 + 14));
    znear_index_free(index);
}

static size_t a_megabyte(void *unused) {
    return (1 << 20) + (size_t)unused;
}

CASE(a_diagram_keeps_within_the_room_it_is_given) {
    randomness random = {4};
    for (size_t i = 0; i < 4 * (size_t)2000; i++) points[i] = random_between(&random, 0, 1);
    znear_index *index = settled((znear_config){4, .kind = "voronoi", .tuning.facets = 4, .room = a_megabyte}, 2000);
    assert_true(info_of(index).bytes - info_of(index).spare_bytes < 1 << 20);
    for (size_t i = 0; i < 100; i++) {
        const double *query = points + 4 * i + 1;
        assert_true(nearest(index, (znear_query){.k = 1}, query) <=
                    1.1 * true_nearest(&(oracle_space){ZNEAR_L2, 0, 4}, 2000, query));
    }
    znear_index_free(index);
}

CASE(a_kind_refuses_what_it_cannot_serve) {
    static const struct {
        znear_config config;
        const char *words;
    } refused[] = {
        {{17, .kind = "morton"}, "1 to 16"},
        {{9, .kind = "shifted"}, "1 to 8"},
        {{65, .kind = "kdtree"}, "1 to 64"},
        {{5, .kind = "voronoi"}, "1 to 4"},
        {{4097}, "1 to 4096"},
        {{2, ZNEAR_GEO, .kind = "voronoi"}, "only the metric l2"},
        {{65, ZNEAR_L1}, "l2 and cosine"},
        {{2, .kind = "voronoi", .tuning.eps = NAN}, "0.001 to 100"},
        {{2, .kind = "voronoi", .tuning.facets = 65}, "2 to 64"},
        {{2, .tuning.eps = 0.1}, "no setting `eps`"},
        {{20, .kind = "kmeans", .tuning.trees = 2}, "no setting `trees`"},
        {{20, .kind = "forest", .tuning.trees = -1}, "1 to 32"},
        {{20, .tuning.recall = 1.5}, "at most 1"},
        {{2, .kind = "octree"}, "morton, array, shifted, kdtree, voronoi, forest, kmeans, auto"},
    };

    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        znear_index *index;
        assert_int_not_equal(znear_index_new(&refused[i].config, &index), ZNEAR_OK);
        assert_contains(znear_error(), refused[i].words);
    }
}

static int release_results(void **state) {
    znear_results_release(&results);
    return state == NULL;
}

/* Each row in turn, since the first, the last and those at a page's edge are stored differently. */
static void a_one_row_write_that_is_taken_back_leaves_every_point(void **state) {
    enum { COUNT = 35 };

    static const znear_action actions[] = {ZNEAR_DELETE, ZNEAR_PUT};
    uint64_t ids[COUNT];
    znear_results results = {0};
    (void)state;
    for (size_t kind = 0; znear_kind_name(kind) != NULL; kind++) {
        znear_index *index = new_index((znear_config){2, .kind = znear_kind_name(kind), .rebuilds_in_tidy = true});
        for (size_t count = 1; count <= COUNT; count++) {
            ids[count - 1] = count;
            assert_ok(znear_put(index, count, POINT((double)count, 1)));
            if (count == 1) assert_ok(znear_settle(index));
            for (size_t i = 0; i < 2 * count; i++) {
                set_context("%s, %zu points, write %zu", znear_kind_name(kind), count, i);
                znear_change change = {actions[i % 2], 1, {&ids[i / 2]}, i % 2 ? POINT(0, 7) : NULL};
                assert_ok(znear_prepare(index, &(znear_batch){&change, 1}, NULL));
                znear_abort(index);
                assert_ok(znear_get(index, (znear_ids){ids}, count, &(znear_select){0}, &results));
                expect(results.count == count, "%zu points are left", results.count);
            }
        }
        assert_ok(znear_check(index));
        znear_index_free(index);
    }
    znear_results_release(&results);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_one_row_write_that_is_taken_back_leaves_every_point),
        cmocka_unit_test(shifts_in_the_plane_promise_2m_and_not_d_plus_1),
        cmocka_unit_test(an_odd_dimension_takes_one_shift_more),
        cmocka_unit_test(the_last_order_finds_what_the_others_part),
        cmocka_unit_test(the_diagram_keeps_its_eps_and_answers_by_itself),
        cmocka_unit_test(each_structure_prunes),
        cmocka_unit_test(a_sample_is_even_and_cheap_and_a_trail_holds_the_answers),
        cmocka_unit_test(the_array_stores_little_but_its_points),
        cmocka_unit_test(a_diagram_keeps_within_the_room_it_is_given),
        cmocka_unit_test(a_kind_refuses_what_it_cannot_serve),
    };
    return cmocka_run_group_tests(tests, NULL, release_results);
}
