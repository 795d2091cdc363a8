/* nats.c 3.4 does not bound its handshake. It blocks in that of TLS, and its wait for the first PONG goes round again
 * after each time-out. Both end when the socket does, so a watchdog shuts the socket down when time is up. */
#include "cluster/nats/dial.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/socket.h>

#include "tls.h"

enum { HANDSHAKE_MS = 1500, PING_MS = 1000, WRITE_MS = 5000, SECRET_BYTES = 1024, TLS_ALERT = 21, TLS_HANDSHAKE = 22 };

enum { STUCK_ROUNDS = 400 }; /* of wait_briefly() */

bool check_nats(natsStatus status, const char *action, error *error) {
    if (status == NATS_OK) return true;
    natsStatus latest;
    const char *detail = nats_GetLastError(&latest);
    if (detail == NULL || latest != status) detail = natsStatus_GetText(status);
    const char *after_source = strstr(detail, "): "); /* The library starts with its own file and line. */
    if (after_source != NULL) detail = after_source + 3;
    return FAIL_FOR_NOW(error, "cannot %s: %s", action, *detail != '\0' ? detail : natsStatus_GetText(status));
}

/* ---- Addresses ---- */

static bool take_prefix(const char **text, size_t *size, const char *prefix) {
    size_t length = strlen(prefix);
    if (*size < length || strncmp(*text, prefix, length) != 0) return false;
    *text += length;
    *size -= length;
    return true;
}

static bool parse_server(const char *url, size_t size, nats_server *server) {
    server->uses_tls = take_prefix(&url, &size, "tls://");
    if (!server->uses_tls) take_prefix(&url, &size, "nats://");
    if (memchr(url, '/', size) != NULL || !address_parse(url, size, &server->address)) return false;
    bool has_port = url[size - 1] != ']' && memchr(url, ':', size) != NULL;
    if (!has_port) snprintf(server->address.port, sizeof server->address.port, "4222");
    snprintf(server->name, sizeof server->name, "%.*s%s", (int)size, url, has_port ? "" : ":4222");
    return true;
}

bool nats_servers_parse(const cluster_options *options, nats_servers *servers, error *error) {
    if (strchr(options->urls, '@') != NULL)
        return FAIL(error, INVALID, "give NATS credentials with --cluster-credentials, not in a URL");
    servers->count = 0;
    for (const char *at = options->urls;; at++) {
        size_t size = strcspn(at, ",");
        if (servers->count == MAX_NATS_SERVERS || !parse_server(at, size, &servers->each[servers->count]))
            return FAIL(error, INVALID,
                        "--cluster takes up to %d of nats://HOST:PORT or tls://HOST:PORT, with commas between",
                        MAX_NATS_SERVERS);
        servers->each[servers->count++].uses_tls |= options->ca_file != NULL;
        at += size;
        if (*at == '\0') return true;
    }
}

/* ---- Settings ---- */

/* The file is a .creds file of NATS, or else one line: USER:PASSWORD, or a token. */
static bool set_credentials(natsOptions *settings, const char *path, error *error) {
    char line[SECRET_BYTES] = "";
    FILE *file = fopen(path, "re");
    if (file == NULL) return FAIL(error, INVALID, "cannot read %s: %s", path, strerror(errno));
    if (fgets(line, sizeof line, file) == NULL) line[0] = '\0';
    fclose(file);
    line[strcspn(line, "\r\n")] = '\0';
    if (line[0] == '\0') return FAIL(error, INVALID, "%s holds no credentials", path);
    char *colon = strchr(line, ':');
    if (colon != NULL) *colon = '\0';
    natsStatus status = strncmp(line, "-----", 5) == 0 ? natsOptions_SetUserCredentialsFromFiles(settings, path, NULL)
                        : colon != NULL                ? natsOptions_SetUserInfo(settings, line, colon + 1)
                                                       : natsOptions_SetToken(settings, line);
    explicit_bzero(line, sizeof line);
    return check_nats(status, "use the NATS credentials", error);
}

