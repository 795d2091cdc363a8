#include "http/visitor.h"

#include <poll.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/metrics.h"
#include "http/exposition.h"
#include "http/guard.h"
#include "http/reception.h"

#define JSON_TYPE "application/json"
#define CONTENT_SECURITY_POLICY                                                                                        \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "   \
    "form-action 'none'; frame-ancestors 'none'"

enum { GREETING_US = 5000000, LOOK_US = 1000000, CHUNK_BYTES = 16 << 10, DRAINED_BODY_BYTES = 1 << 20 };

static network *network_of(const visitor *self) {
    return self->exchange.worker->network;
}

static const char *header(const visitor *self, const char *name) {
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

static bool refuse_path(visitor *self, problem *problem) {
    if (self->allowed[0] == '\0')
        return REFUSE(problem, NOT_FOUND, "there is nothing at this path; see /v1/openapi.json");
    self->status = MHD_HTTP_METHOD_NOT_ALLOWED;
    return REFUSE(problem, INVALID, "this path takes %s", self->allowed);
}

static bool only_gets(visitor *self, problem *problem) {
    memcpy(self->allowed, "GET, HEAD", sizeof "GET, HEAD");
    return (self->exchange.request.method & (GET | HEAD)) || refuse_path(self, problem);
}

/* Probes come to any address with no token, and learn no more than that there is a server. */
static bool answer_probe(visitor *self, bool of_readiness, problem *problem) {
    if (!only_gets(self, problem)) return false;
    bool well = !of_readiness || database_is_ready(network_of(self)->service.database, problem);
    const char *verdict = well ? "ok" : problem->message;
    bytes_append(&self->exchange.text, verdict, strlen(verdict));
    bytes_append(&self->exchange.text, "\n", 1);
    self->status = well ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE, self->type = "text/plain; charset=utf-8";
    return true;
}

/* The session checks the token as well. Here it is done before any of a body is kept. */
static bool check_token(visitor *self, bool writes, problem *problem) {
    tokens *tokens = network_of(self)->service.tokens;
    exchange *exchange = &self->exchange;
    if (!tokens->required) return true;
    exchange->request.token = bearer_token(header(self, MHD_HTTP_HEADER_AUTHORIZATION));
    exchange->credential = credential_of(exchange->request.token);
    rights rights = tokens_rights(tokens, &exchange->credential);
    self->trusted = rights != RIGHTS_NONE;
    if (!self->trusted) return REFUSE(problem, UNAUTHENTICATED, "send a valid token, as `Authorization: Bearer TOKEN`");
    return !writes || rights == RIGHTS_WRITE || REFUSE(problem, FORBIDDEN, "the token is read-only");
}

/* libmicrohttpd has refused one that is not a number. */
static uint64_t declared_size(const visitor *self) {
    const char *length = header(self, MHD_HTTP_HEADER_CONTENT_LENGTH);
    return length != NULL ? strtoull(length, NULL, 10) : 0;
}

static bool check_body(visitor *self, problem *problem) {
    if (!(self->exchange.request.method & WITH_BODY)) return true;
    if (!type_is_json(header(self, MHD_HTTP_HEADER_CONTENT_TYPE))) {
        self->status = MHD_HTTP_UNSUPPORTED_MEDIA_TYPE;
        return REFUSE(problem, INVALID, "a body needs the header `Content-Type: " JSON_TYPE "`");
    }
    return declared_size(self) <= MAX_FRAME_BYTES ||
           REFUSE(problem, LIMIT, "a body has at most %d bytes", MAX_FRAME_BYTES);
}

static bool admit(visitor *self, const char *method, problem *problem) {
    const network *network = network_of(self);
    api_request *request = &self->exchange.request;
    if (self->target == NULL) return REFUSE_MEMORY(problem);
    znear_text path = {self->target, strcspn(self->target, "?")};
    const char *query = path.bytes + path.size + (path.bytes[path.size] == '?');
    *request = (api_request){.method = method_named(method), .query = {query, strlen(query)}};
    if (is_path(path, "/healthz") || is_path(path, "/readyz"))
        return answer_probe(self, is_path(path, "/readyz"), problem);

    provenance headers = {header(self, MHD_HTTP_HEADER_HOST), header(self, MHD_HTTP_HEADER_ORIGIN),
                          header(self, "Sec-Fetch-Site")};
    if (!network->service.tokens->required && !host_is_loopback(headers.host, problem)) return false;
    bool routed = route_find(request, path, self->allowed);
    const asset *asset = routed ? NULL : find_asset(path);
    if (asset != NULL) { /* These hold no data, and the explorer must load before it can ask for a token. */
        if (only_gets(self, problem)) self->asset = asset;
        return self->asset != NULL;
    }
    if (!comes_from_own_origin(headers, network->tls != NULL, problem)) return false;
    if (is_path(path, "/metrics")) {
        self->first_stage = SCRAPING, self->type = EXPOSITION_TYPE;
        return only_gets(self, problem) && check_token(self, false, problem);
    }
    self->first_stage = TRANSLATING;
    database *database = network->service.database;
    return (routed || refuse_path(self, problem)) && check_token(self, route_writes(request), problem) &&
           check_body(self, problem) && (database->open || database_is_ready(database, problem));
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

static const char *type_of(const visitor *self) {
    const rendering *rendering = &self->exchange.rendering;
    if (self->asset != NULL) return self->asset->type;
    if (rendering->failure != 0) return JSON_TYPE;
    return self->type != NULL ? self->type : rendering->form.layout == AS_LINES ? "application/x-ndjson" : JSON_TYPE;
}

/* No header holds anything that a client sent. */
static bool add_headers(const visitor *self, struct MHD_Response *response, unsigned status) {
    const char *const headers[][2] = {
        {MHD_HTTP_HEADER_CONTENT_TYPE, type_of(self)},
        {MHD_HTTP_HEADER_CACHE_CONTROL, "no-store"},
        {"X-Content-Type-Options", "nosniff"},
        {"Cross-Origin-Resource-Policy", "same-origin"},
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
static bool await_text(visitor *self) {
    if (exchange_advance(&self->exchange)) return true;
    self->suspended = true, self->kept_waiting = false;
    MHD_suspend_connection(self->http);
    return false;
}

static void wake(exchange *exchange) {
    visitor *self = (visitor *)exchange;
    if (!self->suspended) return;
    self->suspended = false;
    MHD_resume_connection(self->http);
    reception_prompt((reception *)exchange->worker->gateway);
}

static ssize_t read_lines(void *context, uint64_t position, char *buffer, size_t room) {
    (void)position;
    visitor *self = context;
    bytes *text = &self->exchange.text;
    if (self->suspended || !await_text(self)) return 0;
    if (text->size == 0) return text->failed ? MHD_CONTENT_READER_END_WITH_ERROR : MHD_CONTENT_READER_END_OF_STREAM;
    size_t size = MIN(room, text->size - self->text_sent);
    memcpy(buffer, text->data + self->text_sent, size);
    if ((self->text_sent += size) == text->size) self->text_sent = text->size = 0;
    return (ssize_t)size;
}

/* The query is left out, since it holds the users' data. */
static void note_response(visitor *self, const char *method, unsigned status) {
    count_up(&thread_tally()->http_responses[status], 1);
    if (!say_would(LEVEL_DEBUG) || self->target == NULL) return;
    char path[300];
    snprintf(path, sizeof path, "%.*s", (int)strcspn(self->target, "?"), self->target);
    detail details[] = {{"method", method}, {"path", path}, {"status", NULL, status}};
    say_with(LEVEL_DEBUG, "HTTP request", details, COUNT_OF(details));
}

static enum MHD_Result respond(visitor *self, const char *method) {
    const exchange *exchange = &self->exchange;
    znear_text text = self->asset != NULL ? (znear_text){self->asset->content, self->asset->size}
                                          : (znear_text){(const char *)exchange->text.data, exchange->text.size};
    if (exchange->text.failed) return MHD_NO;
    struct MHD_Response *response =
        exchange->stage == ENDED
            ? MHD_create_response_from_buffer(text.size, (void *)text.bytes, MHD_RESPMEM_PERSISTENT)
            : MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, CHUNK_BYTES, read_lines, self, NULL);
    if (response == NULL) return MHD_NO;
    unsigned status = self->status != 0 ? self->status : status_of(exchange->rendering.failure);
    enum MHD_Result queued =
        add_headers(self, response, status) ? MHD_queue_response(self->http, status, response) : MHD_NO;
    MHD_destroy_response(response);
    note_response(self, method, status);
    return queued;
}

/* The first call has the headers, those after it have the body, and the last has nothing. */
enum MHD_Result visitor_serve(visitor *self, const char *method, const char *upload, size_t *upload_size) {
    exchange *exchange = &self->exchange;
    if (!self->admitted) {
        problem problem;
        self->admitted = true;
        exchange->stage = RECEIVING;
        if (!admit(self, method, &problem))
            exchange_fail(exchange, &problem);
        else if (self->first_stage == IDLE)
            exchange->stage = ENDED;
        if (exchange->stage != ENDED) return MHD_YES;
        /* Answering before the body closes the connection, which is better only than reading a large one in vain. */
        bool large =
            declared_size(self) > DRAINED_BODY_BYTES || header(self, MHD_HTTP_HEADER_TRANSFER_ENCODING) != NULL;
        return large ? respond(self, method) : MHD_YES;
    }
    if (*upload_size > 0) {
        exchange_receive(exchange, upload, *upload_size);
        *upload_size = 0;
        return MHD_YES;
    }
    if (self->suspended) return MHD_YES;
    if (exchange->stage == RECEIVING) exchange->stage = self->first_stage;
    return await_text(self) ? respond(self, method) : MHD_YES;
}

/* ---- From request to request ---- */

void visitor_begin(visitor *self, const char *target) {
    if (self->target != NULL) visitor_finish(self);
    self->target = strdup(target != NULL ? target : "");
}

void visitor_finish(visitor *self) {
    exchange_finish(&self->exchange);
    free(self->target);
    self->target = NULL, self->asset = NULL, self->type = NULL;
    self->admitted = false, self->first_stage = IDLE, self->status = 0, self->text_sent = 0;
    if (!self->trusted) self->silent_since = steady_us();
}

/* About what libmicrohttpd and GnuTLS allocate for a connection, where the meter cannot see it. */
static ptrdiff_t library_bytes(const worker *worker) {
    return worker->network->tls != NULL ? 96 << 10 : 36 << 10;
}

visitor *visitor_new(worker *worker, struct MHD_Connection *http) {
    visitor *self = malloc(sizeof *self);
    if (self == NULL || !memory_charge(library_bytes(worker))) {
        free(self);
        return NULL;
    }
    *self = (visitor){.http = http, .trusted = !worker->network->service.tokens->required, .silent_since = steady_us()};
    exchange_init(&self->exchange, worker, wake);
    return self;
}

void visitor_free(visitor *self) {
    memory_charge(-library_bytes(self->exchange.worker));
    exchange_destroy(&self->exchange);
    free(self->target);
    free(self);
}

static int socket_of(const visitor *self) {
    return MHD_get_connection_info(self->http, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static bool has_hung_up(const visitor *self) {
    return poll(&(struct pollfd){socket_of(self), POLLRDHUP}, 1, 0) > 0;
}

/* libmicrohttpd does not watch a suspended connection. Nor does 0.9.75 notice an end of input that came together with
 * data, until the socket stirs again. A client that has only stopped sending still gets an answer that is quick. */
void visitor_review(visitor *self, int64_t now) {
    if (self->suspended) {
        if (self->kept_waiting && has_hung_up(self)) exchange_abandon(&self->exchange);
        self->kept_waiting = true;
        return;
    }
    if (!self->trusted && now - self->silent_since > GREETING_US) shutdown(socket_of(self), SHUT_RDWR);
    if (now < self->next_look) return;
    self->next_look = now + LOOK_US;
    if (has_hung_up(self)) shutdown(socket_of(self), SHUT_RD);
    exchange_rest(&self->exchange);
}
