/* Expiry when the system's clock is stepped. The program is linked so that the test sets what the clocks say. */
#include <time.h>
#include <unistd.h>

#include "disk/storage.h"
#include "server/jobs.h"
#include "server/memory_vfs.h"

static const int64_t SECOND = 1000, DAY = 86400000, YEAR = 365 * INT64_C(86400000);

static _Atomic int64_t step_ms;    /* how wrong the system's clock is */
static _Atomic int64_t skipped_ms; /* time that has really passed, without the test waiting for it */

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
__typeof__(clock_gettime) __real_clock_gettime, __wrap_clock_gettime;

int __wrap_clock_gettime(clockid_t clock, struct timespec *now) {
    int result = __real_clock_gettime(clock, now);
    int64_t shift = clock == CLOCK_REALTIME ? skipped_ms + step_ms : clock == CLOCK_BOOTTIME ? skipped_ms : 0;
    int64_t nanoseconds = now->tv_sec * 1000000000 + now->tv_nsec + shift * 1000000;
    *now = (struct timespec){nanoseconds / 1000000000, nanoseconds % 1000000000};
    return result;
}

/* NOLINTEND(bugprone-reserved-identifier) */

static int64_t true_time(void) {
    struct timespec now;
    __real_clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000 + skipped_ms;
}

static vfs *the_vfs;
static database db;
static error trouble;
static znear_results results;

static void start(void) {
    assert_done(database_open(&db, &(database_options){the_vfs, SIZE_MAX, 1 << 20}, &trouble), trouble);
}

static void crash(void) {
    vfs *remains = memory_vfs_remains(the_vfs, &(randomness){1});
    database_close(&db);
    the_vfs->free(the_vfs);
    the_vfs = remains;
}

static void start_empty(const char *kind) {
    the_vfs = memory_vfs_new();
    start();
    assert_int_equal(run_mutation(&db, &(mutation){MUTATION_CREATE, TEXT("a"), {.dimension = 1, .kind = kind}}), 0);
}

static void finish(void) {
    database_close(&db);
    the_vfs->free(the_vfs);
    step_ms = 0;
}

static void put(uint64_t letter, int64_t ttl_ms, int64_t expires_at) {
    znear_change change = {ZNEAR_PUT, 1, {&letter}, POINT(1), .ttl_ms = ttl_ms};
    if (expires_at != 0) change.expires_at = &expires_at;
    assert_int_equal(run_mutation(&db, &(mutation){MUTATION_WRITE, TEXT("a"), .changes = &change, .change_count = 1,
                                                   .dimension = 1}),
                     0);
}

static const char *letters_seen(void) {
    static char letters[27];
    assert_true(read_index(&db.catalog, "a", 128, &results));
    memset(letters, 0, sizeof letters);
    for (size_t row = 0; row < MIN(results.count, 26); row++) letters[row] = (char)results.ids[row];
    return letters;
}

/* And gives upkeep the time to notice. */
static void let_pass(int64_t milliseconds) {
    skipped_ms += milliseconds;
    usleep(450000);
}

static void await_following(void) {
    let_pass(0);
    for (int i = 0; i < 10 && llabs(znear_clock_error()) > 100; i++) let_pass(10 * SECOND);
    assert_in_range(znear_clock_error() + 100, 0, 200);
}

#define CASE(name) static void name(__attribute__((unused)) void **state)

CASE(a_brief_step_expires_nothing_early_and_freezes_nothing) {
    for (int64_t step = -YEAR; step <= YEAR; step += 2 * YEAR) {
        start_empty("morton");
        put('a', 100 * SECOND, 0);
        step_ms = step;
        let_pass(0);
        put('b', 20 * SECOND, 0);
        put('c', 0, true_time() + 30 * DAY);
        let_pass(5 * SECOND);
        assert_string_equal(letters_seen(), "abc");
        step_ms = 0;
        put('d', 20 * SECOND, 0);
        let_pass(30 * SECOND);
        assert_string_equal(letters_seen(), "ac");
        crash();
        start();
        assert_string_equal(letters_seen(), "ac");
        finish();
    }
}

