/* Fences against the regions of searches, and both kinds of polygon against an oracle in integers. */
#include "geometry/fence.h"

#include "support/scarcity.h"
#include "support/testing.h"

enum { MOST_WIDTH = 100, MOST_VERTICES = 120000 };

typedef struct setup {
    znear_metric metric;
    int width;
    bool is_vectors, rounds, stores_doubles;
} setup;

static space space_of(setup given) {
    znear_config config = {
        .metric = given.metric, .dimension = given.width, .p = 2.5, .stores_doubles = given.stores_doubles};
    if (given.rounds) config.precision = ZNEAR_SINGLE_PRECISION;
    space made;
    assert_int_equal(space_init(&made, &config, given.is_vectors), ZNEAR_OK);
    assert_int_equal(kernels_select(&made.kernels), ZNEAR_OK);
    return made;
}

static void store_row(const space *space, const double *point, double *row) {
    for (int axis = 0; axis < space->width; axis++) {
        if (space->single)
            ((single *)row)[axis] = (float)point[axis];
        else
            row[axis] = point[axis];
    }
}

/* A region, as a search has it, as a fence, and as the fence lends it. */
typedef struct forms {
    region searched, lent;
    fence *fence;
} forms;

/* The fence is made in a space of doubles, whatever space it is used in. */
static void make_forms(const space *space, const znear_regions *regions, size_t which, forms *made) {
    struct space plain = *space;
    plain.rounds = false;
    plain.single = false;
    assert_int_equal(fence_new(&plain, regions, which, NULL, &made->fence), ZNEAR_OK);
    assert_int_equal(region_init(&made->searched, space, regions, which), ZNEAR_OK);
    fence_region(made->fence, space, &made->lent);
}

static void release_forms(forms *made) {
    region_release(&made->searched);
    fence_release(made->fence);
}

static bool all_forms_hold(const forms *made, const space *space, const double *point) {
    double row[MOST_WIDTH];
    store_row(space, point, row);
    bool holds = region_takes(&made->searched, space, row, 0, 1) & 1;
    expect(fence_holds(made->fence, space, row) == holds, "the fence differs at %.17g, %.17g", point[0], point[1]);
    expect((region_takes(&made->lent, space, row, 0, 1) & 1) == holds, "the lent region differs");
    extent bounds = fence_extent(made->fence);
    expect(!holds || extent_holds(&bounds, plane_point_of(space, space->single, row)), "the extent is too small");
    return holds;
}

/* ---- Balls and boxes ---- */

static void draw_near(randomness *random, const space *space, const double *centre, double reach, double *point) {
    for (int axis = 0; axis < space->width; axis++)
        point[axis] = centre[axis] + (one_in(random, 4) ? 0 : random_between(random, -reach, reach));
    if (space->metric != ZNEAR_GEO) return;
    point[0] = MIN(MAX(point[0], -90), 90);
    point[1] = one_in(random, 20) ? copysign(180, -point[1]) : remainder(point[1], 360);
}

