#include "http/http.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "http/mhd_loop.h"

struct http_port {
    listener *listener;
    network *network;
    worker *workers;
    mhd_loop *mhd_loops;
    size_t count;
    int stop; /* an eventfd */
    pthread_t acceptor;
    bool accepting;
};

static void *accept_until_stopped(void *context) {
    http_port *port = context;
    listener *listener = port->listener;
    struct pollfd watched[1 + MAX_LISTEN_SOCKETS] = {{.fd = port->stop, .events = POLLIN}};
    for (size_t i = 0; i < listener->count; i++) watched[1 + i] = (struct pollfd){listener->sockets[i], POLLIN};
    while (poll(watched, 1 + listener->count, -1) < 0 || watched[0].revents == 0)
        listener_accept(listener, port->network, port->workers, port->count);
    return NULL;
}

bool http_start(http_port **out, listener *listener, network *network, size_t threads, error *error) {
    http_port *port = *out = malloc(sizeof *port);
    if (port == NULL) return FAIL_MEMORY(error);
    *port = (http_port){listener, network, calloc(threads, sizeof(worker)), calloc(threads, sizeof(mhd_loop)),
                        .stop = eventfd(0, EFD_CLOEXEC)};
    if (port->stop < 0) return FAIL(error, UNAVAILABLE, "cannot start the HTTP port: %s", strerror(errno));
    if (port->workers == NULL || port->mhd_loops == NULL) return FAIL_MEMORY(error);
    for (; port->count < threads; port->count++)
        if (!mhd_loop_start(&port->mhd_loops[port->count], &port->workers[port->count], network, error)) return false;
    listener->refusal =
        "HTTP/1.1 503 Service Unavailable\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n"
        "{\"error\":{\"code\":\"limit\",\"message\":\"the server has all its connections\"}}\n";
    if (!listener_start(listener, error)) return false;
    int errnum = pthread_create(&port->acceptor, NULL, accept_until_stopped, port);
    if (errnum != 0) return FAIL(error, UNAVAILABLE, "cannot start a thread: %s", strerror(errnum));
    log_info("the explorer, the JSON API and the metrics are at %s://%s/", network->tls != NULL ? "https" : "http",
             listener->address);
    return port->accepting = true;
}

void http_stop(http_port *port) {
    if (port == NULL) return;
    if (port->accepting) {
        eventfd_write(port->stop, 1);
        pthread_join(port->acceptor, NULL);
    }
    listener_close(port->listener);
    for (size_t i = 0; i < port->count; i++) worker_stop(&port->workers[i]);
    for (size_t i = 0; i < port->count; i++) worker_join(&port->workers[i]);
    if (port->stop >= 0) close(port->stop);
    free(port->workers);
    free(port->mhd_loops);
    free(port);
}
