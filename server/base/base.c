#include "base/base.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>
#include <uv.h>

void set_error(error *error, Znear__Error__Code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error->code = code;
    error->not_ready = false;
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    make_printable(error->message);
}

bool check_status(znear_status status, error *error) {
    switch (status) {
    case ZNEAR_OK: return true;
    case ZNEAR_ELIMIT: return FAIL(error, LIMIT, "%s", znear_error());
    case ZNEAR_ENOMEM: return FAIL_MEMORY(error);
    case ZNEAR_ESTOPPED: return FAIL_TIMEOUT(error);
    case ZNEAR_ECHANGED: return FAIL(error, UNAVAILABLE, "%s", znear_error());
    default: return FAIL(error, INVALID, "%s", znear_error());
    }
}

uint64_t random_id(void) {
    uint64_t id = 0;
    while (id == 0 || id == UINT64_MAX) uv_random(NULL, NULL, &id, sizeof id, 0, NULL);
    return id;
}

int64_t steady_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

void cond_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t time) {
    struct timespec until = {time / 1000000, time % 1000000 * 1000};
    pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &until);
}

static _Atomic int64_t time_reached;

void wall_reached(int64_t time) {
    int64_t seen = time_reached;
    while (seen < time && !atomic_compare_exchange_weak(&time_reached, &seen, time)) continue;
}

int64_t wall_ms(void) {
    int64_t now = znear_clock(), reached = time_reached;
    return MAX(now, reached);
}