/* The edge of each region passes through one of the points, or just short of it. */
static void try_ball_and_box(randomness *random, const space *space) {
    enum { POINTS = 12 };

    double centre[MOST_WIDTH] = {0}, points[POINTS][MOST_WIDTH] = {0}, row[MOST_WIDTH];
    double low[MOST_WIDTH], high[MOST_WIDTH], reach = ldexp(200, -(int)random_below(random, 40));
    for (int axis = 0; axis < space->width; axis++) centre[axis] = one_in(random, 4) ? 180 : 1;
    draw_near(random, space, centre, one_in(random, 3) ? reach : 180, centre);
    for (int i = 0; i < POINTS; i++) draw_near(random, space, centre, reach, points[i]);
    probe from;
    space_probe(space, centre, &from);
    store_row(space, points[0], row);
    double radius = space_distance(space, &from, row);
    bool falls_short = radius != 0 && one_in(random, 2);
    if (falls_short) radius = nextafter(radius, -INFINITY);
    for (int axis = 0; axis < space->width; axis++) {
        bool may_cross = space->metric == ZNEAR_GEO && axis == 1;
        low[axis] = may_cross ? points[0][axis] : MIN(points[0][axis], points[1][axis]);
        high[axis] = may_cross ? points[1][axis] : MAX(points[0][axis], points[1][axis]);
    }
    for (znear_shape shape = ZNEAR_EVERYWHERE; shape <= ZNEAR_BOX; shape++) {
        znear_regions regions = {shape, 1, .centres = centre, .radii = &radius, .lows = low, .highs = high};
        forms made;
        make_forms(space, &regions, 0, &made);
        for (int i = 1; i < POINTS; i++) all_forms_hold(&made, space, points[i]);
        bool holds = all_forms_hold(&made, space, points[0]);
        if (shape == ZNEAR_BALL) assert_int_equal(holds, !falls_short);
        if (shape != ZNEAR_BALL && space->single == space->rounds) assert_true(holds);
        release_forms(&made);
    }
}

static void balls_and_boxes_hold_what_searches_find(void **state) {
    (void)state;
    static const setup setups[] = {
        {ZNEAR_GEO, .width = 2},
        {ZNEAR_L2, .width = 1},
        {ZNEAR_L2, .width = 2},
        {ZNEAR_L1, .width = 3},
        {ZNEAR_LINF, .width = 2},
        {ZNEAR_MINKOWSKI, .width = 5},
        {ZNEAR_COSINE, .width = 3},
        {ZNEAR_L2, 2, .is_vectors = true, .rounds = true},
        {ZNEAR_L2, 100, .is_vectors = true},
        {ZNEAR_COSINE, 70, .is_vectors = true, .rounds = true},
        {ZNEAR_DOT, 17, .is_vectors = true, .stores_doubles = true},
    };
    for (size_t which = 0; which < COUNT_OF(setups); which++) {
        space space = space_of(setups[which]);
        for (size_t seed = 0; seed < (space.metric == ZNEAR_GEO ? 20000U : 1000U); seed++) {
            set_context("setup %zu, seed %zu", which, seed);
            try_ball_and_box(&(randomness){seed}, &space);
        }
    }
}

/* ---- Polygons ---- */

/* Vertices and points are whole numbers, which `unit` scales. Region 0 is a decoy, and region 1 is tested. */
typedef struct drawing {
    int64_t whole[MOST_VERTICES][2];
    double vertices[MOST_VERTICES][2];
    uint64_t ring_ends[MOST_VERTICES / 4], part_ends[MOST_VERTICES / 4], region_ends[2];
    double unit;
    znear_regions regions;
} drawing;

static drawing drawn;

static void add_vertex(int64_t x, int64_t y) {
    size_t at = drawn.regions.polygons.vertex_count++;
    drawn.whole[at][0] = x;
    drawn.whole[at][1] = y;
    drawn.vertices[at][0] = (double)x * drawn.unit;
    drawn.vertices[at][1] = (double)y * drawn.unit;
}

static void end_ring(bool ends_part) {
    znear_polygons *polygons = &drawn.regions.polygons;
    const int64_t *first = drawn.whole[start_of(drawn.ring_ends, polygons->ring_count)];
    add_vertex(first[0], first[1]);
    drawn.ring_ends[polygons->ring_count++] = polygons->vertex_count;
    if (ends_part) drawn.part_ends[polygons->part_count++] = polygons->ring_count;
    drawn.region_ends[1] = polygons->part_count;
}

static void begin_drawing(double unit) {
    drawn.unit = unit;
    drawn.regions = (znear_regions){
        ZNEAR_POLYGON, 2, .polygons = {0, 0, 0, *drawn.vertices, drawn.ring_ends, drawn.part_ends, drawn.region_ends}};
    drawn.region_ends[0] = 1;
    add_vertex(0, 0);
    add_vertex(9, 0);
    add_vertex(0, 9);
    end_ring(true);
}

