/* Many points at one position cost a search O(k + log n), and come by id. Work is judged by counters. */
#include "base/hash.h"
#include "support/engine.h"

enum { CROWD = 100000, OTHERS = 2000, POINTS = CROWD + OTHERS, ID_BYTES = 24, MOST_K = 300 };

/* Ids rise with a point's rank. The ranks from CROWD on lie elsewhere. */
typedef struct crowd {
    bool text_ids;
    znear_metric metric;
    znear_index *index;
    bool present[CROWD];
} crowd;

static znear_results results;

static uint64_t number_of(size_t rank) {
    return rank * (UINT64_MAX / POINTS);
}

static znear_text text_of(size_t rank) {
    static char ids[POINTS][ID_BYTES];
    if (ids[rank][0] == '\0') sprintf(ids[rank], "%06zu%s", rank, rank % 3 == 0 ? "-is-a-longer-id" : "");
    return TEXT(ids[rank]);
}

static bool row_has_rank(size_t row, size_t rank) {
    if (results.text_ids == NULL) return results.ids[row] == number_of(rank);
    znear_text id = text_of(rank);
    return results.text_ids[row].size == id.size && memcmp(results.text_ids[row].bytes, id.bytes, id.size) == 0;
}

/* Writes the ranks from `first` on in a scrambled order, either to the crowd or away from it. */
static void write_ranks(crowd *crowd, znear_action action, size_t first, size_t count, bool joins) {
    static uint64_t numbers[POINTS];
    static znear_text texts[POINTS];
    static double points[POINTS][2];
    for (size_t row = 0; row < count; row++) {
        size_t rank = first + row * 104729 % count;
        randomness random = {rank};
        numbers[row] = number_of(rank);
        texts[row] = text_of(rank);
        points[row][0] = joins ? 0 : random_between(&random, 5, 80) * (rank % 2 == 0 ? 1 : -1);
        points[row][1] = joins ? 0 : random_between(&random, -80, 80);
        if (rank < CROWD) crowd->present[rank] = joins;
    }
    znear_ids ids = crowd->text_ids ? (znear_ids){.texts = texts} : (znear_ids){numbers};
    assert_ok(write_one(crowd->index, (znear_change){action, count, ids, action == ZNEAR_DELETE ? NULL : points[0]}));
}

/* The results should be the next `count` of the crowd from *rank on. */
static void expect_next(const crowd *crowd, size_t count, size_t *rank) {
    assert_int_equal(results.count, count);
    for (size_t row = 0; row < count; row++, ++*rank) {
        while (!crowd->present[*rank]) ++*rank;
        expect(row_has_rank(row, *rank), "answer %zu of %zu is not rank %zu", row, count, *rank);
    }
}

/* Text ids lie in the order of their hashes, so each answer may take a leaf and a node of its own. */
static void expect_little_work(size_t k) {
    expect(results.points_examined <= 400 + 40 * k && results.blocks_examined <= 40 + 3 * k,
           "%zu answers took %zu points and %zu blocks", k, (size_t)results.points_examined,
           (size_t)results.blocks_examined);
}

static void search_crowd(const crowd *crowd, const double *from) {
    static const size_t ks[] = {1, 10, 40, MOST_K};
    const znear_view *live = znear_live(crowd->index);
    for (size_t i = 0; i < COUNT_OF(ks); i++) {
        assert_ok(znear_nearest(live, &(znear_query){ks[i]}, from, 1, &results));
        expect_next(crowd, ks[i], &(size_t){0});
        expect_little_work(ks[i]);
    }

    znear_stream *stream;
    size_t rank = 0;
    assert_ok(znear_stream_nearest(live, &(znear_query){0}, from, &stream));
    assert_ok(znear_stream_next(stream, 1, &results));
    expect_next(crowd, 1, &rank);
    expect_little_work(1);
    assert_ok(znear_stream_next(stream, 2000, &results));
    expect_next(crowd, 2000, &rank);
    znear_stream_free(stream);

    char token[ZNEAR_MAX_TOKEN_BYTES];
    znear_query paged = {10, .paged = true};
    rank = 0;
    for (int page = 0; page < 3; page++) {
        assert_ok(znear_nearest(live, &paged, from, 1, &results));
        expect_next(crowd, paged.k, &rank);
        expect_little_work(paged.k * (page + 1) + 1);
        paged.after = (znear_text){memcpy(token, results.after.bytes, results.after.size), results.after.size};
    }
}

static void check_crowd(const crowd *crowd, const char *stage) {
    set_context("%s, from the crowd", stage);
    search_crowd(crowd, POINT(0, 0));
    set_context("%s, from beside it", stage);
    search_crowd(crowd, POINT(0.5, -1));
    assert_ok(znear_check(crowd->index));
}

static void a_crowd_is_not_scanned(void **state) {
    crowd *crowd = *state;
    crowd->index = new_index((znear_config){.dimension = 2, .metric = crowd->metric, .text_ids = crowd->text_ids});
    write_ranks(crowd, ZNEAR_PUT, CROWD / 2, CROWD / 2, true);
    check_crowd(crowd, "alone, after a bulk load");
    write_ranks(crowd, ZNEAR_PUT, CROWD, OTHERS, false);
    write_ranks(crowd, ZNEAR_PUT, 0, CROWD / 2, true);
    check_crowd(crowd, "among others, after inserts");
    write_ranks(crowd, ZNEAR_DELETE, 0, 3000, false);
    write_ranks(crowd, ZNEAR_UPDATE, 3002, 3000, false);
    check_crowd(crowd, "after the least ids left");
    for (size_t rank = 4000; rank < 5000; rank += 7) write_ranks(crowd, ZNEAR_UPDATE, rank, 1, true);
    write_ranks(crowd, ZNEAR_PUT, 5, 1, true);
    check_crowd(crowd, "after some came back");
    znear_index_free(crowd->index);
}

static void a_crowd_in_an_array_is_not_scanned(void **state) {
    crowd *crowd = *state;
    crowd->index = new_index((znear_config){2, crowd->metric, .kind = "array", .text_ids = crowd->text_ids});
    write_ranks(crowd, ZNEAR_PUT, CROWD, OTHERS, false);
    write_ranks(crowd, ZNEAR_PUT, 0, CROWD, true);
    assert_ok(znear_settle(crowd->index));
    check_crowd(crowd, "after a build");
    write_ranks(crowd, ZNEAR_DELETE, 0, 70, false);
    write_ranks(crowd, ZNEAR_UPDATE, 72, 70, false);
    check_crowd(crowd, "after the least ids left");
    znear_index_free(crowd->index);
}

int main(void) {
    static crowd crowds[] = {{false, ZNEAR_L2}, {true, ZNEAR_L2}, {false, ZNEAR_GEO}, {true, ZNEAR_GEO}};
    const struct CMUnitTest tests[] = {
        {"int ids in a plane", a_crowd_is_not_scanned, .initial_state = &crowds[0]},
        {"text ids in a plane", a_crowd_is_not_scanned, .initial_state = &crowds[1]},
        {"int ids on the globe", a_crowd_is_not_scanned, .initial_state = &crowds[2]},
        {"text ids on the globe", a_crowd_is_not_scanned, .initial_state = &crowds[3]},
        {"int ids in an array", a_crowd_in_an_array_is_not_scanned, .initial_state = &crowds[0]},
        {"text ids in an array", a_crowd_in_an_array_is_not_scanned, .initial_state = &crowds[3]},
    };
    hash_start();
    hash_seed = 1; /* It sets the order of text ids, and so the work. */
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    znear_results_release(&results);
    return failed;
}
