/* Small inputs of the kinds that have broken other spatial indexes. A tiny input fits in one block, so each case runs
 * alone and again among fillers that lie beyond its answers. Ids are letters; geo points are lat, lon. */
#include "support/engine.h"

enum { FILLER = 1000000, FILLERS = 3000 };

static bool crowded;
static znear_index *the_index;
static znear_results results;
static int64_t now;

static int alone(void **state) {
    (void)state;
    crowded = false;
    now = 1000;
    return 0;
}

static int among_fillers(void **state) {
    alone(state);
    crowded = true;
    return 0;
}

static int finish(void **state) {
    (void)state;
    znear_status status = the_index != NULL ? znear_check(the_index) : ZNEAR_OK;
    znear_index_free(the_index);
    the_index = NULL;
    znear_results_release(&results);
    return status;
}

static void put(uint64_t id, const double *point) {
    assert_ok(znear_put(the_index, id, point));
}

/* Dimension 0 is geo. The fillers lie within 1 of `far` on each axis. */
static void start(int dimension, const double *far) {
    assert_int_equal(finish(NULL), 0);
    the_index = new_index((znear_config){.dimension = dimension,
                                         .metric = dimension == 0 ? ZNEAR_GEO : ZNEAR_L2,
                                         .clock = read_fake_clock,
                                         .clock_context = &now});
    randomness random = {1};
    for (int i = 0; crowded && i < FILLERS; i++) {
        double point[3];
        for (int axis = 0; axis < (dimension == 0 ? 2 : dimension); axis++)
            point[axis] = far[axis] + random_between(&random, -1, 1);
        put(FILLER + i, point);
    }
}

#define FAR POINT(-1e7, 1e7, 1e7)

static size_t stored(void) {
    return info_of(the_index).stored - (crowded ? FILLERS : 0);
}

static void ask(znear_query query, const double *from) {
    assert_ok(znear_nearest(znear_live(the_index), &query, from, 1, &results));
}

static void assert_answer(size_t row, uint64_t id, double distance, double tolerance) {
    assert_true(row < results.count);
    assert_int_equal(results.ids[row], id);
    assert_near(results.distances[row], distance, tolerance);
}

static void take(znear_stream *stream, size_t count) {
    assert_ok(znear_stream_next(stream, count, &results));
    znear_stream_free(stream);
}

static void take_nearest(znear_query query, const double *from, size_t count) {
    znear_stream *stream;
    assert_ok(znear_stream_nearest(znear_live(the_index), &query, from, &stream));
    take(stream, count);
}

/* Lists and counts a region, and returns the count. `letters` are the ids to be found there, fillers aside. */
static size_t assert_region(znear_regions region, const char *letters) {
    znear_stream *stream;
    assert_ok(znear_stream_range(znear_live(the_index), &(znear_range){region}, &stream));
    take(stream, SIZE_MAX);
    size_t listed = results.count, lettered = 0;
    for (size_t row = 0; letters != NULL && row < listed; row++)
        if (results.ids[row] < FILLER) {
            lettered++;
            assert_non_null(strchr(letters, (int)results.ids[row]));
        }
    assert_int_equal(lettered, letters != NULL ? strlen(letters) : 0);
    assert_ok(znear_total(znear_live(the_index), &(znear_range){region}, ZNEAR_COUNT, (znear_text){0}, &results));
    assert_int_equal(results.counts[0], listed);
    return listed;
}

#define BALL(centre, radius) ((znear_regions){ZNEAR_BALL, 1, centre, POINT(radius)})

#define CASE(name) static void name(__attribute__((unused)) void **state)

CASE(neighbours_are_ranked_by_ground_distance) {
    start(0, POINT(60, 0));
    put('a', POINT(70, 2));
    put('b', POINT(71, 0));
    ask((znear_query){.k = 1}, POINT(70, 0));
    assert_answer(0, 'a', 76058.5, 0.05);
    ask((znear_query){.k = 2}, POINT(70, 0));
    assert_answer(1, 'b', 111195.1, 0.05);
}

