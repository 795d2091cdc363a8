/* SIGKILL during writes, snapshots and recovery. ZNEAR_KILLS sets the number of rounds. */
#include <unistd.h>

#include "client/client_group.h"

enum { WRITERS = 4, ROWS = 24, IN_FLIGHT = 4, BALLAST = 30000 };

#define ok assert_ok_client

/* A writer numbers its batches. Each moves all the writer's own points to that number, and adds one that stays. */
static int64_t sent[WRITERS], acknowledged[WRITERS];

static bool send_batch(client_thread *self) {
    int64_t batch = ++sent[self->number], writer = self->number;
    uint64_t ids[ROWS];
    double points[ROWS][2];
    for (int row = 0; row < ROWS; row++) {
        ids[row] = BALLAST + self->number * ROWS + row;
        points[row][0] = (double)batch;
        points[row][1] = row;
    }
    znear_client_change changes[] = {
        {.ids = {ids, NULL, ROWS}, .points = {points[0], ROWS, 2}},
        {.points = ZNEAR_POINT((double)batch, -1),
         .columns = (znear_client_column[]){{"writer", &writer}, {"batch", &batch}},
         2},
    };
    return znear_client_write(self->client, "a", changes, 2, ZNEAR_LATER) == ZNEAR_CLIENT_OK;
}

static bool write_on(client_thread *self) {
    while (sent[self->number] - acknowledged[self->number] < IN_FLIGHT)
        if (!send_batch(self)) return false;
    if (znear_client_receive(self->client, NULL) != ZNEAR_CLIENT_OK) return false;
    acknowledged[self->number]++;
    return true;
}

static void check_writer(znear_client *client, int64_t writer) {
    const znear_client_reply *reply;
    uint64_t ids[ROWS];
    for (int row = 0; row < ROWS; row++) ids[row] = BALLAST + writer * ROWS + row;
    ok(znear_client_get(client, "a", (znear_client_ids){ids, NULL, ROWS}, NULL, &reply));
    assert_int_equal(reply->count, ROWS);
    int64_t batch = (int64_t)reply->points.values[0];
    for (size_t row = 0; row < ROWS; row++)
        expect(reply->points.values[2 * row] == (double)batch, "half a batch shows");
    expect(batch >= acknowledged[writer] && batch <= sent[writer], "batch %ld shows, but %ld was acknowledged", batch,
           acknowledged[writer]);

    znear_client_range own = {.where = {"writer = $1", &(znear_client_value){ZNEAR_CLIENT_INT, writer}, 1}};
    ok(znear_client_total(client, "a", &own, ZNEAR_CLIENT_SUM, "batch", &reply));
    expect(reply->counts[0] == batch && reply->columns[0].ints[0] == batch * (batch + 1) / 2,
           "an earlier batch is lost or doubled");
    sent[writer] = acknowledged[writer] = batch;
}

static void no_acknowledged_write_is_lost(void **state) {
    (void)state;
    const char *const *options = OPTIONS("--snapshot-after", "1K", "--threads", "2");
    static double zeros[BALLAST + WRITERS * ROWS][2];
    for (size_t i = 0; i < BALLAST; i++) zeros[i][1] = (double)i;
    test_daemon server = {0};
    daemon_start(&server, options);
    znear_client *client = daemon_connect(&server);
    znear_client_field fields[] = {{"writer", ZNEAR_CLIENT_INT}, {"batch", ZNEAR_CLIENT_INT}};
    ok(znear_client_create(client, "a", &(znear_client_config){2, .fields = fields, .field_count = 2}, NULL));
    ok(znear_client_put(client, "a", (znear_client_ids){0}, (znear_client_points){zeros[0], COUNT_OF(zeros), 2}, NULL));

    randomness random = {setting("ZNEAR_SEED", 1)};
    size_t rounds = setting("ZNEAR_KILLS", 15);
    for (size_t round = 0; round < rounds; round++) {
        set_context("round %zu", round);
        client_group writers;
        client_group_start(&writers, &server, WRITERS, write_on);
        for (int waited = 0; writers.steps == 0; waited++) {
            usleep(200);
            assert_true(waited < 100000);
        }
        usleep(random_below(&random, 100000));
        daemon_kill(&server);
        client_group_join(&writers);
        while (one_in(&random, 2)) { /* and again, while it recovers */
            daemon_spawn(&server, options);
            usleep(random_below(&random, 60000));
            daemon_kill(&server);
        }
        daemon_start(&server, options);
        for (int writer = 0; writer < WRITERS; writer++) check_writer(client, writer);
    }
    print_message("%zu kills, %ld batches by one writer\n", rounds, acknowledged[0]);
    znear_client_close(client);
    daemon_finish(&server);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_acknowledged_write_is_lost)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
