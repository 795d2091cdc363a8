#include "http/http_connection.h"

#include <poll.h>
#include <stdio.h>

#include "api/access.h"
#include "api/bearer.h"
#include "base/memory.h"
#include "base/metrics.h"
#include "http/json/print_events.h"
#include "http/mhd_loop.h"
#include "http/origin_check.h"
#include "http/prometheus.h"

#define JSON_TYPE "application/json"
#define EVENT_STREAM_TYPE "text/event-stream"
#define CONTENT_SECURITY_POLICY                                                                                        \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "   \
    "form-action 'none'; frame-ancestors 'none'"

enum { HANDSHAKE_US = 5000000, LOOK_US = 1000000, CHUNK_BYTES = 16 << 10, DRAINED_BODY_BYTES = 1 << 20 };

enum { HEARTBEAT_US = 15000000 }; /* well within the minute after which proxies commonly give up */

static network *network_of(const http_connection *self) {
    return self->current.worker->network;
}

static const char *header(const http_connection *self, const char *name) {
    return MHD_lookup_connection_value(self->http, MHD_HEADER_KIND, name);
}

/* ---- Admitting a request ---- */

static bool is_path(znear_text path, const char *wanted) {
    return path.size == strlen(wanted) && memcmp(path.bytes, wanted, path.size) == 0;
}

static const asset *find_asset(znear_text path) {
    if (is_path(path, "/")) path = (znear_text){"/index.html", strlen("/index.html")};
    for (const asset *each = assets; each->path != NULL; each++)
        if (is_path(path, each->path)) return each;
    return NULL;
}

static bool refuse_path(http_connection *self, error *error) {
    if (self->allowed[0] == '\0') return FAIL(error, NOT_FOUND, "there is nothing at this path; see /v1/openapi.json");
    self->status = MHD_HTTP_METHOD_NOT_ALLOWED;
    return FAIL(error, INVALID, "this path takes %s", self->allowed);
}

static bool only_gets(http_connection *self, error *error) {
    memcpy(self->allowed, "GET, HEAD", sizeof "GET, HEAD");
    return (self->current.request.method & (GET | HEAD)) || refuse_path(self, error);
}

/* Probes come to any address with no token, and learn no more than that there is a server. */
static bool answer_probe(http_connection *self, bool of_readiness, error *error) {
    if (!only_gets(self, error)) return false;
    bool well = !of_readiness || database_is_ready(network_of(self)->service.database, error);
    const char *verdict = well ? "ok" : error->message;
    bytes_append(&self->current.text, verdict, strlen(verdict));
    bytes_append(&self->current.text, "\n", 1);
    self->status = well ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE;
    self->type = "text/plain; charset=utf-8";
    return true;
}

/* NULL unless the request may have a token in its URL, and has. */
static const char *url_token(const http_connection *self) {
    if (!route_takes_url_token(&self->current.request)) return NULL;
    return MHD_lookup_connection_value(self->http, MHD_GET_ARGUMENT_KIND, URL_TOKEN_NAME);
}

/* The session checks the token as well. Here it is done before any of a body is kept. */
static bool check_token(http_connection *self, bool writes, error *error) {
    tokens *tokens = network_of(self)->service.tokens;
    http_request *current = &self->current;
    if (!tokens->required) return true;
    const char *in_url = url_token(self);
    current->request.token = in_url != NULL ? (znear_text){in_url, strlen(in_url)}
                                            : bearer_token(header(self, MHD_HTTP_HEADER_AUTHORIZATION));
    current->credential = credential_of(current->request.token);
    rights rights = tokens_look_up(tokens, &current->credential, &current->grant);
    current->request.patterns = grant_patterns(current->grant);
    self->trusted = rights != RIGHTS_NONE;
    if (!self->trusted) return FAIL(error, UNAUTHENTICATED, "send a valid token, as `Authorization: Bearer TOKEN`");
    if (in_url != NULL && rights == RIGHTS_WRITE)
        return FAIL(error, FORBIDDEN, "a token in a URL must be read-only, since proxies log URLs");
    if (!writes || rights == RIGHTS_WRITE) return true;
    set_error(error, CODE(FORBIDDEN), "the token is read-only");
    access_audit(
        &(audit_entry){route_operation(&current->request), current->request.name, .grant = current->grant, error});
    return false;
}