/* Without a file, the library trusts the system's certificates. */
static bool set_tls(natsOptions *settings, const nats_server *server, const char *ca_file, error *error) {
    return check_nats(natsOptions_SetSecure(settings, true), "prepare for TLS", error) &&
           check_nats(natsOptions_SetExpectedHostname(settings, server->address.host), "prepare for TLS", error) &&
           (ca_file == NULL || natsOptions_LoadCATrustedCertificates(settings, ca_file) == NATS_OK ||
            FAIL(error, INVALID, "cannot read the certificates in %s", ca_file));
}

/* Stops the library from printing these. A lost message is handled where it shows, as a time-out or a gap. */
static void ignore_error(natsConnection *connection, natsSubscription *subscription, natsStatus status, void *unused) {
    (void)connection;
    (void)subscription;
    (void)status;
    (void)unused;
}

/* The library is given a numeric address, so that it connects to the one that was checked and that is watched. */
static bool set_peer(natsOptions *settings, const struct addrinfo *peer, error *error) {
    char host[NI_MAXHOST], port[NI_MAXSERV], url[NI_MAXHOST + NI_MAXSERV + 16];
    int failure = getnameinfo(peer->ai_addr, peer->ai_addrlen, host, sizeof host, port, sizeof port,
                              NI_NUMERICHOST | NI_NUMERICSERV);
    if (failure != 0) return FAIL_FOR_NOW(error, "cannot connect to NATS: %s", gai_strerror(failure));
    snprintf(url, sizeof url, peer->ai_family == AF_INET6 ? "nats://[%s]:%s" : "nats://%s:%s", host, port);
    return check_nats(natsOptions_SetURL(settings, url), "prepare for NATS", error);
}

static bool configure(natsOptions *settings, const nats_server *server, const struct addrinfo *peer,
                      const dial_request *request, error *error) {
    const cluster_options *options = request->options;
    bool is_protected = request->credentials_file != NULL && server->uses_tls;
    if (!is_protected && !options->insecure && !address_is_loopback(peer->ai_addr))
        return FAIL(error, INVALID,
                    "NATS beyond loopback needs --cluster-credentials, and --cluster-ca or a tls:// address; or "
                    "--insecure, on a network you trust");
    natsOptions_SetAllowReconnect(settings, false);
    natsOptions_SetIgnoreDiscoveredServers(settings, true);
    natsOptions_SetSendAsap(settings, true);
    natsOptions_SetTimeout(settings, HANDSHAKE_MS + 500); /* The watchdog is first, except in connect() itself. */
    natsOptions_SetWriteDeadline(settings, WRITE_MS);
    natsOptions_SetPingInterval(settings, PING_MS);
    natsOptions_SetMaxPingsOut(settings, 4);
    natsOptions_SetClosedCB(settings, request->on_closed, request->context);
    natsOptions_SetErrorHandler(settings, ignore_error, NULL);
    return set_peer(settings, peer, error) &&
           (!server->uses_tls || set_tls(settings, server, options->ca_file, error)) &&
           (request->credentials_file == NULL || set_credentials(settings, request->credentials_file, error));
}

/* ---- The watchdog ---- */

typedef struct watchdog {
    const struct addrinfo *peer;
    deadline deadline;
    pthread_mutex_t lock; /* guards the members below */
    pthread_cond_t changed;
    bool dismissed;
    in_port_t spared[8]; /* of the node's other sockets to the peer, which were open before the handshake */
    size_t spared_count;
} watchdog;

/* Shared by all watchdogs, since one can also cut a handshake that another thread began later. */
static atomic_size_t sockets_cut;