CASE(a_lasting_step_is_followed_either_way) {
    static const char *const kinds[] = {"morton", "kdtree"};
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        start_empty(kinds[kind]);
        put('a', 0, true_time() + DAY);
        put('b', 0, true_time() + 2 * YEAR);
        step_ms = YEAR;
        await_following();
        put('c', 300 * SECOND, 0);
        assert_string_equal(letters_seen(), "bc");

        step_ms = 0;
        await_following();
        put('d', 0, true_time() + 30 * DAY);
        for (int life = 0; life < 2; life++) {
            assert_string_equal(letters_seen(), "bcd");
            assert_in_range(results.expires_at[0], true_time() + 2 * YEAR - DAY, true_time() + 2 * YEAR);
            crash();
            start();
        }
        skipped_ms += 300 * SECOND;
        assert_string_equal(letters_seen(), "bd");
        finish();
    }
}

static void repair_into_new_vfs(void) {
    vfs *fresh = memory_vfs_new();
    size_t damages;
    assert_done(storage_repair(fresh, the_vfs, 0, &damages, &trouble), trouble);
    the_vfs->free(the_vfs);
    the_vfs = fresh;
}

CASE(a_vfs_that_is_stamped_in_the_future_recovers) {
    for (int repaired = 0; repaired < 2; repaired++) {
        step_ms = YEAR;
        start_empty("morton");
        put('a', 0, true_time() + DAY);
        put('b', 60 * SECOND, 0);
        put('c', 0, 0);
        crash();
        step_ms = 0;
        znear_clock_step(znear_clock_error()); /* As a new process finds it. */
        if (repaired) repair_into_new_vfs();
        start();
        put('d', 30 * SECOND, 0);
        put('e', 0, true_time() + 30 * DAY);
        assert_string_equal(letters_seen(), "bcde");
        skipped_ms += 61 * SECOND;
        assert_string_equal(letters_seen(), "ce");
        crash();
        start();
        assert_string_equal(letters_seen(), "ce");
        finish();
    }
}

/* No write follows the expiry, and the clock is set back while the server is down. */
CASE(an_expired_point_never_comes_back_after_a_crash) {
    for (int64_t back = 900; back < YEAR; back *= 1000) {
        set_context("%zu ms back", (size_t)back);
        start_empty("morton");
        put('a', 60 * SECOND, 0);
        put('b', 10 * DAY, 0);
        let_pass(59 * SECOND);
        while (strlen(letters_seen()) == 2) usleep(1000);
        crash();
        step_ms = -back;
        start();
        assert_string_equal(letters_seen(), "b");
        finish();
    }
}

static size_t count_in(znear_index *index) {
    assert_ok(znear_total(znear_live(index), &(znear_range){0}, ZNEAR_COUNT, (znear_text){0}, &results));
    return results.counts[0];
}

static void put_in(znear_index *index, int64_t ttl_ms) {
    assert_ok(write_one(index, (znear_change){.count = 1, .points = POINT(1), .ttl_ms = ttl_ms}));
}

CASE(the_library_keeps_time_in_the_same_way) {
    znear_clock_step(znear_clock_error());
    znear_index *index = new_index((znear_config){.dimension = 1});
    put_in(index, DAY);
    step_ms = YEAR;
    skipped_ms += SECOND;
    assert_int_equal(count_in(index), 1);
    skipped_ms += 11 * SECOND;
    assert_int_equal(count_in(index), 0);

    step_ms = 0;
    skipped_ms += SECOND;
    assert_int_equal(count_in(index), 0);
    skipped_ms += 11 * SECOND;
    put_in(index, 5 * SECOND);
    assert_int_equal(count_in(index), 1);
    skipped_ms += 5 * SECOND;
    assert_int_equal(count_in(index), 0);
    znear_index_free(index);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_brief_step_expires_nothing_early_and_freezes_nothing),
        cmocka_unit_test(a_lasting_step_is_followed_either_way),
        cmocka_unit_test(a_vfs_that_is_stamped_in_the_future_recovers),
        cmocka_unit_test(an_expired_point_never_comes_back_after_a_crash),
        cmocka_unit_test(the_library_keeps_time_in_the_same_way),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    znear_results_release(&results);
    return failed;
}
