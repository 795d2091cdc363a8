/* The C client's watchers. The histories in tests/system try their differences further, through the command. */
#include "client/daemon.h"

#define ok assert_ok_client

enum { PATIENCE_MS = 30000 };

typedef struct fixture {
    test_daemon server;
    znear_client *client;
    znear_client_watcher *watcher;
} fixture;

static int set_up(void **state) {
    fixture *f = *state = calloc(1, sizeof *f);
    daemon_start(&f->server, OPTIONS("--threads", "2"));
    f->client = daemon_connect(&f->server);
    ok(znear_client_create(f->client, "a", &(znear_client_config){2}, NULL));
    ok(znear_client_watcher_new(f->client, &f->watcher));
    return 0;
}

static int tear_down(void **state) {
    fixture *f = *state;
    znear_client_watcher_free(f->watcher);
    znear_client_close(f->client);
    daemon_finish(&f->server);
    free(f);
    return 0;
}

static const znear_client_part *next_part(znear_client_watcher *watcher) {
    const znear_client_part *part;
    ok(znear_client_watcher_next(watcher, PATIENCE_MS, &part));
    return part;
}

static void an_event_carries_what_was_selected(void **state) {
    fixture *f = *state;
    ok(znear_client_create(f->client, "vans", &(znear_client_config){.metric = ZNEAR_CLIENT_GEO, .text_ids = true},
                           NULL));
    znear_client_watch_query query = {
        .point = ZNEAR_LAT_LON(0, 1), .k = 1, .select = {.points = true, .all_fields = true, .expiry = true}};
    znear_client_watcher *watcher;
    ok(znear_client_watch(f->client, "vans", &query, &watcher));
    const znear_client_part *part = next_part(watcher);
    assert_true(part->synced && part->count == 0);

    int64_t expiry = 4102444800000;
    znear_client_text name = znear_client_text_of("8 bytes!");
    znear_client_column columns[] = {{"seats", .ints = &(int64_t){-3}},
                                     {"lacking", .ints = &(int64_t){0}, .absent = &(uint8_t){1}},
                                     {"load", .doubles = &(double){0.5}},
                                     {"name", .texts = &name}};
    znear_client_change put = {.ids = ZNEAR_TEXT_ID("anna"), ZNEAR_LAT_LON(1, 1), columns, 4, .expires_at = &expiry};
    ok(znear_client_write(f->client, "vans", &put, 1, NULL));
    part = next_part(watcher);
    const znear_client_event *event = part->events;
    assert_true(!part->synced && part->count == 1 && event->kind == ZNEAR_CLIENT_ENTER);
    assert_string_equal(event->id.text.bytes, "anna");
    assert_true(event->zone.type == ZNEAR_CLIENT_NULL && event->expires_at == expiry);
    assert_true(event->dimension == 2 && event->point[0] == 1 && event->distance > 111000 && event->distance < 112000);
    assert_int_equal(event->field_count, 3);
    assert_true(event->fields[0].value.integer == -3 && event->fields[1].value.real == 0.5);
    assert_string_equal(event->fields[2].name, "name");
    assert_string_equal(event->fields[2].value.text.bytes, name.bytes);
    znear_client_watcher_free(watcher);
}

static void a_part_holds_a_whole_write_and_a_whole_first_answer(void **state) {
    enum { COUNT = 100000 };

    fixture *f = *state;
    static const double origins[COUNT][2];
    ok(znear_client_put(f->client, "a", (znear_client_ids){0}, (znear_client_points){origins[0], COUNT, 2}, NULL));
    ok(znear_client_watcher_add(f->watcher, 7, "a", &(znear_client_watch_query){.select.points = true}));
    const znear_client_part *part = next_part(f->watcher);
    assert_true(part->watch == 7 && part->synced && part->count == COUNT);
    znear_client_change all = {ZNEAR_CLIENT_DELETE_WHERE, .regions = {ZNEAR_POINT(0, 0), 1}};
    ok(znear_client_write(f->client, "a", &all, 1, NULL));
    part = next_part(f->watcher);
    assert_true(!part->synced && part->count == COUNT && part->events[COUNT - 1].cause == ZNEAR_CLIENT_DELETED);
}

