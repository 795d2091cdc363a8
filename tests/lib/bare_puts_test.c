/* Puts of rows with only points and integer ids, whose new rows are inserted in groups and out of order. */
#include "support/oracle.h"
#include "support/scarcity.h"
#include "znear_host.h"

#define CASE(name) static void name(__attribute__((unused)) void **state)

enum { IDS = 6000, MOST_ROWS = 1500, MOST_DIMS = 9 };

/* What an index should hold. */
typedef struct holding {
    bool present[IDS];
    double points[IDS * MOST_DIMS];
} holding;

typedef struct trial {
    oracle_space space;
    scatter scatter;
    randomness random;
    znear_index *index;
    holding held;
    uint64_t ids[MOST_ROWS];
    double points[MOST_ROWS * MOST_DIMS];
} trial;

static trial self;

static void begin(int number) {
    static const oracle_space spaces[] = {
        {ZNEAR_L2, 0, 2}, {ZNEAR_L2, 0, 3}, {ZNEAR_GEO, 0, 2}, {ZNEAR_L1, 0, MOST_DIMS}, {ZNEAR_COSINE, 0, 5}};
    set_context("trial %d", number);
    self = (trial){spaces[number % COUNT_OF(spaces)], (scatter)(number % SCATTER_COUNT), {number + 1}};
    self.index = new_index((znear_config){.dimension = self.space.dimension, .metric = self.space.metric});
}

/* Some ids repeat an earlier row's, and some are stored. */
static znear_change draw_put(size_t count) {
    for (size_t row = 0; row < count; row++) {
        bool repeats = row > 0 && random_below(&self.random, 10) == 0;
        self.ids[row] = repeats ? self.ids[row - 1 - random_below(&self.random, row < 80 ? row : 80)]
                                : random_below(&self.random, IDS);
        scatter_point(self.scatter, &self.space, &self.random, row, self.points + row * self.space.dimension);
    }
    return (znear_change){ZNEAR_PUT, count, .ids.numbers = self.ids, .points = self.points};
}

/* Applies the rows in order, and holds the statuses to that. */
static void note_put(const znear_change *put, const uint8_t *statuses) {
    size_t dims = (size_t)self.space.dimension;
    for (size_t row = 0; row < put->count; row++) {
        bool skipped = put->if_absent && self.held.present[self.ids[row]];
        assert_int_equal(statuses[row], skipped ? ZNEAR_SKIPPED : ZNEAR_APPLIED);
        if (!skipped) memcpy(self.held.points + self.ids[row] * dims, self.points + row * dims, dims * sizeof(double));
        self.held.present[self.ids[row]] = true;
    }
}

static void expect_holding(const znear_view *view, const holding *held) {
    size_t dims = (size_t)self.space.dimension, count = 0;
    znear_results results = {0};
    znear_stream *stream;
    assert_ok(znear_stream_range(view, &(znear_range){.select.points = true}, &stream));
    for (; !results.end; count += results.count) {
        assert_ok(znear_stream_next(stream, IDS, &results));
        for (size_t i = 0; i < results.count; i++) {
            size_t id = results.ids[i];
            assert_true(id < IDS && held->present[id]);
            assert_memory_equal(results.points + i * dims, held->points + id * dims, dims * sizeof(double));
        }
    }
    for (size_t id = 0; id < IDS; id++) count -= held->present[id];
    assert_int_equal(count, 0);
    znear_stream_free(stream);
    znear_results_release(&results);
}

static void put_some(size_t count, bool if_absent) {
    uint8_t statuses[MOST_ROWS];
    znear_change put = draw_put(count);
    put.if_absent = if_absent;
    memset(statuses, 0xff, count);
    assert_ok(znear_write(self.index, &(znear_batch){&put, 1}, &(znear_outcome){.fates = statuses}));
    note_put(&put, statuses);
}

CASE(rows_take_effect_as_if_in_order_and_no_snapshot_sees_them) {
    static const size_t counts[] = {1, 1, 1, 300, 65, 1, MOST_ROWS, 9, 1, 64, 700, 1, 1, 129};
    static holding before;
    for (int number = 0; number < 20; number++) {
        begin(number);
        for (size_t turn = 0; turn < COUNT_OF(counts); turn++) {
            znear_view *snapshot = NULL;
            before = self.held;
            if ((turn + number) % 3 == 0) assert_ok(znear_snapshot_take(self.index, &snapshot));
            put_some(counts[turn], (turn + number) % 4 == 0);
            if (snapshot != NULL) expect_holding(snapshot, &before);
            znear_snapshot_release(snapshot);
        }
        assert_ok(znear_check(self.index));
        expect_holding(znear_live(self.index), &self.held);
        znear_index_free(self.index);
    }
}

/* The put fills slots that the delete has freed, and whose rows a rollback needs again. */
CASE(a_delete_and_a_put_are_rolled_back_together) {
    uint64_t deleted[IDS / 8];
    for (size_t i = 0; i < COUNT_OF(deleted); i++) deleted[i] = i * 8;
    for (int number = 0; number < 10; number++) {
        begin(number);
        put_some(MOST_ROWS, false);
        put_some(MOST_ROWS, false);
        znear_change changes[] = {{ZNEAR_DELETE, COUNT_OF(deleted), .ids.numbers = deleted}, draw_put(MOST_ROWS)};
        znear_batch batch = {changes, COUNT_OF(changes)};
        znear_status status = ZNEAR_ENOMEM;
        for (size_t failing = 0; status != ZNEAR_OK; failing++) {
            size_t left;
            scarcity_begin(failing);
            status = znear_prepare(self.index, &batch, NULL);
            bool struck = scarcity_end(&left);
            expect(status == ZNEAR_OK || (struck && status == ZNEAR_ENOMEM), "the write failed: %s", znear_error());
            znear_abort(self.index);
            assert_ok(znear_check(self.index));
            expect_holding(znear_live(self.index), &self.held);
        }
        znear_index_free(self.index);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_take_effect_as_if_in_order_and_no_snapshot_sees_them),
        cmocka_unit_test(a_delete_and_a_put_are_rolled_back_together),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
