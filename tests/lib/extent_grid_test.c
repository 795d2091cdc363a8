/* The extent grid against a scan of every item. */
#include <float.h>

#include "geometry/extent_grid.h"
#include "support/scarcity.h"
#include "support/testing.h"

enum { ITEMS = 700 };

typedef struct item {
    extent bounds;
    bool present;
    int seen;
} item;

static float draw_coordinate(randomness *random, double scale) {
    static const float odd[] = {0, -0.0F, FLT_MAX, -FLT_MAX, INFINITY, -INFINITY, FLT_TRUE_MIN, 1};
    if (one_in(random, 30)) return odd[random_below(random, COUNT_OF(odd))];
    return (float)(scale * (one_in(random, 2) ? (double)random_below(random, 17) - 8 : random_between(random, -8, 8)));
}

static extent draw_extent(randomness *random, double scale) {
    extent bounds;
    for (int axis = 0; axis < 2; axis++) {
        float a = draw_coordinate(random, scale), b = draw_coordinate(random, scale);
        if (!one_in(random, 4)) b = (float)(a + ldexp(scale, 2 - (int)random_below(random, 30)));
        bounds.low[axis] = MIN(a, b);
        bounds.high[axis] = MAX(a, b);
    }
    return bounds;
}

static plane_point draw_point(randomness *random, double scale, const item *items) {
    const extent *near = &items[random_below(random, ITEMS)].bounds;
    plane_point point;
    for (int axis = 0; axis < 2; axis++) {
        point.at[axis] = one_in(random, 2) ? near->low[axis] : near->high[axis];
        if (one_in(random, 5)) point.at[axis] = nextafterf(point.at[axis], one_in(random, 2) ? INFINITY : -INFINITY);
        if (one_in(random, 5)) point.at[axis] = draw_coordinate(random, scale);
    }
    return point;
}

/* With no points, the list must have every item. */
static void expect_list(item *items, const item_list *list, const plane_point *points) {
    for (size_t i = 0; i < list->count; i++) ((item *)item_list_items(list)[i])->seen++;
    for (item *each = items; each != items + ITEMS; each++) {
        bool over = points == NULL || extent_holds(&each->bounds, points[0]) || extent_holds(&each->bounds, points[1]);
        expect(each->seen == (each->present && over), "item %td was found %d times", each - items, each->seen);
        each->seen = 0;
    }
}

static void toggle(extent_grid *grid, randomness *random, double scale, item *items, item *chosen) {
    if (chosen->present) {
        extent_grid_remove(grid, chosen->bounds, chosen);
        chosen->present = false;
        return;
    }
    chosen->bounds = one_in(random, 2) ? items[0].bounds : draw_extent(random, scale);
    chosen->present = extent_grid_add(grid, chosen->bounds, chosen) == ZNEAR_OK;
}

static void finds_what_a_scan_finds_while_memory_fails(void **state) {
    (void)state;
    static const double scales[] = {1, 0.001, 20, 1e-42, 1e-20, 1e20, 4e37};
    long live = live_allocations();
    for (size_t seed = 0; seed < 2 * COUNT_OF(scales); seed++) {
        set_context("seed %zu", seed);
        randomness random = {seed};
        double scale = scales[seed / 2];
        item items[ITEMS] = {0};
        item_list list = {0};
        extent_grid *grid = extent_grid_new();
        for (size_t step = 0, left; step < 3000; step++) {
            item *chosen = &items[random_below(&random, ITEMS)];
            if (step > 1500 && step < 2800) chosen = &items[step % ITEMS];
            if (step > 1500 && step < 2800 && !chosen->present) continue;
            bool was_present = chosen->present;
            scarcity_begin(one_in(&random, 5) ? random_below(&random, 4) : 1000);
            toggle(grid, &random, scale, items, chosen);
            expect(scarcity_end(&left) || chosen->present != was_present, "an addition failed for no reason");
            plane_point points[2] = {draw_point(&random, scale, items), draw_point(&random, scale, items)};
            if (one_in(&random, 3)) points[1] = points[0];
            extent_grid_prefetch(grid, points, 2);
            assert_int_equal(extent_grid_find(grid, points[0], points[1], &list), ZNEAR_OK);
            expect_list(items, &list, points);
            if (step % 50 != 0) continue;
            assert_int_equal(extent_grid_list(grid, &list), ZNEAR_OK);
            assert_int_equal(list.count, extent_grid_count(grid));
            expect_list(items, &list, NULL);
        }
        extent_grid_free(grid);
        znear_free(list.memory.data);
    }
    assert_int_equal(live_allocations(), live);
}

static void removes_equal_extents_in_linear_time(void **state) {
    (void)state;
    static char items[200000];
    const extent same = {{1, 2}, {3, 4}};
    extent_grid *grid = extent_grid_new();
    size_t empty_bytes = extent_grid_bytes(grid);
    double start = thread_seconds();
    for (size_t i = 0; i < sizeof items; i++) assert_int_equal(extent_grid_add(grid, same, &items[i]), ZNEAR_OK);
    double adding = thread_seconds() - start;
    for (size_t i = 0; i < sizeof items; i++) extent_grid_remove(grid, same, &items[i * 7919 % sizeof items]);
    expect(thread_seconds() - start < 30 * adding, "removing took far longer than adding");
    assert_int_equal(extent_grid_count(grid), 0);
    assert_in_range(extent_grid_bytes(grid), empty_bytes, empty_bytes + 1024);
    extent_grid_free(grid);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_what_a_scan_finds_while_memory_fails),
        cmocka_unit_test(removes_equal_extents_in_linear_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