static int64_t draw_whole(randomness *random, int64_t reach) {
    return (int64_t)random_below(random, 2 * reach + 1) - reach;
}

/* Random walks, which cross and repeat themselves. */
static void draw_scribbles(randomness *random, int64_t reach) {
    size_t rings = 1 + random_below(random, one_in(random, 3) ? 30 : 2);
    size_t most = one_in(random, 2) ? 6 : 900 / rings;
    int64_t step = one_in(random, 3) ? reach : reach / 16 + 1;
    for (size_t ring = 0; ring < rings; ring++) {
        int64_t at[] = {draw_whole(random, reach), draw_whole(random, reach)};
        for (size_t left = 3 + random_below(random, most); left > 0; left--) {
            add_vertex(at[0], at[1]);
            for (int axis = 0; axis < 2; axis++) {
                at[axis] += draw_whole(random, step);
                at[axis] = MIN(MAX(at[axis], -reach), reach);
            }
        }
        end_ring(ring + 1 == rings || one_in(random, 2));
    }
}

/* Long teeth at a slant, as one ring, or as rings of their own. */
static void draw_teeth(int64_t teeth, bool apart, bool as_parts) {
    for (int64_t x = -4 * teeth; x < 0; x += 4) {
        add_vertex(x, -4 * teeth);
        add_vertex(x + 4 * teeth, 4 * teeth);
        if (!apart && x + 4 < 0) continue;
        add_vertex(x + 2, -4 * teeth - 4);
        if (!apart) add_vertex(-4 * teeth, -4 * teeth - 4);
        end_ring(as_parts || x + 4 == 0);
    }
}

/* By winding, along the other axis than the engine's rays. */
static bool oracle_holds(const int64_t *point) {
    for (size_t part = 1; part < drawn.region_ends[1]; part++) {
        int winding = 0;
        for (size_t ring = drawn.part_ends[part - 1]; ring < drawn.part_ends[part]; ring++) {
            for (size_t i = drawn.ring_ends[ring - 1]; i + 1 < drawn.ring_ends[ring]; i++) {
                int64_t ax = drawn.whole[i][0] - point[0], ay = drawn.whole[i][1] - point[1];
                int64_t bx = drawn.whole[i + 1][0] - point[0], by = drawn.whole[i + 1][1] - point[1];
                int64_t cross = ax * by - ay * bx;
                if (cross == 0 && ax * bx + ay * by <= 0) return true;
                winding += (ax < 0 && bx >= 0 && cross > 0) - (ax >= 0 && bx < 0 && cross < 0);
            }
        }
        if (winding % 2 != 0) return true;
    }
    return false;
}

static void expect_sound_judgement(const region *polygon, const space *space, const double *point, double reach,
                                   bool holds) {
    double low[3], high[3];
    space_keys(space, point, 0, 1, low);
    for (int axis = 0; space->rounds && axis < 2; axis++) {
        volatile float rounded = (float)point[axis];
        low[axis] = rounded;
    }
    for (int axis = 0; axis < space->dims; axis++) {
        high[axis] = low[axis] + (axis == 0 ? 0 : reach);
        low[axis] -= axis == 1 ? 0 : reach;
    }
    overlap found = shape_of(polygon)->judge_box(polygon, space, low, high);
    expect(found != (holds ? OVERLAP_NONE : OVERLAP_ALL), "a box around %.17g, %.17g is misjudged", point[0], point[1]);
}

