#include "base/base.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

void describe_problem(problem *problem, Znear__Error__Code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    problem->code = code, problem->not_ready = false;
    vsnprintf(problem->message, sizeof problem->message, format, arguments);
    va_end(arguments);
    make_printable(problem->message);
}

bool engine_did(znear_status status, problem *problem) {
    switch (status) {
    case ZNEAR_OK: return true;
    case ZNEAR_ELIMIT: return REFUSE(problem, LIMIT, "%s", znear_error());
    case ZNEAR_ENOMEM: return REFUSE_MEMORY(problem);
    case ZNEAR_ESTOPPED: return REFUSE(problem, TIMEOUT, "the request ran out of time");
    default: return REFUSE(problem, INVALID, "%s", znear_error());
    }
}

static int64_t microseconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t steady_us(void) {
    return microseconds(CLOCK_MONOTONIC);
}

int64_t wall_reached(int64_t time) {
    static _Atomic int64_t latest;
    int64_t seen = latest;
    while (seen < time && !atomic_compare_exchange_weak(&latest, &seen, time)) continue;
    return MAX(seen, time);
}

int64_t wall_ms(void) {
    return wall_reached(microseconds(CLOCK_REALTIME) / 1000);
}