/* libmicrohttpd has refused one that is not a number. */
static uint64_t declared_size(const http_connection *self) {
    const char *length = header(self, MHD_HTTP_HEADER_CONTENT_LENGTH);
    return length != NULL ? strtoull(length, NULL, 10) : 0;
}

static bool check_body(http_connection *self, error *error) {
    if (!(self->current.request.method & WITH_BODY)) return true;
    if (!type_is_json(header(self, MHD_HTTP_HEADER_CONTENT_TYPE))) {
        self->status = MHD_HTTP_UNSUPPORTED_MEDIA_TYPE;
        return FAIL(error, INVALID, "a body needs the header `Content-Type: " JSON_TYPE "`");
    }
    return declared_size(self) <= MAX_FRAME_BYTES || FAIL(error, LIMIT, "a body has at most %d bytes", MAX_FRAME_BYTES);
}

static bool admit(http_connection *self, const char *method, error *error) {
    const network *network = network_of(self);
    api_request *request = &self->current.request;
    if (self->target == NULL) return FAIL_MEMORY(error);
    znear_text path = {self->target, strcspn(self->target, "?")};
    const char *query = path.bytes + path.size + (path.bytes[path.size] == '?');
    *request = (api_request){.method = method_named(method), .query = {query, strlen(query)}};
    if (is_path(path, "/healthz") || is_path(path, "/readyz"))
        return answer_probe(self, is_path(path, "/readyz"), error);

    origin_headers headers = {header(self, MHD_HTTP_HEADER_HOST), header(self, MHD_HTTP_HEADER_ORIGIN),
                              header(self, "Sec-Fetch-Site")};
    if (!network->service.tokens->required && !host_is_loopback(headers.host, error)) return false;
    bool routed = route_find(request, path, self->allowed);
    const asset *asset = routed ? NULL : find_asset(path);
    if (asset != NULL) { /* These hold no data, and the explorer must load before it can ask for a token. */
        if (only_gets(self, error)) self->asset = asset;
        return self->asset != NULL;
    }
    if (!comes_from_own_origin(headers, network->tls != NULL, error)) return false;
    if (is_path(path, "/metrics")) {
        self->first_stage = SCRAPING;
        self->type = PROMETHEUS_TYPE;
        return only_gets(self, error) && check_token(self, false, error);
    }
    self->first_stage = TRANSLATING;
    const char *accepted = header(self, MHD_HTTP_HEADER_ACCEPT);
    request->wants_event_stream = accepted != NULL && strcasestr(accepted, EVENT_STREAM_TYPE) != NULL;
    database *database = network->service.database;
    return (routed || refuse_path(self, error)) && check_token(self, route_writes(request), error) &&
           check_body(self, error) && (database->open || database_is_ready(database, error));
}

/* ---- Responding ---- */

static unsigned status_of(Znear__Error__Code code) {
    switch (code) {
    case CODE(UNSPECIFIED): return MHD_HTTP_OK;
    case CODE(INVALID):
    case CODE(UNSUPPORTED): return MHD_HTTP_BAD_REQUEST;
    case CODE(UNAUTHENTICATED): return MHD_HTTP_UNAUTHORIZED;
    case CODE(FORBIDDEN): return MHD_HTTP_FORBIDDEN;
    case CODE(NOT_FOUND): return MHD_HTTP_NOT_FOUND;
    case CODE(EXISTS): return MHD_HTTP_CONFLICT;
    case CODE(LIMIT): return MHD_HTTP_CONTENT_TOO_LARGE;
    case CODE(UNAVAILABLE): return MHD_HTTP_SERVICE_UNAVAILABLE;
    case CODE(TIMEOUT): return MHD_HTTP_GATEWAY_TIMEOUT;
    case CODE(NO_MEMORY): return MHD_HTTP_INSUFFICIENT_STORAGE;
    default: return MHD_HTTP_INTERNAL_SERVER_ERROR;
    }
}

static const char *type_of(const http_connection *self) {
    const json_answer *answer = &self->current.answer;
    if (self->asset != NULL) return self->asset->type;
    if (answer->failure != 0) return JSON_TYPE;
    if (self->type != NULL) return self->type;
    switch (answer->form.layout) {
    case AS_EVENT_STREAM: return EVENT_STREAM_TYPE;
    case AS_EVENT_LINES:
    case AS_LINES: return "application/x-ndjson";
    default: return JSON_TYPE;
    }
}