static void try_points(randomness *random, const space *space, const forms *made, int64_t reach, int count) {
    for (int i = 0; i < count; i++) {
        const int64_t *vertex = drawn.whole[random_below(random, drawn.regions.polygons.vertex_count)];
        int64_t whole[] = {draw_whole(random, reach + 1), draw_whole(random, reach + 1)};
        for (int axis = 0; i % 3 == 0 && axis < 2; axis++) whole[axis] = vertex[axis] + draw_whole(random, 1);
        double point[MOST_WIDTH] = {(double)whole[0] * drawn.unit, (double)whole[1] * drawn.unit};
        bool holds = all_forms_hold(made, space, point);
        if (!space->rounds) expect(holds == oracle_holds(whole), "wrong at %g, %g", point[0], point[1]);
        double side = ldexp((double)reach * drawn.unit, -(int)random_below(random, 20));
        if (space->metric == ZNEAR_GEO) side /= 60;
        expect_sound_judgement(&made->searched, space, point, side, holds);
        expect_sound_judgement(&made->lent, space, point, side, holds);
    }
}

/* A page of points near each other, as a search tests them. */
static void try_page(randomness *random, const space *space, const forms *made, int64_t reach) {
    double rows[PAGE_SLOTS][3];
    int64_t centre[] = {draw_whole(random, reach), draw_whole(random, reach)},
            spread = reach >> random_below(random, 6);
    int count = 1 + (int)random_below(random, PAGE_SLOTS);
    slot_set wanted = 0;
    for (int slot = 0; slot < count; slot++) {
        double point[MOST_WIDTH] = {0};
        for (int axis = 0; axis < 2; axis++)
            point[axis] = (double)(centre[axis] + draw_whole(random, spread)) * drawn.unit / 2;
        store_row(space, point, rows[slot]);
        wanted |= (slot_set)all_forms_hold(made, space, point) << slot;
    }
    assert_int_equal(region_takes(&made->searched, space, *rows, 3, count), wanted);
    assert_int_equal(region_takes(&made->lent, space, *rows, 3, count), wanted);
}

static void polygons_agree_with_the_oracle(void **state) {
    (void)state;
    static const setup setups[] = {
        {ZNEAR_GEO, .width = 2}, {ZNEAR_L2, .width = 2}, {ZNEAR_L2, 2, .is_vectors = true, .rounds = true}};
    for (size_t seed = 0; seed < setting("ZNEAR_SEEDS", 240); seed++) {
        set_context("seed %zu", seed);
        randomness random = {seed};
        space space = space_of(setups[seed % 3]);
        bool has_teeth = one_in(&random, 5);
        int64_t reach = has_teeth ? 2000 : one_in(&random, 2) ? 8 : 1000;
        static const double plane_units[] = {1, 0x1p-1060, 0x1p450};
        begin_drawing(space.rounds ? 0.1 : space.metric == ZNEAR_GEO ? 0x1p-5 : plane_units[random_below(&random, 3)]);
        if (drawn.unit < 0x1p-1000) reach = has_teeth ? 2000 : 8; /* Each test of an edge is then exact, and slow. */
        if (has_teeth)
            draw_teeth(reach / 4, one_in(&random, 2), one_in(&random, 2));
        else
            draw_scribbles(&random, reach);
        assert_int_equal(regions_check(&space, &drawn.regions), ZNEAR_OK);
        forms made;
        make_forms(&space, &drawn.regions, 1, &made);
        try_points(&random, &space, &made, reach, drawn.unit < 0x1p-1000 ? 20 : 300);
        for (int page = 0; page < 10; page++) try_page(&random, &space, &made, reach);
        release_forms(&made);
    }
}

static double seconds_among_teeth(int64_t teeth, bool apart) {
    space space = space_of((setup){ZNEAR_L2, .width = 2});
    randomness random = {1};
    begin_drawing(1);
    draw_teeth(teeth, apart, true);
    forms made;
    make_forms(&space, &drawn.regions, 1, &made);
    assert_in_range(fence_bytes(made.fence), 1, 100 * drawn.regions.polygons.vertex_count);
    double start = thread_seconds();
    for (int i = 0; i < 20000; i++) {
        double point[MOST_WIDTH] = {(double)draw_whole(&random, 4 * teeth), (double)draw_whole(&random, 4 * teeth)};
        all_forms_hold(&made, &space, point);
    }
    double seconds = thread_seconds() - start;
    release_forms(&made);
    return seconds;
}