/* The local port tells sockets to one peer apart. 0 unless the descriptor is one of those. */
static in_port_t local_port(int descriptor, const struct addrinfo *peer) {
    _Static_assert(offsetof(struct sockaddr_in, sin_port) == offsetof(struct sockaddr_in6, sin6_port),
                   "IPv4 and IPv6 keep the port in one place");
    struct sockaddr_in6 found = {0};
    socklen_t size = sizeof found;
    bool leads_there = getpeername(descriptor, (struct sockaddr *)&found, &size) == 0 && size == peer->ai_addrlen &&
                       memcmp(&found, peer->ai_addr, size) == 0;
    return leads_there && getsockname(descriptor, (struct sockaddr *)&found, &size) == 0 ? found.sin6_port : 0;
}

/* The library does not tell its socket, so that is found by its peer. */
static void visit_sockets(watchdog *self, void (*visit)(watchdog *self, int descriptor, in_port_t port)) {
    DIR *descriptors = opendir("/proc/self/fd");
    if (descriptors == NULL) return;
    for (const struct dirent *each; (each = readdir(descriptors)) != NULL;) {
        int descriptor = (int)strtol(each->d_name, NULL, 10);
        in_port_t port = local_port(descriptor, self->peer);
        if (port != 0) visit(self, descriptor, port);
    }
    closedir(descriptors);
}

static void spare_socket(watchdog *self, int descriptor, in_port_t port) {
    (void)descriptor;
    if (self->spared_count < COUNT_OF(self->spared)) self->spared[self->spared_count++] = port;
}

/* Another thread may close a descriptor and reuse its number at any moment, so the one that is shut down is a copy,
 * checked again. */
static void cut_socket(watchdog *self, int descriptor, in_port_t port) {
    for (size_t i = 0; i < self->spared_count; i++)
        if (self->spared[i] == port) return;
    int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    if (copy < 0) return;
    if (local_port(copy, self->peer) == port) {
        sockets_cut++;
        shutdown(copy, SHUT_RDWR);
    }
    close(copy);
}

