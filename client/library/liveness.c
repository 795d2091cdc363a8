#include "liveness.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

enum { PROBE_MS = 2000 };

void liveness_reset(liveness *self) {
    if (self->state >= LIVENESS_CONNECTING) close(self->probe);
    self->state = LIVENESS_HEARD;
}

static void enter_quiet(liveness *self) {
    liveness_reset(self);
    *self = (liveness){LIVENESS_QUIET, now_ms()};
}

/* Other errors prove nothing: a server that is stopping refuses connections while it finishes its writes. EAGAIN is
 * from a Unix socket whose server has left too many connections waiting. */
static bool means_gone(int errnum) {
    return errnum == EHOSTUNREACH || errnum == ENETUNREACH || errnum == EAGAIN;
}

/* These two return 0 or an errno. */
static int start_probe(liveness *self, int connected) {
    struct sockaddr_storage peer = {0};
    socklen_t size = sizeof peer;
    if (getpeername(connected, (struct sockaddr *)&peer, &size) != 0) return errno;
    int probe = socket(peer.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (probe < 0) return errno;
    *self = (liveness){LIVENESS_CONNECTING, now_ms(), probe};
    return connect(probe, (struct sockaddr *)&peer, size) == 0 || errno == EINPROGRESS ? 0 : errno;
}

static int ask(liveness *self) {
    int errnum = 0;
    getsockopt(self->probe, SOL_SOCKET, SO_ERROR, &errnum, &(socklen_t){sizeof errnum});
    if (errnum != 0) return errnum;
    *self = (liveness){LIVENESS_ASKED, now_ms(), self->probe};
    return shutdown(self->probe, SHUT_WR) == 0 ? 0 : errno;
}

static bool probe_is_ready(const liveness *self, short events) {
    return TEMP_FAILURE_RETRY(poll(&(struct pollfd){self->probe, events}, 1, 0)) > 0;
}

/* The clock is read before the probe, so that a pause of this process cannot count against the server. */
status liveness_check(liveness *self, int connected) {
    int64_t now = now_ms();
    int errnum = 0;
    if (self->state == LIVENESS_QUIET && now - self->since >= LIVENESS_QUIET_MS) errnum = start_probe(self, connected);
    if (errnum == 0 && self->state == LIVENESS_CONNECTING && probe_is_ready(self, POLLOUT)) errnum = ask(self);
    if (means_gone(errnum)) return FAIL(UNAVAILABLE, "the server has stopped answering: %s", strerror(errnum));
    if (errnum != 0 || self->state == LIVENESS_HEARD || (self->state == LIVENESS_ASKED && probe_is_ready(self, POLLIN)))
        enter_quiet(self);
    if (self->state == LIVENESS_QUIET || now - self->since < PROBE_MS) return ZNEAR_CLIENT_OK;
    return FAIL(UNAVAILABLE, "the server has stopped answering");
}
