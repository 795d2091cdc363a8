/* The LP solver against the enumeration of every vertex. */
#include "geometry/lp.h"
#include "support/testing.h"

enum { MOST = LP_MAX_VARIABLES, MOST_ROWS = 400 };

typedef struct program {
    lp_problem problem;
    double low[MOST], high[MOST], objective[MOST], rows[MOST_ROWS * (MOST + 1)];
} program;

/* Small whole numbers make ties, parallel rows, zero rows and vertices where too many rows meet. */
static double draw(randomness *random, bool whole) {
    return whole ? (double)random_below(random, 5) - 2 : random_between(random, -2, 2);
}

static void draw_program(randomness *random, int n, int rows, double room, program *made) {
    bool whole = one_in(random, 2), one_variable = one_in(random, 3);
    made->problem = (lp_problem){n, made->low, made->high, made->objective, made->rows, rows};
    for (int k = 0; k < n; k++) {
        made->low[k] = -fabs(draw(random, whole));
        made->high[k] = fabs(draw(random, whole));
        made->objective[k] = one_variable ? k == n - 1 : draw(random, whole);
    }
    for (int i = 0; i < rows * (n + 1); i++) made->rows[i] = draw(random, whole) + (i % (n + 1) == n ? room : 0);
}

/* The rows, and then the sides of the box. */
static void get_constraint(const lp_problem *problem, int number, long double *out) {
    int n = problem->variables, side = number - problem->row_count;
    for (int k = 0; k <= n; k++) out[k] = side < 0 ? problem->rows[number * (n + 1) + k] : 0;
    if (side < 0) return;
    out[side / 2] = side % 2 ? 1 : -1;
    out[n] = side % 2 ? problem->high[side / 2] : -problem->low[side / 2];
}

static bool is_feasible(const lp_problem *problem, const long double *x, double tolerance) {
    for (int i = 0; i < problem->row_count + 2 * problem->variables; i++) {
        long double row[MOST + 1] = {0}, sum = 0;
        get_constraint(problem, i, row);
        for (int k = 0; k < problem->variables; k++) sum += row[k] * x[k];
        if (sum > row[problem->variables] + tolerance) return false;
    }
    return true;
}

static long double value_at(const lp_problem *problem, const long double *x) {
    long double value = 0;
    for (int k = 0; k < problem->variables; k++) value += problem->objective[k] * x[k];
    return value;
}

/* The value where the chosen constraints meet, or -INFINITY if that is no vertex. */
static long double vertex_value(const lp_problem *problem, uint32_t chosen) {
    int n = problem->variables;
    long double m[MOST][MOST + 1] = {0}, x[MOST] = {0};
    for (int j = 0; j < n; j++) get_constraint(problem, pop_bit(&chosen), m[j]);
    for (int k = 0; k < n; k++) {
        int largest = k;
        for (int j = k; j < n; j++) largest = fabsl(m[j][k]) > fabsl(m[largest][k]) ? j : largest;
        if (fabsl(m[largest][k]) < 1e-12) return -INFINITY;
        for (int c = 0; c <= n; c++) {
            long double held = m[k][c];
            m[k][c] = m[largest][c];
            m[largest][c] = held;
        }
        for (int j = 0; j < n; j++)
            for (int c = n; j != k && c >= k; c--) m[j][c] -= m[j][k] / m[k][k] * m[k][c];
    }
    for (int k = 0; k < n; k++) x[k] = m[k][n] / m[k][k];
    return is_feasible(problem, x, 1e-16) ? value_at(problem, x) : -INFINITY;
}

static long double best_vertex(const lp_problem *problem) {
    long double best = -INFINITY;
    for (uint32_t chosen = 0; chosen < 1U << (problem->row_count + 2 * problem->variables); chosen++)
        if (__builtin_popcount(chosen) == problem->variables) best = fmaxl(best, vertex_value(problem, chosen));
    return best;
}

/* A feasible point that reaches the bound proves both right. */
static void expect_attained(const lp_problem *problem, const lp_solution *solution) {
    long double x[MOST] = {0};
    for (int k = 0; k < problem->variables; k++) x[k] = solution->point[k];
    expect(is_feasible(problem, x, 1e-10), "the point breaks a row");
    assert_near(solution->bound, (double)value_at(problem, x), 1e-9);
}

static void agrees_with_the_best_vertex(void **state) {
    (void)state;
    size_t verdicts[LP_DOUBT + 1] = {0};
    for (size_t seed = 0; seed < setting("ZNEAR_SEEDS", 3000); seed++) {
        set_context("seed %zu", seed);
        randomness random = {seed};
        program made;
        int n = 1 + (int)random_below(&random, 5);
        draw_program(&random, n, (int)random_below(&random, 15 - 2 * n), 1, &made);
        long double best = best_vertex(&made.problem);
        lp_solution solution;
        lp_verdict verdict = lp_maximise(&made.problem, -INFINITY, &solution);
        assert_int_equal(verdict, isinf(best) ? LP_INFEASIBLE : LP_OPTIMAL);
        expect(solution.bound >= best - 1e-17, "the bound %.17g is below the maximum %.17Lg", solution.bound, best);
        if (verdict == LP_OPTIMAL) expect_attained(&made.problem, &solution);
        verdicts[verdict]++;

        int all_steps = solution.steps;
        double threshold = random_between(&random, -2, 4);
        verdict = lp_maximise(&made.problem, threshold, &solution);
        expect((solution.bound <= threshold) == (best <= threshold), "wrong side of the threshold");
        expect((verdict == LP_OPTIMAL) == (best > threshold) && solution.bound >= best - 1e-17, "wrong early stop");
        verdicts[LP_BELOW] += solution.steps < all_steps;
    }
    expect(verdicts[LP_OPTIMAL] > 300 && verdicts[LP_INFEASIBLE] > 300 && verdicts[LP_BELOW] > 300, "too few cases");
}

static void solves_large_programs_with_rows_of_any_scale(void **state) {
    (void)state;
    for (size_t seed = 0; seed < setting("ZNEAR_SEEDS", 3000); seed++) {
        set_context("seed %zu", seed);
        randomness random = {seed};
        program made, scaled;
        int n = 1 + (int)random_below(&random, MOST), rows = (int)random_below(&random, MOST_ROWS);
        draw_program(&random, n, rows, 2 + (double)random_below(&random, 2), &made); /* The origin is feasible. */
        scaled = made;
        scaled.problem.rows = scaled.rows;
        for (int i = 0; i < rows && seed % 2 == 1; i++) {
            int exponent = (int)random_below(&random, 41) - 20;
            for (int k = 0; k <= n; k++) scaled.rows[i * (n + 1) + k] = ldexp(made.rows[i * (n + 1) + k], exponent);
        }
        lp_solution solution;
        assert_int_equal(lp_maximise(&scaled.problem, -INFINITY, &solution), LP_OPTIMAL);
        expect_attained(&made.problem, &solution);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_the_best_vertex),
        cmocka_unit_test(solves_large_programs_with_rows_of_any_scale),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