/* No header holds anything that a client sent. */
static bool add_headers(const http_connection *self, struct MHD_Response *response, unsigned status) {
    const char *const headers[][2] = {
        {MHD_HTTP_HEADER_CONTENT_TYPE, type_of(self)},
        {MHD_HTTP_HEADER_CACHE_CONTROL, "no-store"},
        {"X-Content-Type-Options", "nosniff"},
        {"Cross-Origin-Resource-Policy", "same-origin"},
        {"X-Accel-Buffering", layout_is_of_watch(self->current.answer.form.layout) ? "no" : NULL},
        {"Content-Security-Policy", self->asset != NULL ? CONTENT_SECURITY_POLICY : NULL},
        {"Cross-Origin-Opener-Policy", self->asset != NULL ? "same-origin" : NULL},
        {"Referrer-Policy", self->asset != NULL ? "same-origin" : NULL},
        {MHD_HTTP_HEADER_WWW_AUTHENTICATE, status == MHD_HTTP_UNAUTHORIZED ? "Bearer" : NULL},
        {MHD_HTTP_HEADER_ALLOW, status == MHD_HTTP_METHOD_NOT_ALLOWED ? self->allowed : NULL},
    };
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        if (headers[i][1] != NULL && MHD_add_response_header(response, headers[i][0], headers[i][1]) != MHD_YES)
            return false;
    return true;
}

/* False if it has suspended the connection. */
static bool await_text(http_connection *self) {
    if (http_request_advance(&self->current)) return true;
    self->suspended = true;
    self->kept_waiting = false;
    self->quiet_since = steady_us();
    MHD_suspend_connection(self->http);
    return false;
}

static void wake(http_request *current) {
    http_connection *self = (http_connection *)current;
    if (!self->suspended) return;
    self->suspended = false;
    MHD_resume_connection(self->http);
    mhd_loop_schedule((mhd_loop *)current->worker->frontend);
}

static ssize_t read_lines(void *context, uint64_t position, char *buffer, size_t room) {
    (void)position;
    http_connection *self = context;
    bytes *text = &self->current.text;
    if (self->suspended || !await_text(self)) return 0;
    if (text->size == 0) return text->failed ? MHD_CONTENT_READER_END_WITH_ERROR : MHD_CONTENT_READER_END_OF_STREAM;
    size_t size = MIN(room, text->size - self->text_sent);
    memcpy(buffer, text->data + self->text_sent, size);
    if ((self->text_sent += size) == text->size) self->text_sent = text->size = 0;
    return (ssize_t)size;
}

/* The query is left out, since it holds the users' data. */
static void note_response(http_connection *self, const char *method, unsigned status) {
    count_up(&own_counters()->http_responses[status], 1);
    if (!log_is_enabled(LEVEL_DEBUG) || self->target == NULL) return;
    char path[300];
    snprintf(path, sizeof path, "%.*s", (int)strcspn(self->target, "?"), self->target);
    detail details[] = {{"method", method}, {"path", path}, {"status", NULL, status}};
    log_with(LEVEL_DEBUG, "HTTP request", details, COUNT_OF(details));
}

static enum MHD_Result respond(http_connection *self, const char *method) {
    const http_request *current = &self->current;
    znear_text text = self->asset != NULL ? (znear_text){self->asset->content, self->asset->size}
                                          : (znear_text){(const char *)current->text.data, current->text.size};
    if (current->text.failed) return MHD_NO;
    struct MHD_Response *response =
        current->stage == ENDED
            ? MHD_create_response_from_buffer(text.size, (void *)text.bytes, MHD_RESPMEM_PERSISTENT)
            : MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, CHUNK_BYTES, read_lines, self, NULL);
    if (response == NULL) return MHD_NO;
    unsigned status = self->status != 0 ? self->status : status_of(current->answer.failure);
    enum MHD_Result queued =
        add_headers(self, response, status) ? MHD_queue_response(self->http, status, response) : MHD_NO;
    MHD_destroy_response(response);
    note_response(self, method, status);
    return queued;
}