static void slanted_teeth_cost_little_more_for_being_many(void **state) {
    (void)state;
    for (int apart = 0; apart < 2; apart++) {
        double few = seconds_among_teeth(250, apart), many = seconds_among_teeth(25000, apart);
        expect(many < 15 * few, "100 times the teeth took %.0f times as long", many / few);
    }
}

static void polygons_survive_failed_allocations(void **state) {
    (void)state;
    space space = space_of((setup){ZNEAR_L2, .width = 2});
    begin_drawing(1 + 0x1p-30);
    draw_teeth(500, false, true);
    long live = live_allocations();
    size_t failures = 0, left;
    for (bool failed = true; failed; failures += failed) {
        forms made = {0};
        scarcity_begin(failures);
        znear_status status = fence_new(&space, &drawn.regions, 1, NULL, &made.fence);
        if (status == ZNEAR_OK) status = region_init(&made.searched, &space, &drawn.regions, 1);
        if (status == ZNEAR_OK) fence_region(made.fence, &space, &made.lent);
        if (status == ZNEAR_OK) try_points(&(randomness){failures}, &space, &made, 2000, 200);
        failed = scarcity_end(&left);
        assert_true(status == ZNEAR_OK || (failed && status == ZNEAR_ENOMEM));
        release_forms(&made);
        assert_int_equal(live_allocations(), live);
    }
    assert_true(failures > 10);
}

/* ---- What a fence keeps ---- */

static void keeps_its_id_and_source_in_little_memory(void **state) {
    (void)state;
    space space = space_of((setup){ZNEAR_GEO, .width = 2});
    begin_drawing(1);
    draw_teeth(2, true, true);
    znear_regions regions = drawn.regions;
    regions.centres = regions.lows = (const double[]){0, 0, 1, 2};
    regions.radii = regions.highs = (const double[]){5, 6, 7, 8};
    static const char *const ids[] = {"", "short", "a longer one", "seven77"};
    for (regions.shape = ZNEAR_EVERYWHERE; regions.shape <= ZNEAR_POLYGON; regions.shape++) {
        hash_start();
        id_key id = text_key((znear_text){ids[regions.shape], strlen(ids[regions.shape])});
        fence *kept;
        assert_int_equal(fence_new(&space, &regions, regions.shape != ZNEAR_EVERYWHERE, &id, &kept), ZNEAR_OK);
        fence_release(fence_retain(kept));
        assert_true(cell_holds_text(*fence_id(kept), &id));
        assert_in_range(fence_bytes(kept), 1, regions.shape == ZNEAR_POLYGON ? 224 : 100);
        znear_regions source = fence_source(kept, &space);
        assert_int_equal(regions_check(&space, &source), ZNEAR_OK);
        assert_int_equal(source.shape, regions.shape);
        if (source.shape == ZNEAR_BALL) assert_true(source.centres[1] == 2 && source.radii[0] == 6);
        if (source.shape == ZNEAR_BOX) assert_true(source.lows[0] == 1 && source.highs[1] == 8);
        if (source.shape == ZNEAR_POLYGON) {
            assert_true(source.polygons.vertex_count == 8 && source.polygons.part_count == 2);
            assert_memory_equal(source.polygons.vertices, drawn.vertices[4], 8 * sizeof *drawn.vertices);
        }
        fence_release(kept);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(balls_and_boxes_hold_what_searches_find),
        cmocka_unit_test(polygons_agree_with_the_oracle),
        cmocka_unit_test(slanted_teeth_cost_little_more_for_being_many),
        cmocka_unit_test(polygons_survive_failed_allocations),
        cmocka_unit_test(keeps_its_id_and_source_in_little_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
