#include "http/mhd_loop.h"

#include <unistd.h>

#include "http/certificate.h"

/* ---- libmicrohttpd's callbacks ---- */

static void on_connection(void *context, struct MHD_Connection *http, void **kept,
                          enum MHD_ConnectionNotificationCode event) {
    mhd_loop *self = context;
    network *network = self->worker->network;
    http_connection *http_connection = *kept;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        if (!self->adopting) network->connections++;
        self->adopting = false;
        *kept = http_connection = http_connection_new(self->worker, http);
        if (http_connection != NULL) TAILQ_INSERT_TAIL(&self->http_connections, http_connection, in_all);
        return;
    }
    if (http_connection != NULL) {
        TAILQ_REMOVE(&self->http_connections, http_connection, in_all);
        http_connection_free(http_connection);
    }
    network->connections--;
}

/* The only callback that sees the URL before it is decoded, where %2F still differs from a slash. */
static void *on_target(void *context, const char *target, struct MHD_Connection *http) {
    (void)context;
    http_connection *http_connection =
        MHD_get_connection_info(http, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (http_connection != NULL) http_connection_begin(http_connection, target);
    return http_connection;
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *http, const char *path, const char *method,
                                  const char *version, const char *upload, size_t *upload_size,
                                  void **http_connection) {
    (void)context;
    (void)http;
    (void)path;
    (void)version;
    return *http_connection != NULL ? http_connection_serve(*http_connection, method, upload, upload_size) : MHD_NO;
}

static void on_completed(void *context, struct MHD_Connection *http, void **http_connection,
                         enum MHD_RequestTerminationCode how) {
    (void)context;
    (void)http;
    (void)how;
    if (*http_connection != NULL) http_connection_finish(*http_connection);
}

/* ---- Running it ---- */

static void run(mhd_loop *self);

static void on_events(uv_poll_t *handle, int status, int events) {
    (void)status;
    (void)events;
    run(handle->data);
}

static void on_timeout(uv_timer_t *handle) {
    run(handle->data);
}

static void on_pump(uv_idle_t *handle) {
    run(handle->data);
}

void mhd_loop_schedule(mhd_loop *self) {
    uv_idle_start(&self->pump, on_pump);
}

/* A timer of no length would fire again before the loop has polled, so work that is left goes to the idle handle. */
static void run(mhd_loop *self) {
    MHD_UNSIGNED_LONG_LONG wait_ms;
    uv_idle_stop(&self->pump);
    MHD_run(self->daemon);
    if (MHD_get_timeout(self->daemon, &wait_ms) != MHD_YES) return;
    if (wait_ms == 0)
        mhd_loop_schedule(self);
    else
        uv_timer_start(&self->timeouts, on_timeout, wait_ms, 0);
}

/* With the first socket, since only the worker's own thread may add to its loop. */
static bool attach(mhd_loop *self) {
    uv_loop_t *loop = &self->worker->loop;
    if (uv_poll_init(loop, &self->events, MHD_get_daemon_info(self->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd) != 0)
        return false;
    uv_idle_init(loop, &self->pump);
    uv_timer_init(loop, &self->timeouts);
    self->events.data = self->pump.data = self->timeouts.data = self;
    uv_poll_start(&self->events, UV_READABLE, on_events);
    return self->attached = true;
}

static void adopt(frontend *frontend, int socket) {
    mhd_loop *self = (mhd_loop *)frontend;
    struct sockaddr_storage peer;
    socklen_t size = sizeof peer;
    self->adopting = true;
    if ((self->attached || attach(self)) && getpeername(socket, (struct sockaddr *)&peer, &size) == 0) {
        MHD_add_connection(self->daemon, socket, (struct sockaddr *)&peer, size);
        mhd_loop_schedule(self);
    } else {
        close(socket);
    }
    if (self->adopting) self->worker->network->connections--;
    self->adopting = false;
}

static void leave(mhd_loop *self) {
    if (self->attached) {
        uv_close((uv_handle_t *)&self->events, NULL);
        uv_close((uv_handle_t *)&self->pump, NULL);
        uv_close((uv_handle_t *)&self->timeouts, NULL);
    }
    MHD_stop_daemon(self->daemon);
    self->frontend.gone = true;
    worker_close_if_empty(self->worker);
}

/* Responses under way get the worker's time of grace. The daemon may not be stopped with a connection suspended. */
static void tick(frontend *frontend) {
    mhd_loop *self = (mhd_loop *)frontend;
    int64_t now = steady_us(), stop_by = self->worker->stop_by;
    if (frontend->gone) return;
    if (stop_by != 0 && self->attached) run(self); /* for those just resumed */
    bool busy = false;
    for (http_connection *each = TAILQ_FIRST(&self->http_connections); each != NULL; each = TAILQ_NEXT(each, in_all)) {
        busy |= each->suspended || (each->admitted && now <= stop_by);
        http_connection_tick(each, now);
    }
    if (stop_by != 0 && !busy) leave(self);
}

bool mhd_loop_start(mhd_loop *self, worker *worker, network *network, error *error) {
    const limits *limits = &network->service.limits;
    struct MHD_OptionItem for_tls[] = {
        {MHD_OPTION_HTTPS_CERT_CALLBACK2, 0, NULL},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"},
        {MHD_OPTION_END},
    };
    unsigned flags = MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME;
    if (network->tls != NULL) {
        flags |= MHD_USE_TLS;
        for_tls[0].ptr_value = (void *)certificate_callback(network->tls);
    } else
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
    if (self->daemon == NULL) return FAIL(error, UNAVAILABLE, "cannot start libmicrohttpd");
    TAILQ_INIT(&self->http_connections);
    self->frontend = (frontend){adopt, tick};
    self->worker = worker;
    worker->frontend = &self->frontend;
    if (worker_start(self->worker, network, error)) return true;
    MHD_stop_daemon(self->daemon);
    return false;
}
