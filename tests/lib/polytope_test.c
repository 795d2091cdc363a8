/* Polytopes against brute force. The oracle scans every row in long double, and measures the distance to a polytope by
 * projecting onto every face, so it shares nothing with the library. */
#include <znear_polytope.h>

#include "support/scarcity.h"
#include "support/testing.h"

enum { AXES = ZNEAR_MAX_POLYTOPE_DIMENSION, MAX_ROWS = 3000, RAYS = 150, FEW_ROWS = 16 };

typedef long double real;

typedef struct shape {
    int dims;
    size_t count;
    double rows[MAX_ROWS * (AXES + 1)];
    double centre[AXES];
    double axes[AXES][AXES]; /* the images of the unit vectors; directions drawn through them reach every part */
    double size;
} shape;

static shape body;

static void expect_status(znear_status status, znear_status wanted, const char *words) {
    expect(status == wanted, "status %d, not %d: %s", status, wanted, status != ZNEAR_OK ? znear_error() : "");
    if (wanted != ZNEAR_OK) assert_contains(znear_error(), words);
}

static znear_polytope_config config_of(double eps, int facets) {
    return (znear_polytope_config){body.dims, body.rows, body.count, eps, facets};
}

static znear_polytope *build(double eps, int facets) {
    znear_polytope_config config = config_of(eps, facets);
    znear_polytope *polytope;
    expect_status(znear_polytope_new(&config, &polytope), ZNEAR_OK, "");
    return polytope;
}

/* ---- The oracle ---- */

static double *row_at(size_t i) {
    return body.rows + i * (body.dims + 1);
}

static real along(const double *row, const real *vector) {
    real sum = 0;
    for (int k = 0; k < body.dims; k++) sum += row[k] * vector[k];
    return sum;
}

static real length_of(const double *vector) {
    real sum = 0;
    for (int k = 0; k < body.dims; k++) sum += (real)vector[k] * vector[k];
    return sqrtl(sum);
}

/* How far the point is beyond the plane of a row. */
static real excess(size_t i, const real *point) {
    real length = length_of(row_at(i));
    return length > 0 ? (along(row_at(i), point) - row_at(i)[body.dims]) / length : -INFINITY;
}

static real worst_excess(const real *point) {
    real worst = -INFINITY;
    for (size_t i = 0; i < body.count; i++) worst = fmaxl(worst, excess(i, point));
    return worst;
}

static real true_exit(const real *origin, const real *unit) {
    real nearest = INFINITY;
    for (size_t i = 0; i < body.count; i++)
        if (along(row_at(i), unit) > 0)
            nearest = fminl(nearest, (row_at(i)[body.dims] - along(row_at(i), origin)) / along(row_at(i), unit));
    return nearest;
}

static real rounding_at(const real *point) {
    real size = body.size;
    for (int k = 0; k < body.dims; k++) size += fabsl(point[k]);
    return size * 2e-18;
}

/* Whether the point is within eps of the polytope: `foot` is its projection onto the planes taken so far, whose
 * orthonormal normals are `normals`, and any further row from `from` on may be taken too. */
static bool is_near_a_face(const real *foot, real eps_squared, real (*normals)[AXES], int taken, size_t from) {
    if (eps_squared < 0) return false;
    if (worst_excess(foot) <= rounding_at(foot)) return true;
    for (size_t i = from; taken < body.dims && i < body.count; i++) {
        real *normal = normals[taken], next[AXES] = {0}, squared = 0, length = length_of(row_at(i));
        if (length == 0) continue;
        for (int k = 0; k < body.dims; k++) normal[k] = row_at(i)[k] / length;
        for (int twice = 0; twice < 2 * taken; twice++) {
            real shared = 0;
            for (int k = 0; k < body.dims; k++) shared += normal[k] * normals[twice % taken][k];
            for (int k = 0; k < body.dims; k++) normal[k] -= shared * normals[twice % taken][k];
        }
        for (int k = 0; k < body.dims; k++) squared += normal[k] * normal[k];
        if (squared < 1e-30) continue;
        real step = excess(i, foot) / sqrtl(squared);
        for (int k = 0; k < body.dims; k++) {
            normal[k] /= sqrtl(squared);
            next[k] = foot[k] - step * normal[k];
        }
        if (is_near_a_face(next, eps_squared - step * step, normals, taken + 1, i + 1)) return true;
    }
    return false;
}