CASE(a_larger_radius_never_finds_less) {
    start(0, POINT(0, 170));
    put('a', POINT(0, 11));
    put('b', POINT(0, -100));
    put('c', POINT(0, -170));
    assert_int_equal(assert_region(BALL(POINT(0, 10), 200e3), "a"), 1);
    assert_int_equal(assert_region(BALL(POINT(0, 10), 13000e3), "ab"), 2);
    assert_region(BALL(POINT(0, 10), 21000e3), "abc");
    assert_region(BALL(POINT(0, 10), 45000e3), "abc");
    take_nearest((znear_query){0}, POINT(0, 10), SIZE_MAX);
    assert_answer(0, 'a', 111195.1, 0.05);
    assert_answer(1, 'b', 12231458.8, 0.05);
    assert_answer(results.count - 1, 'c', 20015114.4, 0.05);
}

CASE(searches_cross_the_180th_meridian) {
    start(0, POINT(0, 170));
    put('a', POINT(0, -179.9));
    put('b', POINT(0, 179));
    put('c', POINT(0, 0));
    ask((znear_query){.k = 2}, POINT(0, 179.9));
    assert_answer(0, 'a', 22239.0, 0.05);
    assert_answer(1, 'b', 100075.6, 0.05);
    assert_int_equal(
        assert_region((znear_regions){ZNEAR_BOX, 1, .lows = POINT(-1, 179.5), .highs = POINT(1, -179.5)}, "a"), 1);
}

CASE(coordinates_at_the_limit_are_kept_and_past_it_refused) {
    start(0, POINT(12, 178));
    put('a', POINT(10, 180));
    put('n', POINT(90, 180));
    assert_refused(znear_put(the_index, 'x', POINT(90.5, 0)), ZNEAR_EINVAL, "row 0: latitude 90.5");
    assert_refused(znear_put(the_index, 'x', POINT(0, -180.001)), ZNEAR_EINVAL, "longitude");
    assert_ok(znear_get(the_index, (znear_ids){&(uint64_t){'a'}}, 1, &(znear_select){.points = true}, &results));
    assert_memory_equal(results.points, POINT(10, 180), 2 * sizeof(double));
    assert_region(BALL(POINT(10, -180), 1), "a");
    assert_region(BALL(POINT(90, 0), 1), "n");
    ask((znear_query){.k = 5, .capped = true, .within = 1}, POINT(90, 0));
    assert_int_equal(results.count, 1);
    assert_answer(0, 'n', 0, 0);
}

CASE(nan_and_infinity_are_refused) {
    start(2, FAR);
    assert_refused(znear_put(the_index, 500, POINT(NAN, 1)), ZNEAR_EINVAL, "coordinate 0");
    assert_refused(znear_put(the_index, 501, POINT(1, INFINITY)), ZNEAR_EINVAL, "coordinate 1");
    for (int i = 0; i < 100; i++) put(i, POINT(i, 0));
    assert_refused(znear_nearest(znear_live(the_index), &(znear_query){.k = 1}, POINT(NAN, 0), 1, &results),
                   ZNEAR_EINVAL, "query 0");
    assert_int_equal(stored(), 100);
    ask((znear_query){.k = 1}, POINT(3.2, 0));
    assert_answer(0, 3, 0.2, 1e-15);
}

CASE(huge_coordinates_are_refused_or_right) {
    start(2, POINT(-9e149, 0));
    for (int i = 0; i < 100; i++)
        assert_refused(znear_put(the_index, i, POINT(1.2e308 + i * 4e305, 0)), ZNEAR_EINVAL, "1e150");
    assert_refused(znear_put(the_index, 'b', POINT(2e200, 0)), ZNEAR_EINVAL, "1e150");
    assert_int_equal(stored(), 0);
    put('a', POINT(3e149, 0));
    put('b', POINT(2e149, 0));
    ask((znear_query){.k = 1}, POINT(0, 0));
    assert_answer(0, 'b', 2e149, 0);
}

