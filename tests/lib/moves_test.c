/* Records that move and change in place, against brute force. ZNEAR_SEED picks other histories. */
#include "lib/fleet.h"
#include "lib/internals.h"

#define CASE(name) static void name(__attribute__((unused)) void **state)

static const oracle_space spaces[] = {{ZNEAR_L2, 0, 2}, {ZNEAR_GEO, 0, 2}, {ZNEAR_L2, 0, 3}};

static void begin_fleet(history *history, oracle_space space, size_t size, unsigned traits) {
    history_plan plan = plan_for(space, SCATTER_UNIFORM, size, traits);
    plan.fields = true;
    plan.text_ids = traits % 2 == 1;
    plan.indexed = traits % 4 >= 2;
    history_begin(history, &plan);
    fleet_write(history, (fleet_order){ZNEAR_PUT, size, .stride = STRIDE_FAR, .fields = ALL_FIELDS});
}

typedef enum landing { SAME_LEAF, NEXT_LEAF, OTHER_LEAF, LANDINGS } landing;

static landing write_move(znear_index *index, znear_change move) {
    uint32_t from = leaf_holding(index, move.ids);
    link_addresses links = links_at(index, from);
    uint32_t previous = *links.previous, next = *links.next;
    assert_ok(write_one(index, move));
    uint32_t to = leaf_holding(index, move.ids);
    return to == from ? SAME_LEAF : to == previous || to == next ? NEXT_LEAF : OTHER_LEAF;
}

CASE(a_move_lands_in_its_own_leaf_in_a_neighbour_or_far_away) {
    enum { SIZE = 1500, MOVES = 600 };

    static const size_t least[LANDINGS] = {MOVES * 3 / 4, MOVES / 12, MOVES * 3 / 4};
    for (unsigned traits = 0; traits < 6; traits++) {
        history history;
        begin_fleet(&history, spaces[traits / 2], SIZE, traits);
        for (landing meant = SAME_LEAF; meant < LANDINGS; meant++) {
            set_context("traits %u, landing %d", traits, meant);
            fleet_change drawn;
            fleet_draw(&history,
                       &(fleet_order){ZNEAR_UPDATE, MOVES, .shuffled = true, .stride = STRIDE_SHORT + (int)meant,
                                      .fields = ALL_FIELDS & ~(1U << meant), .wide = true, .expires = traits >= 3},
                       &drawn);
            size_t landed = 0;
            for (size_t row = 0; row < MOVES; row++) {
                znear_column columns[FIELD_COUNT + 1];
                landed += write_move(history.index, fleet_row(&history, &drawn, row, columns)) == meant;
                if (row % 50 == 0) assert_ok(znear_check(history.index));
            }
            fleet_change_release(&drawn);
            assert_in_range(landed, least[meant], MOVES);
            fleet_check(&history);
        }
        history_end(&history);
    }
}

/* Values start narrow, and grow as the steps go by. */
static fleet_order draw_order(history *history, int step, int steps) {
    randomness *random = &history->random;
    fleet_order order = {.count = 1 + random_below(random, one_in(random, 3) ? history->model.size : 100),
                         .first = random_below(random, history->model.size),
                         .shuffled = one_in(random, 2)};
    if (one_in(random, 10)) {
        order.action = ZNEAR_DELETE;
        return order;
    }
    order.action = one_in(random, 3) ? ZNEAR_PUT : ZNEAR_UPDATE;
    order.stride = (stride)random_below(random, STRIDE_MIXED + 1);
    if (order.stride == STRIDE_NONE && order.action == ZNEAR_PUT) order.stride = STRIDE_SHORT;
    order.fields = (unsigned)random_below(random, ALL_FIELDS + 1);
    order.wide = step > steps / 5 && one_in(random, 2);
    order.expires = step > steps / 3 && one_in(random, 2);
    order.new_field = step > steps / 2 && one_in(random, 4);
    order.fractional = step > steps * 2 / 3 && one_in(random, 3);
    return order;
}