/* With many rows the faces are too many, and the worst row alone, which is nearly exact on a round body, must do. */
static bool may_be_within(const real *point, real eps) {
    real normals[AXES][AXES] = {0};
    return worst_excess(point) <= eps && (body.count > FEW_ROWS || is_near_a_face(point, eps * eps, normals, 0, 0));
}

/* ---- Shapes ---- */

static void draw_unit(randomness *random, double *unit) {
    for (int k = 0; k < body.dims; k++) unit[k] = random_between(random, -1, 1) + random_between(random, -1, 1);
    double length = (double)length_of(unit);
    for (int k = 0; k < body.dims; k++) unit[k] /= length;
}

static double *add_row(double b) {
    double *row = memset(row_at(body.count++), 0, sizeof(double) * body.dims);
    row[body.dims] = b;
    return row;
}

static void begin_shape(int dims) {
    body.dims = dims;
    body.count = 0;
    body.size = dims;
    for (int k = 0; k < dims; k++) {
        body.centre[k] = 0;
        for (int c = 0; c < dims; c++) body.axes[k][c] = k == c;
    }
}

static void make_cube(int dims) {
    begin_shape(dims);
    for (int side = 0; side < 2 * dims; side++) add_row(1)[side / 2] = side % 2 ? -1 : 1;
}

static void make_simplex(int dims) {
    begin_shape(dims);
    for (int k = 0; k < dims; k++) add_row(1.0 / dims)[k] = -1;
    double *slant = add_row(1);
    for (int k = 0; k < dims; k++) slant[k] = 1;
}

static void add_tangents(randomness *random, size_t count) {
    while (count-- > 0) draw_unit(random, add_row(1));
}

static void stretch(int axis, double factor) {
    for (size_t i = 0; i < body.count; i++) row_at(i)[axis] /= factor;
    for (int k = 0; k < body.dims; k++) body.axes[k][axis] *= factor;
}

static void reflect_vector(const double *mirror, double *vector) {
    double shared = 0;
    for (int k = 0; k < body.dims; k++) shared += mirror[k] * vector[k];
    for (int k = 0; k < body.dims; k++) vector[k] -= 2 * shared * mirror[k];
}

static void reflect(randomness *random) {
    double mirror[AXES] = {0};
    draw_unit(random, mirror);
    for (size_t i = 0; i < body.count; i++) reflect_vector(mirror, row_at(i));
    for (int k = 0; k < body.dims; k++) reflect_vector(mirror, body.axes[k]);
}

static void move_by(randomness *random, double distance) {
    real centre[AXES] = {0};
    draw_unit(random, body.centre);
    for (int k = 0; k < body.dims; k++) centre[k] = body.centre[k] *= distance;
    for (size_t i = 0; i < body.count; i++) row_at(i)[body.dims] += (double)along(row_at(i), centre);
}

static void add_useless_rows(randomness *random) {
    memcpy(add_row(0), row_at(0), sizeof(double) * (body.dims + 1));
    add_row(one_in(random, 2) ? 0 : 1);
    draw_unit(random, add_row(1e200));
    for (size_t i = 0; i + 1 < body.count; i++) {
        double factor = ldexp(1, (int)random_below(random, 401) - 200);
        for (int k = 0; k <= body.dims; k++) row_at(i)[k] *= factor;
    }
}

/* ---- Conformance ---- */

typedef struct tally {
    size_t inside, outside, beyond_corners;
} tally;

static void check_point(const znear_polytope *polytope, double eps, const double *point, uint8_t answer, tally *seen) {
    real exact[AXES] = {0};
    for (int k = 0; k < body.dims; k++) exact[k] = point[k];
    uint8_t alone;
    expect_status(znear_polytope_contains(polytope, point, 1, &alone), ZNEAR_OK, "");
    expect(alone == answer, "a point gets another answer in a batch");
    real worst = worst_excess(exact);
    if (worst <= -rounding_at(exact)) {
        expect(answer == 1, "a point inside is turned away");
        seen->inside++;
    } else if (!may_be_within(exact, eps)) {
        expect(answer == 0, "a point farther than eps is admitted");
        seen->outside++;
        seen->beyond_corners += worst < eps / 10;
    }
}