/* The first call has the headers, those after it have the body, and the last has nothing. */
enum MHD_Result http_connection_serve(http_connection *self, const char *method, const char *upload,
                                      size_t *upload_size) {
    http_request *current = &self->current;
    if (!self->admitted) {
        error error;
        self->admitted = true;
        current->stage = RECEIVING;
        if (!admit(self, method, &error))
            http_request_fail(current, &error);
        else if (self->first_stage == IDLE)
            current->stage = ENDED;
        if (current->stage != ENDED) return MHD_YES;
        /* Answering before the body closes the connection, which is better only than reading a large one in vain. */
        bool large =
            declared_size(self) > DRAINED_BODY_BYTES || header(self, MHD_HTTP_HEADER_TRANSFER_ENCODING) != NULL;
        return large ? respond(self, method) : MHD_YES;
    }
    if (*upload_size > 0) {
        http_request_receive(current, upload, *upload_size);
        *upload_size = 0;
        return MHD_YES;
    }
    if (self->suspended) return MHD_YES;
    if (current->stage == RECEIVING) current->stage = self->first_stage;
    return await_text(self) ? respond(self, method) : MHD_YES;
}

/* ---- From request to request ---- */

void http_connection_begin(http_connection *self, const char *target) {
    if (self->target != NULL) http_connection_finish(self);
    self->target = strdup(target != NULL ? target : "");
}

void http_connection_finish(http_connection *self) {
    http_request_finish(&self->current);
    free(self->target);
    self->target = NULL;
    self->asset = NULL;
    self->type = NULL;
    self->admitted = false;
    self->first_stage = IDLE;
    self->status = 0;
    self->text_sent = 0;
    if (!self->trusted) self->silent_since = steady_us();
}

/* About what libmicrohttpd and GnuTLS allocate for a connection, where the meter cannot see it. */
static ptrdiff_t library_bytes(const worker *worker) {
    return worker->network->tls != NULL ? 96 << 10 : 36 << 10;
}

http_connection *http_connection_new(worker *worker, struct MHD_Connection *http) {
    http_connection *self = malloc(sizeof *self);
    if (self == NULL || !memory_charge(library_bytes(worker))) {
        free(self);
        return NULL;
    }
    *self = (http_connection){
        .http = http, .trusted = !worker->network->service.tokens->required, .silent_since = steady_us()};
    http_request_init(&self->current, worker, wake);
    return self;
}

void http_connection_free(http_connection *self) {
    memory_charge(-library_bytes(self->current.worker));
    http_request_destroy(&self->current);
    free(self->target);
    free(self);
}

static int socket_of(const http_connection *self) {
    return MHD_get_connection_info(self->http, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static bool has_hung_up(const http_connection *self) {
    return poll(&(struct pollfd){socket_of(self), POLLRDHUP}, 1, 0) > 0;
}

/* A suspended connection has no time-out here. A heartbeat keeps a proxy from applying its own, and has TCP find out a
 * client that has vanished. */
static void send_heartbeat_if_due(http_connection *self, int64_t now) {
    http_request *current = &self->current;
    int64_t interval = MIN(HEARTBEAT_US, network_of(self)->service.limits.idle_us / 2);
    if (!self->suspended || current->offloaded || now - self->quiet_since < interval) return;
    if (!current->sent_any || !layout_is_of_watch(current->answer.form.layout)) return;
    print_heartbeat(&current->text, current->answer.form.layout);
    wake(current);
}

/* libmicrohttpd does not watch a suspended connection. Nor does 0.9.75 notice an end of input that came together with
 * data, until the socket stirs again. A client that has only stopped sending still gets an answer that is quick. */
void http_connection_tick(http_connection *self, int64_t now) {
    if (self->suspended) {
        if (self->kept_waiting && has_hung_up(self)) http_request_abandon(&self->current);
        self->kept_waiting = true;
        send_heartbeat_if_due(self, now);
        return;
    }
    if (!self->trusted && now - self->silent_since > HANDSHAKE_US) shutdown(socket_of(self), SHUT_RDWR);
    if (now < self->next_look) return;
    self->next_look = now + LOOK_US;
    if (has_hung_up(self)) shutdown(socket_of(self), SHUT_RD);
    http_request_trim(&self->current);
}
