/* The random histories that `morton` passes, on every other kind, each under its own guarantee. Rebuilds run in the
 * background throughout, and are now and then waited for. */
#include "lib/history.h"

typedef struct trial {
    const char *kind;
    size_t size;
    oracle_space spaces[7];
    znear_tuning tunings[3];
} trial;

#define L2(dimension)                                                                                                  \
    { ZNEAR_L2, 0, dimension }
#define COSINE(dimension)                                                                                              \
    { ZNEAR_COSINE, 0, dimension }
#define OTHER_METRICS                                                                                                  \
    {ZNEAR_GEO, 0, 2}, {ZNEAR_L1, 0, 5}, {ZNEAR_LINF, 0, 1}, {                                                         \
        ZNEAR_MINKOWSKI, 3, 4                                                                                          \
    }

static const trial trials[] = {
    {"array", 700, {L2(2), L2(16), COSINE(3), OTHER_METRICS}},
    {"shifted", 700, {L2(2), L2(3), COSINE(8), OTHER_METRICS}},
    {"kdtree", 1200, {L2(3), L2(40), COSINE(20), OTHER_METRICS}},
    {"voronoi", 300, {L2(2), L2(3), L2(1), L2(2), L2(4), L2(2), L2(3)}, {{0}, {.eps = 0.01}, {.eps = 1, .facets = 3}}},
    {"kmeans", 4000, {L2(24), COSINE(33), L2(5), COSINE(2), L2(40), L2(1), COSINE(17)}},
    {"forest",
     4000,
     {L2(24), COSINE(33), L2(5), COSINE(2), L2(40), L2(1), COSINE(17)},
     {{.trees = 2}, {.trees = 3, .variant = ZNEAR_REFLECTION}, {.trees = 1, .variant = ZNEAR_RANDOM_AXIS}}},
    {"auto", 3500, {L2(24), L2(3), COSINE(33), {ZNEAR_L1, 0, 20}, L2(17), COSINE(16), L2(40)}},
};

/* The best one that this processor has, and in turn the others. */
static const char *kernel_for(size_t turn) {
    static const char *const kernels[] = {"avx512", "avx2", "baseline"};
    for (size_t choice = turn % COUNT_OF(kernels);; choice++) {
        znear_index *index;
        setenv("ZNEAR_KERNEL", kernels[choice], true);
        if (znear_index_new(&(znear_config){.dimension = 1}, &index) == ZNEAR_OK) {
            znear_index_free(index);
            return kernels[choice];
        }
    }
}

static void a_kind_keeps_its_guarantee(void **state) {
    const trial *trial = *state;
    size_t rounds = trial->size > 2000 ? 1 : 4, own_answers = 0, first = setting("ZNEAR_SEED", 1);
    for (size_t i = 0; i < rounds * SCATTER_COUNT; i++) {
        history_plan plan = plan_for(trial->spaces[(first + i) % COUNT_OF(trial->spaces)], i % SCATTER_COUNT,
                                     trial->size, (uint64_t)(trial - trials) * 1000 + i);
        plan.kind = trial->kind;
        plan.tuning = trial->tunings[i % COUNT_OF(trial->tunings)];
        plan.rebuilds_in_tidy = i % 2 == 0;
        plan.precision = (first + i) % 4 == 0 ? ZNEAR_SINGLE_PRECISION : ZNEAR_DOUBLE_PRECISION;
        own_answers += run_history(&plan, rounds > 1 ? 16 : 10, kernel_for(first + i + i / 3));
    }
    expect(own_answers > 3 * rounds * SCATTER_COUNT, "the exact path left just %zu queries to the kind", own_answers);
}

static void the_kinds_for_vectors_keep_it_under_dot(void **state) {
    static const char *const kinds[] = {"kmeans", "auto", "forest"};
    static const int dimensions[] = {24, 2, 33, 1, 40, 5, 17};
    size_t first = setting("ZNEAR_SEED", 1);
    (void)state;
    for (size_t i = 0; i < SCATTER_COUNT; i++) {
        oracle_space space = {ZNEAR_DOT, 0, dimensions[(first + i) % COUNT_OF(dimensions)]};
        history_plan plan = plan_for(space, i, 4000, 100000 + i);
        plan.kind = kinds[(first + i) % COUNT_OF(kinds)];
        plan.rebuilds_in_tidy = i % 2 == 0;
        plan.precision = (first + i) % 4 == 0 ? ZNEAR_SINGLE_PRECISION : ZNEAR_DOUBLE_PRECISION;
        run_history(&plan, 10, kernel_for(first + i + i / 3));
    }
}

int main(void) {
    struct CMUnitTest tests[COUNT_OF(trials) + 1];
    tests[COUNT_OF(trials)] = (struct CMUnitTest){"dot", the_kinds_for_vectors_keep_it_under_dot};
    for (size_t i = 0; i < COUNT_OF(trials); i++)
        tests[i] = (struct CMUnitTest){trials[i].kind, a_kind_keeps_its_guarantee, .initial_state = (void *)&trials[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