static void check_ray(const real *origin, const real *unit, double eps, double distance, uint32_t halfspace) {
    real end[AXES] = {0}, exit = true_exit(origin, unit), before[AXES] = {0};
    for (int k = 0; k < body.dims; k++) {
        end[k] = origin[k] + distance * unit[k];
        before[k] = origin[k] + exit * unit[k];
    }
    real rounding = rounding_at(end) + 1e-14 * body.size;
    expect(halfspace < body.count && fabsl(excess(halfspace, end)) <= rounding, "a ray ends off its plane");
    expect(distance >= exit || excess(halfspace, before) >= -rounding, "a ray ends before the exit");
    expect(may_be_within(end, eps + rounding), "a ray ends farther than eps away");
}

/* Shoots rays from somewhere inside, and then asks about points on either side of where they truly leave. */
static void check_body(randomness *random, double eps, int facets, tally *seen) {
    enum { STOPS = 6 };

    int dims = body.dims;
    znear_polytope *polytope = build(eps, facets);
    znear_polytope_info info;
    znear_polytope_describe(polytope, &info);
    expect(info.fullest_leaf >= 1 && info.fullest_leaf <= facets, "a leaf has %d facets", info.fullest_leaf);

    double directions[RAYS * AXES] = {0}, distances[RAYS], points[STOPS * AXES], start[AXES];
    real origin[AXES] = {0}, unit[AXES] = {0};
    uint32_t hit[RAYS];
    uint8_t answers[STOPS];
    for (int i = 0; i < RAYS; i++) {
        double round[AXES] = {0};
        draw_unit(random, round);
        for (int k = 0; k < dims * dims; k++)
            directions[i * dims + k % dims] += round[k / dims] * body.axes[k / dims][k % dims];
    }
    for (int k = 0; k < dims; k++) origin[k] = start[k] = body.centre[k] + directions[k] / (2 * dims);
    expect_status(znear_polytope_shoot(polytope, &(znear_rays){start, directions, RAYS}, distances, hit), ZNEAR_OK, "");
    for (ptrdiff_t i = 0; i < RAYS; i++) {
        for (int k = 0; k < dims; k++) unit[k] = directions[i * dims + k] / length_of(directions + i * dims);
        check_ray(origin, unit, eps, distances[i], hit[i]);
        real exit = true_exit(origin, unit);
        real stops[STOPS] = {exit * random_between(random, 0, 1),
                             exit,
                             exit + 1.01 * eps,
                             exit + random_between(random, 1, 4) * eps,
                             exit + 30 * eps,
                             3 * exit};
        for (int k = 0; k < STOPS * dims; k++)
            points[k] = (double)(origin[k % dims] + stops[k / dims] * unit[k % dims]);
        expect_status(znear_polytope_contains(polytope, points, STOPS, answers), ZNEAR_OK, "");
        for (ptrdiff_t stop = 0; stop < STOPS; stop++)
            check_point(polytope, eps, points + stop * dims, answers[stop], seen);
    }
    znear_polytope_free(polytope);
}

/* Thins it, turns it, scales it, moves it and pads it, each by chance. Returns the scale. */
static double distort(randomness *random) {
    double thinness = one_in(random, 3) ? 1 : pow(10, random_between(random, -7, 0));
    for (int k = 1; k < body.dims; k++)
        if (k == 1 || one_in(random, 2)) stretch(k, thinness);
    if (!one_in(random, 4)) reflect(random);
    double scale = one_in(random, 2) ? 1 : pow(10, random_between(random, -130, 130));
    for (int k = 0; k < body.dims; k++) stretch(k, scale);
    body.size *= scale;
    if (one_in(random, 2)) move_by(random, scale * thinness * pow(10, random_between(random, 0, 12)));
    if (one_in(random, 2)) add_useless_rows(random);
    return scale;
}

