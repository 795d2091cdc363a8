#include "base/background_thread.h"

#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

bool background_thread_start(pthread_t *thread, void *(*run)(void *context), void *context) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(thread, NULL, run, context) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

void background_thread_lower_priority(void) {
    enum { NICENESS = 10 };

    setpriority(PRIO_PROCESS, (id_t)gettid(), NICENESS); /* Only advice; on Linux it is for this thread. */
}