static void assert_first_every_way(const double *from, uint64_t id, double distance) {
    ask((znear_query){.k = 1}, from);
    assert_answer(0, id, distance, 1e-7);
    ask((znear_query){.k = 5}, from);
    assert_answer(0, id, distance, 1e-7);
    take_nearest((znear_query){0}, from, 1);
    assert_answer(0, id, distance, 1e-7);
}

CASE(the_nearest_is_the_same_however_it_is_loaded_or_asked) {
    double grid[125][3];
    uint64_t ids[125];
    for (int i = 0; i < 125; i++) {
        int x = i / 25, y = i / 5 % 5, z = i % 5;
        ids[i] = i;
        grid[i][0] = x * 0.1;
        grid[i][1] = y * 0.1;
        grid[i][2] = z * 0.1;
    }
    for (int bulk = 0; bulk < 2; bulk++) {
        start(3, FAR);
        if (bulk) assert_ok(write_one(the_index, (znear_change){.count = 125, .ids = {ids}, .points = grid[0]}));
        for (int i = 0; !bulk && i < 125; i++) put(i, grid[i]);
        assert_first_every_way(POINT(0.21, 0.19, 0.32), 2 * 25 + 2 * 5 + 3, 0.0244949);
        for (int i = 0; i < 125; i++) assert_first_every_way(grid[i], i, 0);
    }
}

CASE(a_radius_is_not_squared) {
    start(2, FAR);
    put('a', POINT(0.4, 0));
    put('b', POINT(0.6, 0));
    put('c', POINT(3, 0));
    assert_region(BALL(POINT(0, 0), 0.5), "a");
    assert_region(BALL(POINT(0, 0), 4), "abc");
    ask((znear_query){.k = 9, .capped = true, .within = 4}, POINT(0, 0));
    assert_int_equal(results.count, 3);
    assert_answer(0, 'a', 0.4, 0);
    assert_answer(1, 'b', 0.6, 0);
    assert_answer(2, 'c', 3, 0);
}

CASE(a_distance_cap_keeps_what_is_within_it) {
    start(2, FAR);
    put('a', POINT(2, 2));
    put('b', POINT(2, 2.25));
    put('c', POINT(9, 9));
    ask((znear_query){.k = 3, .capped = true, .within = 0.5}, POINT(2, 2));
    assert_int_equal(results.count, 2);
    assert_answer(0, 'a', 0, 0);
    assert_answer(1, 'b', 0.25, 0);
}

CASE(points_on_a_line_split) {
    start(3, FAR);
    for (int i = 0; i < 300; i++) put(i, POINT(-7, i / 2.0, 0));
    ask((znear_query){.k = 2}, POINT(-7, 10.1, 0));
    assert_answer(0, 20, 0.1, 1e-14);
    assert_answer(1, 21, 0.4, 1e-14);
}

CASE(points_share_a_place) {
    start(2, FAR);
    put('a', POINT(4, 4));
    put('b', POINT(4, 4));
    put('c', POINT(4, 4));
    assert_region(BALL(POINT(4, 4), 0), "abc");
    assert_ok(znear_delete(the_index, 'b', NULL));
    assert_region(BALL(POINT(4, 4), 0), "ac");
    ask((znear_query){.k = 9, .capped = true}, POINT(4, 4));
    assert_int_equal(results.count, 2);
    assert_answer(1, 'c', 0, 0);
}

CASE(no_phantoms_lie_at_the_origin) {
    start(3, FAR);
    znear_query five = {.k = 5, .capped = crowded, .within = crowded ? 1e6 : 0};
    ask(five, POINT(0, 0, 0));
    assert_int_equal(results.count, 0);
    put('a', POINT(1, 0, 0));
    put('b', POINT(0, 2, 0));
    ask(five, POINT(0, 0, 0));
    assert_int_equal(results.count, 2);
    assert_answer(0, 'a', 1, 0);
    assert_answer(1, 'b', 2, 0);
}