static void sharp_and_thin_polytopes_agree_with_brute_force(void **state) {
    (void)state;
    tally seen = {0};
    for (size_t seed = 0; seed < setting("ZNEAR_SEEDS", 600); seed++) {
        set_context("seed %zu", seed);
        randomness random = {seed};
        int dims = 1 + (int)random_below(&random, 4);
        (one_in(&random, 2) ? make_cube : make_simplex)(dims);
        add_tangents(&random, random_below(&random, 5));
        int facets = dims <= 2 ? 1 + (int)random_below(&random, 4) : dims + (int)random_below(&random, 6);
        check_body(&random, distort(&random) * pow(10, random_between(&random, -3, 0.5)), facets, &seen);
    }
    expect(seen.inside > 10000 && seen.outside > 10000 && seen.beyond_corners > 1000, "too few cases");
}

static void polytopes_with_many_facets_agree_with_brute_force(void **state) {
    (void)state;

    static const struct {
        int dims, rows, facets;
        double eps;
    } cases[] = {{2, 900, 1, 1e-2},  {2, 900, 5, 1e-4}, {3, 900, 16, 3e-3}, {3, 600, 4, 2e-2}, {3, 900, 100, 1e-3},
                 {4, 400, 33, 5e-2}, {5, 100, 24, 0.3}, {6, 60, 40, 0.5},   {8, 60, 256, 1e-2}};

    for (size_t seed = 0; seed < setting("ZNEAR_SEEDS", 600) / 200 * COUNT_OF(cases); seed++) {
        set_context("seed %zu", seed);
        randomness random = {seed};
        size_t i = seed % COUNT_OF(cases);
        tally seen = {0};
        make_cube(cases[i].dims);
        add_tangents(&random, (size_t)cases[i].rows);
        check_body(&random, distort(&random) * cases[i].eps, cases[i].facets, &seen);
        expect(seen.inside >= RAYS, "too few cases");
    }
}

/* Whole numbers make the boundary exact: |x|/3 + |y|/5 + |z|/7 <= 15, moved far away. */
static void the_boundary_itself_is_inside(void **state) {
    (void)state;
    static const double offsets[] = {0, 45, 1e6, 1e13};
    for (size_t i = 0; i < COUNT_OF(offsets); i++) {
        double offset = offsets[i];
        begin_shape(3);
        for (int signs = 0; signs < 8; signs++) {
            double a[] = {signs & 1 ? 35 : -35, signs & 2 ? 21 : -21, signs & 4 ? 15 : -15};
            memcpy(add_row(1575 + (a[0] + a[1] + a[2]) * offset), a, sizeof a);
        }
        znear_polytope *polytope = build(1e-9, 4);
        for (int x = -15; x <= 15; x++) {
            for (int y = abs(x) - 15; y <= 15 - abs(x); y++) {
                double z = 7 * (15 - abs(x) - abs(y));
                double points[] = {offset + 3 * x, offset + 5 * y, offset + z,
                                   offset + 3 * x, offset + 5 * y, offset - z - 0.01};
                uint8_t inside[2];
                expect_status(znear_polytope_contains(polytope, points, 2, inside), ZNEAR_OK, "");
                expect(inside[0] == 1 && inside[1] == 0, "wrong at %d, %d from %g", x, y, offset);
            }
        }
        double corner[] = {offset + 45, offset, offset}, directions[] = {1, 0, 0, -1e-300, 0, 0}, distances[2];
        uint32_t hit[2];
        expect_status(znear_polytope_shoot(polytope, &(znear_rays){corner, directions, 2}, distances, hit), ZNEAR_OK,
                      "");
        expect(distances[0] == 0 && hit[0] % 2 == 1 && distances[1] == 90 && hit[1] % 2 == 0, "wrong from a corner");
        znear_polytope_free(polytope);
    }
}

static size_t leaves_at(double eps, int facets) {
    znear_polytope *polytope = build(eps, facets);
    znear_polytope_info info;
    znear_polytope_describe(polytope, &info);
    znear_polytope_free(polytope);
    return info.leaves;
}

