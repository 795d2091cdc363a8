/* A real zneard on a free loopback port, for one test. */
#pragma once

#include <sys/types.h>

#include "support/testing.h"
#include "znear_client.h"

#define assert_ok_client(call) expect((call) == ZNEAR_CLIENT_OK, "%s failed: %s", #call, znear_client_error())

typedef struct test_daemon {
    pid_t process;
    char folder[64]; /* holds its data and its messages */
    char address[32];
} test_daemon;

/* `daemon` is {0} at first, and keeps its folder and port across restarts. `options` ends with NULL. */
void daemon_spawn(test_daemon *daemon, const char *const *options);
void daemon_await(test_daemon *daemon);

static inline void daemon_start(test_daemon *daemon, const char *const *options) {
    daemon_spawn(daemon, options);
    daemon_await(daemon);
}

void daemon_kill(test_daemon *daemon);

/* Asserts a clean exit, which under sanitizers also means no report, and removes the folder. */
void daemon_finish(test_daemon *daemon);

znear_client *daemon_connect(const test_daemon *daemon);

#define OPTIONS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Returns once all its threads have stopped, which is some time after SIGSTOP. SIGCONT lets it go on. */
void daemon_freeze(const test_daemon *daemon);