CASE(points_on_boundaries_can_be_deleted) {
    start(2, FAR);
    for (int i = 0; i < 100; i++) put(i, POINT(i % 5, floor(i / 5.0)));
    for (int j = 0; j < 100; j++) {
        bool found;
        assert_ok(znear_delete(the_index, 37 * j % 100, &found));
        assert_true(found);
        assert_int_equal(stored(), 99 - j);
    }
}

CASE(a_deleted_point_stays_deleted) {
    start(2, FAR);
    put(999, POINT(0, 0));
    assert_ok(znear_delete(the_index, 999, NULL));
    for (int i = 0; i < 300; i++) {
        put(i, POINT(10 + i, 0));
        ask((znear_query){.k = 1}, POINT(0, 0));
        assert_answer(0, 0, 10, 0);
    }
}

CASE(deletes_and_expiry_leave_k_answers) {
    for (int expire = 0; expire < 2; expire++) {
        start(2, FAR);
        for (uint64_t i = 1; i <= 200; i++)
            assert_ok(write_one(the_index, (znear_change){.count = 1,
                                                          .ids = {&i},
                                                          .points = POINT((double)i, 0),
                                                          .ttl_ms = expire && i <= 197 ? 5 : 0}));
        for (int i = 1; !expire && i <= 197; i++) assert_ok(znear_delete(the_index, i, NULL));
        now += 5;
        ask((znear_query){.k = 3}, POINT(0, 0));
        for (int row = 0; row < 3; row++) assert_answer(row, 198 + row, 198 + row, 0);
    }
}

CASE(no_size_is_special) {
    start(3, FAR);
    double reused[3] = {0, 1, 2};
    for (uint32_t i = 1; i <= 16385; i++) {
        reused[0] = i;
        put(i, reused);
        if ((i & (i - 1)) != 0 && (i & (i + 1)) != 0 && ((i - 1) & (i - 2)) != 0) continue;
        for (uint32_t id = 1; id <= i; id += i > 1 ? i - 1 : 1) {
            ask((znear_query){.k = 1, .select.points = true}, POINT(id, 1, 2));
            assert_answer(0, id, 0, 0);
            assert_memory_equal(results.points, POINT(id, 1, 2), sizeof reused);
        }
    }
}

static void put_with(uint64_t id, const double *point, znear_column field) {
    assert_ok(write_one(
        the_index, (znear_change){.count = 1, .ids = {&id}, .points = point, .columns = &field, .column_count = 1}));
}

CASE(the_filter_comes_before_the_limit) {
    start(2, FAR);
    for (int i = 1; i <= 101; i++)
        put_with(i, POINT(i <= 100 ? i : 500, 0),
                 (znear_column){TEXT("tag"), ZNEAR_TEXT, .texts = (znear_text[]){TEXT(i <= 100 ? "red" : "blue")}});
    ask((znear_query){.k = 1, .where = WHERE("tag = 'blue'")}, POINT(0, 0));
    assert_answer(0, 101, 500, 0);
}

CASE(pages_resume_from_the_token_as_printed) {
    start(0, POINT(0, 5));
    put('a', POINT(0, 0.01));
    put('b', POINT(0, 0.02));
    put('c', POINT(0, 0.03));
    char printed[600] = "";
    for (int page = 0; page < 3; page++) {
        ask(
            (znear_query){
                .k = 1, .paged = true, .after = TEXT(printed), .capped = crowded, .within = crowded ? 1e4 : 0},
            POINT(0, 0));
        assert_answer(0, 'a' + page, (POINT(1112.0, 2223.9, 3335.9))[page], 0.05);
        assert_int_equal(results.after.size == 0, page == 2);
        snprintf(printed, sizeof printed, "%.*s", (int)results.after.size, page < 2 ? results.after.bytes : "");
    }
}