static void more_facets_make_fewer_leaves_and_thinness_costs_few(void **state) {
    (void)state;
    randomness random = {1};
    begin_shape(3);
    add_tangents(&random, 2000);
    size_t round = leaves_at(1e-2, 16);
    expect(leaves_at(1e-2, 4) > 3 * round && round > 3 * leaves_at(1e-2, 64), "t buys too little");
    stretch(1, 1e-6);
    stretch(2, 1e-6);
    reflect(&random);
    expect(leaves_at(1e-2, 16) < 2 * round, "a needle takes too many leaves");
}

static void every_kernel_gives_the_same_answers(void **state) {
    (void)state;

    enum { POINTS = 5000 };

    static const char *const kernels[] = {"baseline", "avx2", "avx512"};
    static double points[3 * POINTS];
    static uint8_t first[POINTS], answers[POINTS];
    randomness random = {2};
    begin_shape(3);
    add_tangents(&random, 1000);
    for (ptrdiff_t i = 0; i < POINTS; i++) {
        draw_unit(&random, points + 3 * i);
        points[3 * i] *= 1.03;
    }
    for (size_t i = 0; i < COUNT_OF(kernels); i++) {
        setenv("ZNEAR_KERNEL", kernels[i], 1);
        znear_polytope_config config = config_of(0.02, 21);
        znear_polytope *polytope;
        if (znear_polytope_new(&config, &polytope) != ZNEAR_OK && i > 0) break; /* This processor lacks it. */
        expect_status(znear_polytope_contains(polytope, points, POINTS, i == 0 ? first : answers), ZNEAR_OK, "");
        if (i > 0) assert_memory_equal(first, answers, POINTS);
        znear_polytope_free(polytope);
    }
    unsetenv("ZNEAR_KERNEL");
}

/* ---- Refusals ---- */

static void expect_refusal(znear_polytope_config config, znear_status status, const char *words) {
    long before = live_allocations();
    znear_polytope *polytope;
    expect_status(znear_polytope_new(&config, &polytope), status, words);
    expect(polytope == NULL && live_allocations() == before, "a refused build left something");
}

static void unbounded_empty_and_flat_input_is_named(void **state) {
    (void)state;
    static const char *const complaints[] = {"unbounded", "unbounded", "empty", "flat"};
    for (size_t seed = 0; seed < setting("ZNEAR_SEEDS", 400); seed++) {
        set_context("seed %zu", seed);
        randomness random = {seed};
        (seed % 4 == 0 ? make_simplex : make_cube)(2 + (int)random_below(&random, AXES - 1));
        if (seed % 4 < 2) body.count -= 1 + random_below(&random, 2);
        if (seed % 4 >= 2) row_at(0)[body.dims] = seed % 4 == 2 ? -1.001 : -1;
        if (one_in(&random, 2)) reflect(&random);
        double scale = one_in(&random, 2) ? 1 : pow(10, random_between(&random, -100, 100));
        for (int k = 0; k < body.dims; k++) stretch(k, scale);
        if (one_in(&random, 2)) move_by(&random, scale * 1e6);
        if (seed % 4 == 3) row_at(1)[body.dims] = -row_at(0)[body.dims];
        if (one_in(&random, 2)) add_useless_rows(&random);
        expect_refusal(config_of(scale / 100, 0), ZNEAR_EINVAL, complaints[seed % 4]);
    }
}

static bool stop_at_zero(void *looks_left) {
    return (*(int *)looks_left)-- == 0;
}

