/* Rebuilds in the background: beside readers and writers, short of memory, and what they leave out. */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "lib/history.h"
#include "support/scarcity.h"

static const char *const kinds[] = {"array", "shifted", "kdtree", "voronoi", "kmeans", "forest"};

static znear_index *the_index;
static atomic_bool writing;
static atomic_int wrong;

static void *ask_for_the_fixed_point(void *unused) {
    znear_results results = {0};
    do {
        znear_view *view;
        bool good = znear_snapshot_take(the_index, &view) == ZNEAR_OK &&
                    znear_nearest(view, &(znear_query){.k = 1, .recall = 1}, POINT(-2, 0, 0), 1, &results) == ZNEAR_OK;
        wrong += !good || results.ids[0] != 0 || results.distances[0] != 1;
        znear_snapshot_release(view);
        usleep(100);
    } while (writing);
    znear_results_release(&results);
    return unused;
}

/* Writes alone start each rebuild and put it in place. */
static void rebuilds_race_with_writes_and_reads(void **state) {
    (void)state;
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        set_context("%s", kinds[kind]);
        the_index = new_index((znear_config){3, .kind = kinds[kind]});
        assert_ok(znear_put(the_index, 0, POINT(-1, 0, 0)));
        writing = true;
        pthread_t readers[2];
        for (int i = 0; i < 2; i++)
            assert_int_equal(pthread_create(&readers[i], NULL, ask_for_the_fixed_point, NULL), 0);
        size_t rebuilds = 0;
        for (uint64_t id = 1; id < 3000 || rebuilds < 2; id++) {
            size_t pending = info_of(the_index).pending;
            assert_true(id < 500000);
            /* The points spread ever faster, since `shifted` rebuilds only once they are far beyond its extent. */
            assert_ok(znear_put(the_index, id, POINT(pow((double)id, 3), (double)(id % 7), 0)));
            if (id > 500) assert_ok(znear_delete(the_index, id - 500, NULL));
            rebuilds += info_of(the_index).pending + 2 < pending;
            if (id % 64 == 0) usleep(500 + id / 4); /* Ever more slowly, so that a build keeps up on any machine. */
        }
        writing = false;
        for (int i = 0; i < 2; i++) pthread_join(readers[i], NULL);
        assert_int_equal(wrong, 0);
        assert_int_equal(info_of(the_index).stored, 501);
        assert_ok(znear_check(the_index));
        znear_index_free(the_index);
    }
}

/* Every write that lands while a build runs must reach the new store. */
static void writes_during_a_build_are_carried_over(void **state) {
    (void)state;
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        set_context("%s", kinds[kind]);
        history history;
        history_plan plan = {{ZNEAR_L2, 0, 2}, SCATTER_UNIFORM,         3000, kind, kind % 2, true, false, false,
                             kinds[kind],      .rebuilds_in_tidy = true};
        history_begin(&history, &plan);
        assert_ok(history_write(&history, 2500));
        size_t done;
        assert_ok(znear_tidy(history.index, 0, 0, NULL)); /* This starts it, and lets nothing be carried. */
        for (int step = 0; step < 6; step++) assert_ok(history_write(&history, 200));
        for (int waits = 0; info_of(history.index).pending > 2000; waits++) {
            assert_true(waits < 60000);
            assert_ok(znear_tidy(history.index, 0, 7, &done));
            if (done == 0) usleep(1000);
        }
        assert_ok(znear_check(history.index));
        history_check_get(&history);
        for (int turn = 0; turn < 5; turn++) {
            history_check_nearest(&history);
            history_check_ranges(&history);
        }
        history_end(&history);
    }
}

static void a_rebuild_that_finds_no_memory_changes_nothing(void **state) {
    (void)state;
    long before = live_allocations();
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        history history;
        size_t size = kind < 4 ? 300 : 2200, failing = 0, left;
        history_plan plan = {{ZNEAR_L2, 0, 2}, SCATTER_UNIFORM,         size, 1, true, true, kind % 2 == 0, false,
                             kinds[kind],      .rebuilds_in_tidy = true};
        plan.tuning.trees = strcmp(kinds[kind], "forest") == 0;
        history_begin(&history, &plan);
        assert_ok(history_write(&history, size));
        for (bool struck = true; struck; failing++) {
            set_context("%s, allocation %zu", kinds[kind], failing);
            scarcity_begin(failing);
            znear_status status = znear_settle(history.index);
            struck = scarcity_end(&left);
            assert_int_equal(status, struck ? ZNEAR_ENOMEM : ZNEAR_OK);
            assert_int_equal(info_of(history.index).pending > 0, struck);
        }
        assert_true(failing > 8);
        assert_ok(znear_check(history.index));
        history_check_get(&history);
        history_end(&history);
        assert_int_equal(live_allocations(), before);
    }
}

static void a_rebuild_leaves_out_what_has_expired(void **state) {
    (void)state;
    int64_t now = 1000;
    znear_index *index = new_index((znear_config){1, .kind = "array", .clock = read_fake_clock, .clock_context = &now});
    assert_ok(write_one(
        index, (znear_change){.count = 3, .points = POINT(1, 2, 3), .expires_at = (int64_t[]){1500, 0, 2500}}));
    assert_ok(znear_settle(index));
    for (size_t left = 3; left > 0; left--, now += 1000) {
        assert_ok(znear_settle(index));
        assert_int_equal(info_of(index).stored, left);
    }
    znear_index_free(index);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rebuilds_race_with_writes_and_reads),
        cmocka_unit_test(writes_during_a_build_are_carried_over),
        cmocka_unit_test(a_rebuild_that_finds_no_memory_changes_nothing),
        cmocka_unit_test(a_rebuild_leaves_out_what_has_expired),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
