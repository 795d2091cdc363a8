/* The time of day, counted by a clock that cannot be stepped. NTP slews both clocks alike, so they part only at a step.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#include "base/base.h"

enum { TOLERANCE_MS = 100, LASTING_MS = 10000, LOOK_EVERY_MS = 50 };

static pthread_once_t started = PTHREAD_ONCE_INIT;
static _Atomic int64_t offset_us; /* from the time since boot to ours */

static pthread_mutex_t watching = PTHREAD_MUTEX_INITIALIZER; /* guards error_seen and error_since */
static int64_t error_seen, error_since;

static int64_t read_us(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* Tries again if the thread was held up between the two clocks. */
static int64_t system_offset_us(void) {
    for (;;) {
        int64_t before = read_us(CLOCK_BOOTTIME);
        int64_t time_of_day = read_us(CLOCK_REALTIME);
        int64_t after = read_us(CLOCK_BOOTTIME);
        if (after - before < 1000) return time_of_day - after;
    }
}

static void start(void) {
    offset_us = system_offset_us();
}

int64_t znear_clock(void) {
    pthread_once(&started, start);
    return (read_us(CLOCK_BOOTTIME) + offset_us) / 1000;
}

int64_t znear_clock_error(void) {
    pthread_once(&started, start);
    return (system_offset_us() - offset_us) / 1000;
}

static int64_t lasting_error(void) {
    int64_t error = znear_clock_error();
    int64_t now = read_us(CLOCK_BOOTTIME) / 1000;
    if (llabs(error - error_seen) >= TOLERANCE_MS / 2) {
        error_seen = error;
        error_since = now;
    }
    return llabs(error) >= TOLERANCE_MS && now - error_since >= LASTING_MS ? error : 0;
}

int64_t znear_clock_lasting_error(void) {
    pthread_mutex_lock(&watching);
    int64_t error = lasting_error();
    pthread_mutex_unlock(&watching);
    return error;
}

void znear_clock_step(int64_t milliseconds) {
    pthread_once(&started, start);
    offset_us += milliseconds * 1000;
}

int64_t default_clock(void) {
    static _Atomic int64_t looked_at;
    int64_t now = znear_clock();
    if (llabs(now - looked_at) < LOOK_EVERY_MS) return now;
    pthread_mutex_lock(&watching);
    znear_clock_step(lasting_error());
    looked_at = now = znear_clock();
    pthread_mutex_unlock(&watching);
    return now;
}

double steady_seconds(void) {
    return (double)read_us(CLOCK_MONOTONIC) * 1e-6;
}

double thread_seconds(void) {
    return (double)read_us(CLOCK_THREAD_CPUTIME_ID) * 1e-6;
}