static void wrong_numbers_and_limits_are_named(void **state) {
    (void)state;
    make_cube(3);
    expect_refusal(config_of(0, 0), ZNEAR_EINVAL, "eps must be");
    expect_refusal(config_of(NAN, 0), ZNEAR_EINVAL, "eps must be");
    expect_refusal(config_of(1e-15, 0), ZNEAR_ELIMIT, "make it at least");
    znear_polytope_free(build(strtod(strrchr(znear_error(), ' '), NULL), 0));
    expect_refusal(config_of(1, ZNEAR_MAX_FACETS + 1), ZNEAR_ELIMIT, "facets");
    expect_refusal((znear_polytope_config){AXES + 1, body.rows, 1, 1}, ZNEAR_ELIMIT, "dimensions");
    expect_refusal((znear_polytope_config){3, body.rows, ZNEAR_MAX_HALFSPACES + 1, 1}, ZNEAR_ELIMIT, "halfspaces");
    expect_refusal((znear_polytope_config){3, NULL, 0, 1}, ZNEAR_EINVAL, "unbounded");
    expect_refusal((znear_polytope_config){1, (double[]){0, 1}, 1, 1}, ZNEAR_EINVAL, "unbounded");
    expect_refusal((znear_polytope_config){1, (double[]){1, 1e159, -1, 0}, 2, 1}, ZNEAR_ELIMIT, "beyond");
    expect_refusal((znear_polytope_config){1, (double[]){1, 1e-200, -1, 0}, 2, 1}, ZNEAR_ELIMIT, "thinner");

    znear_polytope *cube = build(0.1, 0);
    double distances[RAYS], directions[3 * RAYS], origin[3] = {0};
    uint32_t hit[RAYS];
    uint8_t inside[2];
    for (int i = 0; i < 3 * RAYS; i++) directions[i] = 1;
    expect_status(znear_polytope_contains(cube, (double[]){0, 0, 0, 0, NAN, 0}, 2, inside), ZNEAR_EINVAL, "row 1");
    expect_status(znear_polytope_shoot(cube, &(znear_rays){(double[]){2, 0, 0}, directions, 1}, distances, hit),
                  ZNEAR_EINVAL, "origin");
    expect_status(znear_polytope_shoot(cube, &(znear_rays){origin, origin, 1}, distances, hit), ZNEAR_EINVAL, "row 0");
    expect_status(
        znear_polytope_shoot(cube, &(znear_rays){origin, directions, RAYS, {stop_at_zero, &(int){0}}}, distances, hit),
        ZNEAR_ESTOPPED, "watch");
    znear_polytope_free(cube);

    znear_polytope_config costly = config_of(1e-9, 1);
    costly.max_steps = 10000000;
    expect_refusal(costly, ZNEAR_ELIMIT, "budget");
    costly.max_steps = 0;
    costly.max_bytes = 100000;
    expect_refusal(costly, ZNEAR_ENOMEM, "100000 bytes");
    costly.max_bytes = 0;
    costly.watch = (znear_watch){stop_at_zero, &(int){3}};
    expect_refusal(costly, ZNEAR_ESTOPPED, "watch");

    add_row(-1);
    expect_refusal(config_of(1, 0), ZNEAR_EINVAL, "empty: row 6");
    row_at(4)[1] = INFINITY;
    expect_refusal(config_of(1, 0), ZNEAR_EINVAL, "row 4");
}

static void a_failed_allocation_leaks_nothing(void **state) {
    (void)state;
    make_cube(3);
    znear_polytope_config config = config_of(0.1, 2);
    size_t successes = 0, left;
    for (bool starved = true; starved; successes++) {
        long before = live_allocations();
        znear_polytope *polytope;
        scarcity_begin(successes);
        znear_status status = znear_polytope_new(&config, &polytope);
        starved = scarcity_end(&left);
        if (status != ZNEAR_OK) expect_status(status, starved ? ZNEAR_ENOMEM : ZNEAR_OK, "memory");
        znear_polytope_free(polytope);
        assert_int_equal(live_allocations(), before);
    }
    expect(successes > 10, "too few allocations were failed");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sharp_and_thin_polytopes_agree_with_brute_force),
        cmocka_unit_test(polytopes_with_many_facets_agree_with_brute_force),
        cmocka_unit_test(the_boundary_itself_is_inside),
        cmocka_unit_test(more_facets_make_fewer_leaves_and_thinness_costs_few),
        cmocka_unit_test(every_kernel_gives_the_same_answers),
        cmocka_unit_test(unbounded_empty_and_flat_input_is_named),
        cmocka_unit_test(wrong_numbers_and_limits_are_named),
        cmocka_unit_test(a_failed_allocation_leaks_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
