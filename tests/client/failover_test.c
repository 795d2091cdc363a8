/* A client with several addresses leaves a frozen server, in each of its ways of waiting. */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>

#include "client/daemon.h"

#define ok assert_ok_client

typedef struct attempt {
    znear_client_status (*run)(znear_client *client);
    znear_client_status wanted, got;
    znear_client *client;
    pthread_t thread;
} attempt;

static const znear_client_query anywhere = {.from = {(const double[]){0}, 1, 1}, .k = 9};

static znear_client_status put_id(znear_client *client, uint64_t id, znear_client_out out) {
    return znear_client_put(client, "a", (znear_client_ids){&id, NULL, 1}, ZNEAR_POINT(0), out);
}

static znear_client_status read_blocking(znear_client *client) {
    return znear_client_nearest(client, "a", &anywhere, NULL);
}

static znear_client_status write_blocking(znear_client *client) {
    return put_id(client, 7, NULL);
}

static znear_client_status write_pipelined(znear_client *client) {
    znear_client_status status = put_id(client, 8, ZNEAR_LATER);
    return status == ZNEAR_CLIENT_OK ? znear_client_receive(client, NULL) : status;
}

static znear_client_status read_polling(znear_client *client) {
    znear_client_status status = znear_client_nearest(client, "a", &anywhere, ZNEAR_LATER);
    if (status != ZNEAR_CLIENT_OK) return status;
    for (int turn = 0; turn < 300 && (status = znear_client_poll(client, NULL)) == ZNEAR_CLIENT_AGAIN; turn++)
        poll(&(struct pollfd){znear_client_socket(client), znear_client_events(client)}, 1, 100);
    return status;
}

static znear_client_status read_streaming(znear_client *client) {
    znear_client_stream *stream;
    const znear_client_reply *reply;
    znear_client_status status = znear_client_stream_nearest(client, "a", &anywhere, &stream);
    if (status == ZNEAR_CLIENT_OK) status = znear_client_stream_next(stream, &reply);
    znear_client_stream_close(stream);
    return status;
}

static void *run_attempt(void *context) {
    attempt *self = context;
    self->got = self->run(self->client);
    return NULL;
}

static void a_frozen_server_is_left_and_no_write_is_repeated(void **state) {
    (void)state;
    test_daemon servers[2] = {0};
    for (size_t i = 0; i < 2; i++) {
        daemon_start(&servers[i], OPTIONS("--threads", "1"));
        znear_client *client = daemon_connect(&servers[i]);
        ok(znear_client_create(client, "a", &(znear_client_config){1}, NULL));
        ok(put_id(client, i + 1, NULL));
        znear_client_close(client);
    }
    char both[80];
    snprintf(both, sizeof both, "%s,%s", servers[0].address, servers[1].address);
    attempt attempts[] = {{read_blocking, ZNEAR_CLIENT_OK},
                          {write_blocking, ZNEAR_CLIENT_OUTCOME_UNKNOWN},
                          {write_pipelined, ZNEAR_CLIENT_OUTCOME_UNKNOWN},
                          {read_polling, ZNEAR_CLIENT_UNAVAILABLE},
                          {read_streaming, ZNEAR_CLIENT_UNAVAILABLE}};
    for (size_t i = 0; i < COUNT_OF(attempts); i++)
        ok(znear_client_connect(both, &(znear_client_options){.timeout_ms = 30000}, &attempts[i].client));
    daemon_freeze(&servers[0]);

    for (size_t i = 0; i < COUNT_OF(attempts); i++)
        assert_int_equal(pthread_create(&attempts[i].thread, NULL, run_attempt, &attempts[i]), 0);
    for (size_t i = 0; i < COUNT_OF(attempts); i++) pthread_join(attempts[i].thread, NULL);
    kill(servers[0].process, SIGCONT); /* A client that went back to it would now find the id 1. */
    for (size_t i = 0; i < COUNT_OF(attempts); i++) {
        set_context("attempt %zu", i);
        const znear_client_reply *reply;
        assert_int_equal(attempts[i].got, attempts[i].wanted);
        ok(znear_client_nearest(attempts[i].client, "a", &anywhere, &reply));
        expect(reply->count == 1 && reply->ids[0] == 2, "this is not the second server as it was");
        znear_client_close(attempts[i].client);
    }
    for (size_t i = 0; i < 2; i++) daemon_finish(&servers[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_frozen_server_is_left_and_no_write_is_repeated)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
