#include "http/reception.h"

#include <unistd.h>

#include "http/certificate.h"

/* ---- libmicrohttpd's callbacks ---- */

static void on_connection(void *context, struct MHD_Connection *http, void **kept,
                          enum MHD_ConnectionNotificationCode event) {
    reception *self = context;
    network *network = self->worker->network;
    visitor *visitor = *kept;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        if (!self->adopting) network->connections++;
        self->adopting = false;
        *kept = visitor = visitor_new(self->worker, http);
        if (visitor != NULL) TAILQ_INSERT_TAIL(&self->visitors, visitor, in_all);
        return;
    }
    if (visitor != NULL) {
        TAILQ_REMOVE(&self->visitors, visitor, in_all);
        visitor_free(visitor);
    }
    network->connections--;
}

/* The only callback that sees the URL before it is decoded, where %2F still differs from a slash. */
static void *on_target(void *context, const char *target, struct MHD_Connection *http) {
    (void)context;
    visitor *visitor = MHD_get_connection_info(http, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (visitor != NULL) visitor_begin(visitor, target);
    return visitor;
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *http, const char *path, const char *method,
                                  const char *version, const char *upload, size_t *upload_size, void **visitor) {
    (void)context, (void)http, (void)path, (void)version;
    return *visitor != NULL ? visitor_serve(*visitor, method, upload, upload_size) : MHD_NO;
}

static void on_completed(void *context, struct MHD_Connection *http, void **visitor,
                         enum MHD_RequestTerminationCode how) {
    (void)context, (void)http, (void)how;
    if (*visitor != NULL) visitor_finish(*visitor);
}

/* ---- Running it ---- */

static void run(reception *self);

static void on_events(uv_poll_t *handle, int status, int events) {
    (void)status, (void)events;
    run(handle->data);
}

static void on_timeout(uv_timer_t *handle) {
    run(handle->data);
}

static void on_pump(uv_idle_t *handle) {
    run(handle->data);
}

void reception_prompt(reception *self) {
    uv_idle_start(&self->pump, on_pump);
}

/* A timer of no length would fire again before the loop has polled, so work that is left goes to the idle handle. */
static void run(reception *self) {
    MHD_UNSIGNED_LONG_LONG wait_ms;
    uv_idle_stop(&self->pump);
    MHD_run(self->daemon);
    if (MHD_get_timeout(self->daemon, &wait_ms) != MHD_YES) return;
    if (wait_ms == 0)
        reception_prompt(self);
    else
        uv_timer_start(&self->timeouts, on_timeout, wait_ms, 0);
}

/* With the first socket, since only the worker's own thread may add to its loop. */
static bool attach(reception *self) {
    uv_loop_t *loop = &self->worker->loop;
    if (uv_poll_init(loop, &self->events, MHD_get_daemon_info(self->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd) != 0)
        return false;
    uv_idle_init(loop, &self->pump);
    uv_timer_init(loop, &self->timeouts);
    self->events.data = self->pump.data = self->timeouts.data = self;
    uv_poll_start(&self->events, UV_READABLE, on_events);
    return self->attached = true;
}

static void adopt(gateway *gateway, int socket) {
    reception *self = (reception *)gateway;
    struct sockaddr_storage peer;
    socklen_t size = sizeof peer;
    self->adopting = true;
    if ((self->attached || attach(self)) && getpeername(socket, (struct sockaddr *)&peer, &size) == 0) {
        MHD_add_connection(self->daemon, socket, (struct sockaddr *)&peer, size);
        reception_prompt(self);
    } else {
        close(socket);
    }
    if (self->adopting) self->worker->network->connections--;
    self->adopting = false;
}

static void leave(reception *self) {
    if (self->attached) {
        uv_close((uv_handle_t *)&self->events, NULL);
        uv_close((uv_handle_t *)&self->pump, NULL);
        uv_close((uv_handle_t *)&self->timeouts, NULL);
    }
    MHD_stop_daemon(self->daemon);
    self->gateway.gone = true;
    worker_note_departure(self->worker);
}

/* Responses under way get the worker's time of grace. The daemon may not be stopped with a connection suspended. */
static void review(gateway *gateway) {
    reception *self = (reception *)gateway;
    int64_t now = steady_us(), stop_by = self->worker->stop_by;
    if (gateway->gone) return;
    if (stop_by != 0 && self->attached) run(self); /* for those just resumed */
    bool busy = false;
    for (visitor *each = TAILQ_FIRST(&self->visitors); each != NULL; each = TAILQ_NEXT(each, in_all)) {
        busy |= each->suspended || (each->admitted && now <= stop_by);
        visitor_review(each, now);
    }
    if (stop_by != 0 && !busy) leave(self);
}

bool reception_start(reception *self, worker *worker, network *network, problem *problem) {
    const limits *limits = &network->service.limits;
    struct MHD_OptionItem for_tls[] = {
        {MHD_OPTION_HTTPS_CERT_CALLBACK2, 0, NULL},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"},
        {MHD_OPTION_END},
    };
    unsigned flags = MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME;
    if (network->tls != NULL)
        flags |= MHD_USE_TLS, for_tls[0].ptr_value = (void *)certificate_callback(network->tls);
    else
        for_tls[0].option = MHD_OPTION_END;
    // clang-format off
    self->daemon = MHD_start_daemon(flags, 0, NULL, NULL, on_request, NULL,
                                    MHD_OPTION_NOTIFY_CONNECTION, on_connection, self,
                                    MHD_OPTION_URI_LOG_CALLBACK, on_target, NULL,
                                    MHD_OPTION_NOTIFY_COMPLETED, on_completed, NULL,
                                    MHD_OPTION_CONNECTION_LIMIT, (unsigned)limits->connections,
                                    MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)(limits->idle_us / 1000000),
                                    MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1,
                                    MHD_OPTION_ARRAY, for_tls,
                                    MHD_OPTION_END);
    // clang-format on
    if (self->daemon == NULL) return REFUSE(problem, UNAVAILABLE, "cannot start libmicrohttpd");
    TAILQ_INIT(&self->visitors);
    self->gateway = (gateway){adopt, review};
    self->worker = worker, worker->gateway = &self->gateway;
    if (worker_start(self->worker, network, problem)) return true;
    MHD_stop_daemon(self->daemon);
    return false;
}
