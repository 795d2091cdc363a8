#include "lib/history.h"

size_t run_history(const history_plan *plan, int steps, const char *kernel) {
    history history;
    history_begin(&history, plan);
    assert_string_equal(info_of(history.index).kernel, kernel);
    for (int step = 0; step < steps; step++) {
        set_context("%s on %s, metric %d, p %g, %d-D, scatter %d, seed %zu, step %d", history.kind, kernel,
                    plan->space.metric, plan->space.p, plan->space.dimension, plan->scatter, (size_t)plan->seed, step);
        randomness *random = &history.random;
        if (plan->precision == ZNEAR_DOUBLE_PRECISION && step == (int)(plan->seed % 4)) history.draws_floats = false;
        assert_ok(history_write(&history, step == 0 ? plan->size * 3 / 4 : one_in(random, 3) ? 1 : plan->size / 3));
        history.model.now += (int64_t)random_below(random, 8);
        if (one_in(random, 8)) assert_ok(znear_tidy(history.index, 0, random_below(random, 100), NULL));
        if (plan->kind != NULL && step % 5 == 1) assert_ok(znear_settle(history.index));
        if (step % 4 == 3) history_claim(&history);
        if (plan->alters && one_in(random, 3)) assert_ok(history_alter(&history, znear_alter));
        assert_ok(znear_check(history.index));

        for (int turn = 0; turn < (plan->kind != NULL ? 3 : 1); turn++) history_check_nearest(&history);
        size_t other = random_below(random, 6);
        if (other < 2) history_tend_stream(&history, &history.streams[other], false);
        if (other == 2) history_check_pages(&history);
        if (other == 3) history_check_get(&history);
        if (other >= 4) history_check_ranges(&history);
        if (step % 4 == 1) history_check_grid(&history);
        if (step % 8 == 2) history_check_neighbours(&history);
    }
    history_end(&history);
    return history.own_answers;
}

history_plan plan_for(oracle_space space, scatter scatter, size_t size, uint64_t number) {
    uint64_t seed = setting("ZNEAR_SEED", 1) * 1000000 + number, traits = random_bits(&(randomness){seed});
    return (history_plan){space, scatter, size, seed, traits & 1, traits & 2, traits & 4, traits & 8};
}

const char *use_kernel(const char *kernel) {
    znear_index *index;
    setenv("ZNEAR_KERNEL", kernel, true);
    if (znear_index_new(&(znear_config){.dimension = 1}, &index) != ZNEAR_OK) skip(); /* This processor lacks it. */
    znear_index_free(index);
    return kernel;
}