/* As one change, as a batch with a change for each row, or as a batch for each row. */
static void write_some_way(history *history, const fleet_change *drawn) {
    size_t count = drawn->change.count, way = random_below(&history->random, 3);
    znear_change *rows = calloc(count, sizeof *rows);
    znear_column(*columns)[FIELD_COUNT + 1] = calloc(count, sizeof *columns);
    for (size_t row = 0; row < count; row++) rows[row] = fleet_row(history, drawn, row, columns[row]);
    if (way == 0) assert_ok(write_one(history->index, drawn->change));
    if (way == 1) assert_ok(znear_write(history->index, &(znear_batch){rows, count}, NULL));
    for (size_t row = 0; way == 2 && row < count; row++) {
        if (row % 8 == 0 && row + 1 < count)
            znear_prefetch(history->index, (const znear_change *[]){&rows[row], &rows[row + 1]}, 2);
        assert_ok(write_one(history->index, rows[row]));
    }
    free(rows);
    free(columns);
}

/* Each search pins a version for a moment. So some writes come right before a snapshot and right after it. */
static void take_between_writes(history *history, past *past) {
    fleet_order some = {ZNEAR_UPDATE, 50, .shuffled = true, .stride = STRIDE_MIXED, .fields = ALL_FIELDS};
    fleet_write(history, some);
    past_take(past, history);
    fleet_write(history, some);
}

/* For a third of the steps nothing is open, so that blocks that snapshots had seen are changed in place again. */
static void tend_the_past(history *history, past pasts[2], int step) {
    bool rests = step / 8 % 3 == 2;
    for (int i = 0; i < 2; i++) {
        open_stream *open = &history->streams[i];
        bool ends = rests || one_in(&history->random, 4);
        if (pasts[i].snapshot != NULL && (ends || step % 2 == i)) past_check(&pasts[i], history);
        if (ends) past_release(&pasts[i]);
        if (!rests && pasts[i].snapshot == NULL && one_in(&history->random, 2)) take_between_writes(history, &pasts[i]);
        if (rests ? open->stream != NULL : one_in(&history->random, 3)) history_tend_stream(history, open, rests);
    }
}

CASE(moving_records_agree_with_brute_force_and_the_past_stays_as_it_was) {
    enum { SIZE = 1500, STEPS = 48 };

    for (unsigned traits = 0; traits < 6; traits++) {
        history history;
        past pasts[2] = {{0}};
        begin_fleet(&history, spaces[traits % COUNT_OF(spaces)], SIZE, traits);
        for (int step = 0; step < STEPS; step++) {
            set_context("traits %u, step %d", traits, step);
            fleet_order order = draw_order(&history, step, STEPS);
            fleet_change drawn;
            fleet_draw(&history, &order, &drawn);
            write_some_way(&history, &drawn);
            fleet_change_release(&drawn);
            history.model.now += (int64_t)random_below(&history.random, 12);
            if (one_in(&history.random, 4)) assert_ok(znear_tidy(history.index, 0, SIZE / 2, NULL));
            fleet_check(&history);
            tend_the_past(&history, pasts, step);
        }
        past_release(&pasts[0]);
        past_release(&pasts[1]);
        history_end(&history);
    }
}

static void expect_noticed(znear_index *index, uint32_t *link, uint32_t wrong, const char *words) {
    uint32_t right = *link;
    assert_int_not_equal(wrong, right);
    *link = wrong;
    assert_refused(znear_check(index), ZNEAR_EINVAL, words);
    *link = right;
    assert_ok(znear_check(index));
}

CASE(the_check_notices_a_broken_link_in_any_lane) {
    history history;
    begin_fleet(&history, spaces[0], 3000, 0);
    znear_index *index = history.index;
    assert_true(census_of(index).root_lane >= 2);
    for (int lane = 0; lane < 2; lane++) {
        set_context("lane %d", lane);
        uint32_t first = *lane_start(index, lane), second = *links_at(index, first).next, last = second;
        while (*links_at(index, last).next != 0) last = *links_at(index, last).next;
        link_addresses middle = links_at(index, second);
        expect_noticed(index, lane_start(index, lane), second, "linked on");
        expect_noticed(index, links_at(index, first).next, *middle.next, "linked on");
        expect_noticed(index, middle.next, 0, "linked on");
        expect_noticed(index, links_at(index, last).next, first, "a lane ends");
        expect_noticed(index, links_at(index, first).previous, last, "linked back");
        expect_noticed(index, middle.previous, 0, "linked back");
        expect_noticed(index, links_at(index, last).previous, first, "linked back");
        expect_noticed(index, middle.parent, first, "linked up");
    }
    history_end(&history);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_move_lands_in_its_own_leaf_in_a_neighbour_or_far_away),
        cmocka_unit_test(moving_records_agree_with_brute_force_and_the_past_stays_as_it_was),
        cmocka_unit_test(the_check_notices_a_broken_link_in_any_lane),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