static void *watch_handshake(void *context) {
    watchdog *self = context;
    int rounds = 0; /* Counted and not timed, since the whole process may have been stopped for a while. */
    pthread_mutex_lock(&self->lock);
    while (!self->dismissed) {
        if (!deadline_check(self->deadline, &(error){0})) {
            visit_sockets(self, cut_socket);
            rounds++;
        }
        if (rounds == STUCK_ROUNDS) {
            log_at(LEVEL_ERROR, "the client of NATS is stuck in a handshake, so this node exits");
            _exit(1);
        }
        wait_briefly(&self->changed, &self->lock);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

/* ---- Connecting ---- */

/* Whether the server answers a TLS hello with TLS, where others send their greeting in the clear. */
static bool expects_tls_first(const struct addrinfo *peer) {
    struct timeval wait = {.tv_usec = 500000};
    bytes hello = {0};
    uint8_t first = 0;
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *tls = context != NULL ? tls_new(context) : NULL;
    int line = socket(peer->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (tls != NULL && line >= 0) {
        setsockopt(line, SOL_SOCKET, SO_SNDTIMEO, &wait, sizeof wait); /* On Linux this bounds connect() too. */
        setsockopt(line, SOL_SOCKET, SO_RCVTIMEO, &wait, sizeof wait);
        SSL_connect(tls);
        if (tls_send(tls, &(bytes){0}, &hello) && connect(line, peer->ai_addr, peer->ai_addrlen) == 0 &&
            send(line, hello.data, hello.size, MSG_NOSIGNAL) > 0)
            recv(line, &first, 1, 0);
    }
    if (line >= 0) close(line);
    bytes_release(&hello);
    SSL_free(tls);
    SSL_CTX_free(context);
    return first == TLS_HANDSHAKE || first == TLS_ALERT;
}

/* Of the library's errors, only those of verification name a certificate. */
static bool is_distrust(const error *error) {
    return strstr(error->message, ":cert=") != NULL;
}

/* `error` has the library's own words. */
static dial_outcome judge_failure(natsStatus status, bool has_stalled, const watchdog *watchdog, error *error) {
    bool is_unanswered = status == NATS_NO_SERVER || status == NATS_TIMEOUT;
    bool was_dropped = status == NATS_IO_ERROR || status == NATS_CONNECTION_CLOSED;
    if ((has_stalled || was_dropped) && !*watchdog->deadline.abandoned && expects_tls_first(watchdog->peer)) {
        set_error(error, CODE(UNSUPPORTED),
                  "the NATS server expects TLS before its greeting, and zneard's client of NATS can start TLS only "
                  "after it; give that server `handshake_first: auto`, which serves clients of both kinds");
        error->not_ready = false;
        return DIAL_REFUSED;
    }
    if (has_stalled) (void)FAIL_FOR_NOW(error, "the NATS server did not finish the handshake in %d ms", HANDSHAKE_MS);
    if (status == NATS_NO_SERVER && !has_stalled) (void)FAIL_FOR_NOW(error, "no NATS server answers");
    if (has_stalled || is_unanswered || was_dropped) return DIAL_UNANSWERED;
    /* Other errors of TLS may pass: a server that is full hangs up in the middle of it. */
    error->not_ready =
        !is_distrust(error) && status != NATS_CONNECTION_AUTH_FAILED && status != NATS_SECURE_CONNECTION_WANTED;
    return DIAL_REFUSED;
}

static dial_outcome connect_watched(natsOptions *settings, const struct addrinfo *peer, const atomic_bool *cancelled,
                                    natsConnection **made, error *error) {
    watchdog watchdog = {peer,
                         {steady_us() + MILLISECONDS(HANDSHAKE_MS), cancelled},
                         PTHREAD_MUTEX_INITIALIZER,
                         PTHREAD_COND_INITIALIZER};
    visit_sockets(&watchdog, spare_socket);
    size_t cut_before = sockets_cut;
    thread watching = {0};
    if (!thread_start(&watching, watch_handshake, &watchdog, error)) return DIAL_UNANSWERED;
    natsStatus status = natsConnection_Connect(made, settings);
    pthread_mutex_lock(&watchdog.lock);
    watchdog.dismissed = true;
    pthread_cond_signal(&watchdog.changed);
    pthread_mutex_unlock(&watchdog.lock);
    thread_join(&watching);
    if (check_nats(status, "connect to NATS", error)) return DIAL_CONNECTED;
    return judge_failure(status, sockets_cut != cut_before, &watchdog, error);
}

static dial_outcome dial_each_address(const nats_server *server, const dial_request *request, natsConnection **made,
                                      error *error) {
    struct addrinfo *found;
    int failure = address_resolve(&server->address, &found);
    if (failure != 0) {
        (void)FAIL_FOR_NOW(error, "cannot find the NATS server: %s", gai_strerror(failure));
        return DIAL_UNANSWERED;
    }
    dial_outcome outcome = DIAL_UNANSWERED;
    for (const struct addrinfo *each = found; each != NULL && outcome == DIAL_UNANSWERED; each = each->ai_next) {
        natsOptions *settings = NULL;
        bool is_set = check_nats(natsOptions_Create(&settings), "prepare for NATS", error) &&
                      configure(settings, server, each, request, error);
        outcome = is_set ? connect_watched(settings, each, request->cancelled, made, error) : DIAL_REFUSED;
        natsOptions_Destroy(settings);
    }
    freeaddrinfo(found);
    return outcome;
}

dial_outcome nats_dial(const nats_server *server, const dial_request *request, natsConnection **made, error *error) {
    dial_outcome outcome = dial_each_address(server, request, made, error);
    if (outcome != DIAL_REFUSED || server->uses_tls || !is_distrust(error)) return outcome;
    /* The server required TLS, and the library checked its certificate against the number in place of the name. */
    nats_server secure = *server;
    secure.uses_tls = true;
    return dial_each_address(&secure, request, made, error);
}
