#include "http/http.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

bool http_start(http_port **out, listener *listener, network *network, size_t threads, problem *problem) {
    (void)out, (void)listener, (void)network, (void)threads;
    return REFUSE(problem, UNSUPPORTED, "this build has no HTTP port");
}

void http_stop(http_port *port) {
    (void)port;
}
