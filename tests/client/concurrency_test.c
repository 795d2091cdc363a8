/* Promises that show only with several connections at once. */
#include <unistd.h>

#include "client/client_group.h"
#include "support/oracle.h"

static test_daemon server;
static znear_client *client;
static const znear_client_reply *reply;
static atomic_int faults;

#define ok assert_ok_client
#define CASE(name) static void name(__attribute__((unused)) void **state)

static int start(void **state) {
    (void)state;
    faults = 0;
    daemon_start(&server, OPTIONS("--threads", "3", "--snapshot-after", "200K"));
    client = daemon_connect(&server);
    ok(znear_client_create(client, "a",
                           &(znear_client_config){.dimension = 3,
                                                  .fields = &(znear_client_field){"driver", ZNEAR_CLIENT_INT},
                                                  .field_count = 1},
                           NULL));
    return 0;
}

static int finish(void **state) {
    (void)state;
    znear_client_close(client);
    daemon_finish(&server);
    return faults;
}

enum { POINTS = 20000 };

static bool churn(client_thread *self) {
    uint64_t ids[50];
    double points[3 * 50];
    for (size_t i = 0; i < COUNT_OF(ids); i++) ids[i] = random_below(&self->random, 2 * (size_t)POINTS);
    for (size_t i = 0; i < COUNT_OF(points); i++) points[i] = random_between(&self->random, -80, 80);
    znear_client_change changes[] = {{.ids = {ids, NULL, 35}, .points = {points, 35, 3}},
                                     {ZNEAR_CLIENT_DELETE, {ids + 35, NULL, 15}}};
    faults += znear_client_write(self->client, "a", changes, 2, NULL) != ZNEAR_CLIENT_OK;
    return true;
}

static double points[POINTS][3];
static long double distances[POINTS];

static int by_distance(const void *a, const void *b) {
    return (distances[*(const uint64_t *)a] > distances[*(const uint64_t *)b]) -
           (distances[*(const uint64_t *)a] < distances[*(const uint64_t *)b]);
}

CASE(a_slow_stream_reads_the_moment_it_opened) {
    static uint64_t order[POINTS];
    static int64_t labels[POINTS];
    const oracle_space space = {ZNEAR_L2, 0, 3};
    randomness random = {1};
    for (size_t i = 0; i < POINTS; i++) {
        scatter_point(SCATTER_UNIFORM, &space, &random, i, points[i]);
        order[i] = i;
        labels[i] = (int64_t)i;
        distances[i] = oracle_distance(&space, POINT(1, 2, 3), points[i]);
    }
    qsort(order, POINTS, sizeof *order, by_distance);
    ok(znear_client_write(client, "a",
                          &(znear_client_change){
                              .points = {points[0], POINTS, 3}, .columns = &(znear_client_column){"driver", labels}, 1},
                          1, NULL));

    znear_client_stream *stream;
    ok(znear_client_stream_nearest(
        client, "a", &(znear_client_query){ZNEAR_POINT(1, 2, 3), .select = {.points = true, .all_fields = true}},
        &stream));
    ok(znear_client_stream_next(stream, &reply));
    client_group writers;
    client_group_start(&writers, &server, 3, churn);
    size_t seen = 0;
    do {
        for (size_t row = 0; row < reply->count; row++, seen++) {
            assert_true(reply->ids[row] == order[seen] && reply->columns[0].ints[row] == (int64_t)order[seen]);
            assert_memory_equal(reply->points.values + 3 * row, points[order[seen]], sizeof *points);
        }
        for (long goal = writers.steps + 100; writers.steps < goal && faults == 0;) usleep(1000);
    } while (znear_client_stream_next(stream, &reply) == ZNEAR_CLIENT_OK);
    client_group_stop(&writers);
    assert_int_equal(seen, POINTS);
    znear_client_stream_close(stream);
}

