#include "http/http.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "http/reception.h"

struct http_port {
    listener *listener;
    network *network;
    worker *workers;
    reception *receptions;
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

bool http_start(http_port **out, listener *listener, network *network, size_t threads, problem *problem) {
    http_port *port = *out = malloc(sizeof *port);
    if (port == NULL) return REFUSE_MEMORY(problem);
    *port = (http_port){listener, network, calloc(threads, sizeof(worker)), calloc(threads, sizeof(reception)),
                        .stop = eventfd(0, EFD_CLOEXEC)};
    if (port->stop < 0) return REFUSE(problem, UNAVAILABLE, "cannot start the HTTP port: %s", strerror(errno));
    if (port->workers == NULL || port->receptions == NULL) return REFUSE_MEMORY(problem);
    for (; port->count < threads; port->count++)
        if (!reception_start(&port->receptions[port->count], &port->workers[port->count], network, problem))
            return false;
    listener->refusal =
        "HTTP/1.1 503 Service Unavailable\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n"
        "{\"error\":{\"code\":\"limit\",\"message\":\"the server has all its connections\"}}\n";
    if (!listener_start(listener, problem)) return false;
    int error = pthread_create(&port->acceptor, NULL, accept_until_stopped, port);
    if (error != 0) return REFUSE(problem, UNAVAILABLE, "cannot start a thread: %s", strerror(error));
    say("the explorer, the JSON API and the metrics are at %s://%s/", network->tls != NULL ? "https" : "http",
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
    free(port->receptions);
    free(port);
}