static void an_error_ends_only_its_own_watch(void **state) {
    fixture *f = *state;
    const znear_client_part *part;
    znear_client_watch_query all = {0};
    assert_int_equal(znear_client_watcher_next(f->watcher, -1, &part), ZNEAR_CLIENT_END);
    ok(znear_client_watcher_add(f->watcher, 1, "none", &all));
    assert_int_equal(znear_client_watcher_add(f->watcher, 1, "a", &all), ZNEAR_CLIENT_INVALID);
    ok(znear_client_watcher_add(f->watcher, 2, "a", &all));
    assert_int_equal(znear_client_watcher_next(f->watcher, PATIENCE_MS, &part), ZNEAR_CLIENT_NOT_FOUND);
    assert_true(part->watch == 1 && part->ended && !znear_client_watcher_remove(f->watcher, 1));
    assert_int_equal(next_part(f->watcher)->watch, 2);

    /* The event that is on its way must not reach a new watch with the same id. */
    ok(znear_client_put(f->client, "a", ZNEAR_ID(5), ZNEAR_POINT(0, 0), NULL));
    assert_true(znear_client_watcher_remove(f->watcher, 2));
    ok(znear_client_watcher_add(f->watcher, 2, "a", &(znear_client_watch_query){.where = {"id != 5"}}));
    part = next_part(f->watcher);
    assert_true(part->synced && part->count == 0);
    assert_int_equal(znear_client_watcher_next(f->watcher, 20, &part), ZNEAR_CLIENT_AGAIN);

    ok(znear_client_drop(f->client, "a", NULL));
    assert_int_equal(znear_client_watcher_next(f->watcher, PATIENCE_MS, &part), ZNEAR_CLIENT_NOT_FOUND);
    assert_true(part->watch == 2 && part->ended);
}

/* Every watch syncs once, and only the one around `x` has an event. */
static void expect_syncs(znear_client_watcher *watcher, size_t count, uint64_t x, znear_client_event_kind kind) {
    bool *synced = calloc(count, sizeof *synced);
    for (size_t i = 0; i < count; i++) {
        const znear_client_part *part = next_part(watcher);
        assert_true(part->synced && part->watch < count && !synced[part->watch]);
        assert_int_equal(part->count, part->watch == x);
        assert_true(part->count == 0 || (part->events->kind == kind && part->events->cause == ZNEAR_CLIENT_NO_CAUSE));
        synced[part->watch] = true;
    }
    free(synced);
}

static void a_connection_holds_100000_watches_and_opens_them_again(void **state) {
    enum { COUNT = 100000 };

    fixture *f = *state;
    ok(znear_client_put(f->client, "a", ZNEAR_ID(1), ZNEAR_POINT(70, 0), NULL));
    for (uint64_t x = 0; x < COUNT; x++)
        ok(znear_client_watcher_add(f->watcher, x, "a",
                                    &(znear_client_watch_query){.region = {ZNEAR_POINT((double)x, 0), 0.25}}));
    expect_syncs(f->watcher, COUNT, 70, ZNEAR_CLIENT_ENTER);
    ok(znear_client_put(f->client, "a", ZNEAR_ID(2), ZNEAR_POINT(COUNT - 1, 0), NULL));
    assert_int_equal(next_part(f->watcher)->watch, COUNT - 1);

    const znear_client_part *part;
    daemon_kill(&f->server);
    assert_int_equal(znear_client_watcher_next(f->watcher, 50, &part), ZNEAR_CLIENT_AGAIN);
    assert_non_null(znear_client_watcher_outage(f->watcher));
    daemon_start(&f->server, OPTIONS("--threads", "2"));
    ok(znear_client_delete(f->client, "a", ZNEAR_ID(1), NULL));
    expect_syncs(f->watcher, COUNT, 70, ZNEAR_CLIENT_EXIT);
    assert_null(znear_client_watcher_outage(f->watcher));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(an_event_carries_what_was_selected, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_part_holds_a_whole_write_and_a_whole_first_answer, set_up, tear_down),
        cmocka_unit_test_setup_teardown(an_error_ends_only_its_own_watch, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_connection_holds_100000_watches_and_opens_them_again, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
