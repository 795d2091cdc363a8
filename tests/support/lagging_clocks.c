/* Preloaded into a program, it makes its clocks lag, as some do after a machine was suspended. The file that
 * ZNEAR_CLOCK_LAGS names has three 64-bit counts of microseconds: for CLOCK_MONOTONIC, CLOCK_BOOTTIME and
 * CLOCK_REALTIME. A test raises them while the program is stopped. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

static const volatile int64_t *lags;
static int (*real_gettime)(clockid_t, struct timespec *);
static int (*real_clockwait)(pthread_cond_t *, pthread_mutex_t *, clockid_t, const struct timespec *);

/* Another library's constructor may read a clock first. */
__attribute__((constructor)) static void start(void) {
    if (lags != NULL) return;
    *(void **)&real_gettime = dlsym(RTLD_NEXT, "clock_gettime");
    *(void **)&real_clockwait = dlsym(RTLD_NEXT, "pthread_cond_clockwait");
    const char *path = getenv("ZNEAR_CLOCK_LAGS");
    int file = path != NULL ? open(path, O_RDONLY) : -1;
    lags = mmap(NULL, 3 * sizeof *lags, PROT_READ, MAP_SHARED, file, 0);
    if (lags == MAP_FAILED) abort();
    close(file);
}

static int64_t lag_of(clockid_t clock) {
    return clock == CLOCK_MONOTONIC  ? lags[0]
           : clock == CLOCK_BOOTTIME ? lags[1]
           : clock == CLOCK_REALTIME ? lags[2]
                                     : 0;
}

static struct timespec shifted(struct timespec time, int64_t microseconds) {
    int64_t nanoseconds = time.tv_sec * INT64_C(1000000000) + time.tv_nsec + microseconds * 1000;
    return (struct timespec){nanoseconds / 1000000000, nanoseconds % 1000000000};
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
EXPORTED int clock_gettime(clockid_t clock, struct timespec *time) {
    start();
    int64_t lag = lag_of(clock);
    int result = real_gettime(clock, time);
    while (lag != lag_of(clock)) { /* The program was stopped in between. */
        lag = lag_of(clock);
        result = real_gettime(clock, time);
    }
    if (result == 0) *time = shifted(*time, -lag);
    return result;
}

EXPORTED int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *lock, clockid_t clock,
                                    const struct timespec *until) {
    start();
    struct timespec real = shifted(*until, lag_of(clock));
    return real_clockwait(condition, lock, clock, &real);
}

EXPORTED int pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *lock, const struct timespec *until) {
    return pthread_cond_clockwait(condition, lock, CLOCK_REALTIME, until);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
