/* Random histories, for every metric, dimension, kernel and sort of data. ZNEAR_SEED picks other ones. */
#include "lib/history.h"

static void small_indexes_agree_with_brute_force(void **state) {
    static const oracle_space metrics[] = {{ZNEAR_L2}, {ZNEAR_L1}, {ZNEAR_LINF}, {ZNEAR_COSINE}, {ZNEAR_MINKOWSKI}};
    static const double exponents[] = {1, 1.2, 1.5, 2, 3, 4.5, 10};
    static const int dimensions[] = {1, 2, 3, 5, 8, 16};
    const char *kernel = use_kernel(*state);
    uint64_t number = strlen(kernel) * 10000;
    for (scatter scatter = 0; scatter < SCATTER_COUNT; scatter++) {
        for (size_t i = 0; i < COUNT_OF(metrics) * COUNT_OF(dimensions); i++) {
            oracle_space space = {metrics[i % COUNT_OF(metrics)].metric, exponents[number % COUNT_OF(exponents)],
                                  dimensions[i / COUNT_OF(metrics)]};
            history_plan plan = plan_for(space, scatter, 300, number++);
            run_history(&plan, 16, kernel);
        }
        history_plan plan = plan_for((oracle_space){ZNEAR_GEO, 0, 2}, scatter, 500, number++);
        run_history(&plan, 60, kernel);
    }
}

/* Large enough for three or four lanes, and for nodes to split and merge. */
static void large_indexes_agree_with_brute_force(void **state) {
    static const oracle_space spaces[] = {
        {ZNEAR_L2, 0, 3}, {ZNEAR_GEO, 0, 2}, {ZNEAR_L2, 0, 2}, {ZNEAR_L1, 0, 1}, {ZNEAR_L2, 0, 8}};
    const char *kernel = use_kernel(*state);
    for (scatter scatter = 0; scatter < SCATTER_COUNT; scatter++) {
        history_plan plan = plan_for(spaces[(scatter + strlen(kernel) / 2) % COUNT_OF(spaces)], scatter, 12000,
                                     strlen(kernel) * 100 + scatter);
        run_history(&plan, 24, kernel);
    }
}

/* A long run of single writes in a small index, where each split and merge is checked on its own. */
static void every_single_write_keeps_the_invariants(void **state) {
    (void)state;
    unsetenv("ZNEAR_KERNEL");
    for (scatter scatter = 0; scatter < SCATTER_COUNT; scatter++) {
        history history;
        history_plan plan = plan_for((oracle_space){ZNEAR_L2, 0, 2}, scatter, 400, scatter);
        history_begin(&history, &plan);
        for (int step = 0; step < 1500; step++) {
            set_context("scatter %d, step %d", scatter, step);
            assert_ok(history_write(&history, step % 100 == 0 ? 300 : 1));
            assert_ok(znear_check(history.index));
            if (step % 50 == 0) history_tend_stream(&history, &history.streams[0], false);
        }
        history_check_get(&history);
        history_end(&history);
    }
}

#define WITH_KERNEL(test, kernel)                                                                                      \
    { #test " on " kernel, test, NULL, NULL, kernel }

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_KERNEL(small_indexes_agree_with_brute_force, "baseline"),
        WITH_KERNEL(small_indexes_agree_with_brute_force, "avx2"),
        WITH_KERNEL(small_indexes_agree_with_brute_force, "avx512"),
        WITH_KERNEL(large_indexes_agree_with_brute_force, "baseline"),
        WITH_KERNEL(large_indexes_agree_with_brute_force, "avx2"),
        WITH_KERNEL(large_indexes_agree_with_brute_force, "avx512"),
        cmocka_unit_test(every_single_write_keeps_the_invariants),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