CASE(a_stream_is_lazy_and_sorted_under_a_filter) {
    start(2, FAR);
    for (int64_t x = 0; x < 100; x++)
        for (int y = 0; y < 100; y++)
            put_with(100 * x + y, POINT((double)x, y), (znear_column){TEXT("x"), ZNEAR_INT, &x});
    ask((znear_query){.k = 3}, POINT(-1, -0.25));
    uint64_t blocks_for_three = results.blocks_examined;
    take_nearest((znear_query){0}, POINT(-1, -0.25), 3);
    assert_memory_equal(results.ids, ((uint64_t[]){0, 1, 100}), 3 * sizeof(uint64_t));
    assert_in_range(results.blocks_examined, 2, blocks_for_three + 2);
    take_nearest((znear_query){.where = WHERE("x >= 2")}, POINT(-1, -0.25), 3);
    assert_memory_equal(results.ids, ((uint64_t[]){200, 201, 202}), 3 * sizeof(uint64_t));
    assert_in_range(results.blocks_examined, 2, blocks_for_three + 3);
}

CASE(a_count_agrees_with_the_listing) {
    start(2, FAR);
    for (int i = 1; i <= 131073; i++) put(i, POINT(i, 0));
    assert_int_equal(assert_region(BALL(POINT(0, 0), 3.5), "\1\2\3"), 3);
    assert_int_equal(assert_region(BALL(POINT(0, 0), 1e6), NULL), 131073);
    assert_true(results.points_examined < 100); /* Whole blocks were counted. */
}

CASE(memory_follows_the_points_and_not_the_updates) {
    start(2, FAR);
    randomness random = {2};
    size_t warm = 0;
    for (uint64_t move = 0; move < 1000000; move++, now++) {
        uint64_t id = move % 10;
        const double *to = POINT(random_between(&random, -100, 100), random_between(&random, -100, 100));
        assert_ok(write_one(the_index, (znear_change){.count = 1, .ids = {&id}, .points = to, .ttl_ms = 86400000}));
        if (move == 10000) warm = info_of(the_index).bytes;
    }
    assert_int_equal(stored(), 10);
    assert_int_equal(info_of(the_index).bytes, warm);
    size_t reclaimed;
    assert_ok(znear_tidy(the_index, now + 86400000, SIZE_MAX, &reclaimed));
    assert_int_equal(reclaimed, 10);
}

#define BOTH_WAYS(name)                                                                                                \
    {#name, name, alone, finish}, {                                                                                    \
#name " among fillers", name, among_fillers, finish                                                            \
    }

int main(void) {
    const struct CMUnitTest tests[] = {
        BOTH_WAYS(neighbours_are_ranked_by_ground_distance),
        BOTH_WAYS(a_larger_radius_never_finds_less),
        BOTH_WAYS(searches_cross_the_180th_meridian),
        BOTH_WAYS(coordinates_at_the_limit_are_kept_and_past_it_refused),
        BOTH_WAYS(nan_and_infinity_are_refused),
        BOTH_WAYS(huge_coordinates_are_refused_or_right),
        BOTH_WAYS(the_nearest_is_the_same_however_it_is_loaded_or_asked),
        BOTH_WAYS(a_radius_is_not_squared),
        BOTH_WAYS(a_distance_cap_keeps_what_is_within_it),
        BOTH_WAYS(points_on_a_line_split),
        BOTH_WAYS(points_share_a_place),
        BOTH_WAYS(no_phantoms_lie_at_the_origin),
        BOTH_WAYS(points_on_boundaries_can_be_deleted),
        BOTH_WAYS(a_deleted_point_stays_deleted),
        BOTH_WAYS(deletes_and_expiry_leave_k_answers),
        BOTH_WAYS(no_size_is_special),
        BOTH_WAYS(the_filter_comes_before_the_limit),
        BOTH_WAYS(pages_resume_from_the_token_as_printed),
        BOTH_WAYS(a_stream_is_lazy_and_sorted_under_a_filter),
        BOTH_WAYS(a_count_agrees_with_the_listing),
        BOTH_WAYS(memory_follows_the_points_and_not_the_updates),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