static bool ask_for_the_fixed_point(client_thread *self) {
    const znear_client_reply *found;
    znear_client_query query = {ZNEAR_POINT(-2, 0, 0), .k = 1};
    bool right = self->number == 0 ? znear_client_get(self->client, "a", ZNEAR_ID(0), NULL, &found) == ZNEAR_CLIENT_OK
                                   : znear_client_nearest(self->client, "a", &query, &found) == ZNEAR_CLIENT_OK &&
                                         found->count == 1 && found->distances[0] == 1;
    faults += !right || found->count != 1 || found->ids[0] != 0;
    return true;
}

CASE(readers_are_right_while_a_writer_slides_a_window) {
    ok(znear_client_put(client, "a", ZNEAR_ID(0), ZNEAR_POINT(-1, 0, 0), NULL));
    client_group readers;
    client_group_start(&readers, &server, 5, ask_for_the_fixed_point);
    for (uint64_t i = 1; i <= 20000; i++) {
        ok(znear_client_put(client, "a", ZNEAR_ID(i), ZNEAR_POINT((double)i, 0, 0), ZNEAR_LATER));
        if (i > 500) ok(znear_client_delete(client, "a", ZNEAR_ID(i - 500), ZNEAR_LATER));
        for (znear_client_status status;
             i % 50 == 0 && (status = znear_client_receive(client, &reply)) != ZNEAR_CLIENT_END;)
            ok(status);
    }
    client_group_stop(&readers);
    assert_true(readers.steps > 10);
    ok(znear_client_info(client, "a", &reply));
    assert_int_equal(reply->indexes[0].points, 501);
}

enum { VANS = 300 };

static atomic_int claims[VANS];
static int winners[VANS];

static bool claim_every_van(client_thread *self) {
    for (uint64_t van = 0; van < VANS; van++) {
        const znear_client_reply *outcome;
        znear_client_change claim = {ZNEAR_CLIENT_UPDATE, ZNEAR_ID(van),
                                     .columns = &(znear_client_column){"driver", &(int64_t){self->number}}, 1,
                                     .where = {"driver is null"}};
        if (znear_client_write(self->client, "a", &claim, 1, &outcome) != ZNEAR_CLIENT_OK)
            faults++;
        else if (outcome->applied == 1 && claims[van]++ == 0)
            winners[van] = self->number;
    }
    return false;
}

CASE(of_many_claims_exactly_one_wins) {
    ok(znear_client_put(client, "a", (znear_client_ids){0}, (znear_client_points){points[0], VANS, 3}, NULL));
    client_group dispatchers;
    client_group_start(&dispatchers, &server, 8, claim_every_van);
    client_group_join(&dispatchers);
    for (uint64_t van = 0; van < VANS; van++) {
        ok(znear_client_get(client, "a", ZNEAR_ID(van), NULL, &reply));
        assert_true(claims[van] == 1 && reply->columns[0].ints[0] == winners[van]);
    }
}

/* Connections are dealt to different loops, so each read is on another thread than the write before it. */
CASE(an_acknowledged_write_shows_on_every_connection) {
    znear_client *other = daemon_connect(&server);
    for (int i = 0; i < 500; i++) {
        ok(znear_client_put(client, "a", ZNEAR_ID(1), ZNEAR_POINT(i, 0, 0), NULL));
        ok(znear_client_nearest(other, "a", &(znear_client_query){ZNEAR_POINT(0, 0, 0)}, &reply));
        assert_true(reply->distances[0] == i);
    }
    znear_client_close(other);
}

#define FRESH(name) cmocka_unit_test_setup_teardown(name, start, finish)

int main(void) {
    const struct CMUnitTest tests[] = {
        FRESH(a_slow_stream_reads_the_moment_it_opened),
        FRESH(readers_are_right_while_a_writer_slides_a_window),
        FRESH(of_many_claims_exactly_one_wins),
        FRESH(an_acknowledged_write_shows_on_every_connection),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
