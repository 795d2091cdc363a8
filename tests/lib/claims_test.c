/* znear_claim() against a scan, in every kind. */
#include "support/testing.h"
#include "znear_host.h"

enum { POINTS = 600, MOST_K = 7 };

/* Integer coordinates make the squared distances exact, and bring ties. */
typedef struct yard {
    double at[POINTS][2];
    int64_t owners[POINTS];
} yard;

static size_t nearest_free(const yard *yard, const double *from, double within) {
    size_t best = POINTS;
    double least = within * within;
    for (size_t i = POINTS; i-- > 0;) {
        double dx = yard->at[i][0] - from[0], dy = yard->at[i][1] - from[1];
        if (yard->owners[i] != 0 || dx * dx + dy * dy > least) continue;
        least = dx * dx + dy * dy;
        best = i;
    }
    return best;
}

static void claim_and_compare(znear_index *index, yard *yard, randomness *random, int64_t owner) {
    double from[] = {(double)random_below(random, 100), (double)random_below(random, 100)};
    znear_column column = {znear_text_of("owner"), ZNEAR_INT, &owner};
    znear_claim_request claim = {from,
                                 1 + random_below(random, MOST_K),
                                 true,
                                 0.5 + (double)random_below(random, 30),
                                 {znear_text_of("owner = 0")},
                                 {.all_fields = true},
                                 &column,
                                 1};
    znear_results results = {0};
    expect(znear_claim(index, &claim, &results) == ZNEAR_OK, "%s", znear_error());
    for (size_t row = 0; row < results.count; row++) {
        assert_int_equal(results.ids[row], nearest_free(yard, from, claim.within));
        assert_int_equal(results.columns[0].ints[row], owner);
        yard->owners[results.ids[row]] = owner;
    }
    expect(results.count == claim.k || nearest_free(yard, from, claim.within) == POINTS, "a match was left");
    znear_results_release(&results);
}

/* As a host does for a group of claims whose log cannot be written. */
static void prepare_several_and_abort(znear_index *index) {
    znear_column column = {znear_text_of("owner"), ZNEAR_INT, &(int64_t){-1}};
    znear_claim_request claim = {
        (double[]){50, 50}, MOST_K,        .where = {znear_text_of("owner = 0")}, .columns = &column,
        .column_count = 1,  .ttl_ms = 1000};
    znear_results results = {0};
    znear_view *readers;
    assert_int_equal(znear_snapshot_take(index, &readers), ZNEAR_OK);
    for (int i = 0; i < 16; i++) {
        znear_change update;
        assert_int_equal(znear_claim_plan(znear_live(index), &claim, znear_clock(), &results, &update), ZNEAR_OK);
        assert_int_equal(znear_prepare(index, &(znear_batch){&update, 1}, NULL), ZNEAR_OK);
    }
    znear_range taken = {.where = {znear_text_of("owner = -1")}};
    assert_int_equal(znear_total(znear_live(index), &taken, ZNEAR_COUNT, (znear_text){0}, &results), ZNEAR_OK);
    assert_int_equal(results.counts[0], 16 * MOST_K);
    assert_int_equal(znear_total(readers, &taken, ZNEAR_COUNT, (znear_text){0}, &results), ZNEAR_OK);
    assert_int_equal(results.counts[0], 0);
    znear_abort(index);
    znear_forget(index);
    znear_snapshot_release(readers);
    znear_results_release(&results);
}

static void claims_take_the_nearest_free_points(void **state) {
    (void)state;
    for (size_t kind = 0; znear_kind_name(kind) != NULL; kind++) {
        set_context("%s", znear_kind_name(kind));
        randomness random = {kind + 1};
        yard yard = {0};
        for (size_t i = 0; i < POINTS; i++)
            for (int axis = 0; axis < 2; axis++) yard.at[i][axis] = (double)random_below(&random, 100);
        znear_index *index;
        assert_int_equal(znear_index_new(&(znear_config){2, .kind = znear_kind_name(kind)}, &index), ZNEAR_OK);
        znear_column owners = {znear_text_of("owner"), ZNEAR_INT, yard.owners};
        znear_change put = {ZNEAR_PUT, POINTS, .points = (const double *)yard.at, .columns = &owners,
                            .column_count = 1};
        assert_int_equal(znear_write(index, &(znear_batch){&put, 1}, NULL), ZNEAR_OK);
        assert_int_equal(znear_settle(index), ZNEAR_OK);
        prepare_several_and_abort(index);
        for (int64_t owner = 1; owner <= 250; owner++) claim_and_compare(index, &yard, &random, owner);
        assert_int_equal(znear_check(index), ZNEAR_OK);
        znear_index_free(index);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(claims_take_the_nearest_free_points)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
