#include "base/interrupt.h"

#include <signal.h>
#include <unistd.h>

#include "base/text.h"

static const int SIGNALS[] = {SIGINT, SIGTERM, SIGHUP};

static char exit_message[512];
static volatile sig_atomic_t waits, pending;

static void handle(int signal) {
    (void)signal;
    bool first = !pending;
    pending = true;
    if (waits && first) return;
    (void)!write(STDERR_FILENO, exit_message, strlen(exit_message));
    _exit(EXIT_FAILURE);
}

void interrupt_set_message(const char *message, bool defer_first) {
    struct sigaction action = {.sa_handler = handle, .sa_flags = SA_RESTART}, before;
    sigset_t unblocked;
    sigemptyset(&action.sa_mask);
    for (size_t i = 0; i < COUNT_OF(SIGNALS); i++) sigaddset(&action.sa_mask, SIGNALS[i]);
    sigprocmask(SIG_BLOCK, &action.sa_mask, &unblocked);
    snprintf(exit_message, sizeof exit_message, "%sznear: %s\n", isatty(STDERR_FILENO) ? "\n" : "", message);
    waits = defer_first;
    for (size_t i = 0; i < COUNT_OF(SIGNALS); i++) /* One that is ignored, as under nohup, stays so. */
        if (sigaction(SIGNALS[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(SIGNALS[i], &action, NULL);
    sigprocmask(SIG_SETMASK, &unblocked, NULL);
}

bool interrupt_is_pending(void) {
    return pending;
}
