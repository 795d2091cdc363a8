#include "cluster/nats/connection.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>

#include "address.h"

enum { MAX_URLS = 16, MAX_PIECE_BYTES = 512 << 10, WAIT_MS = 1000, SECRET_BYTES = 1024 };

#define VERSION(major, minor, patch) ((major)*1000000L + (minor)*1000L + (patch))

bool check_nats(natsStatus status, const char *action, error *error) {
    if (status == NATS_OK) return true;
    natsStatus latest;
    const char *detail = nats_GetLastError(&latest);
    if (detail == NULL || latest != status) detail = natsStatus_GetText(status);
    const char *after_source = strstr(detail, "): "); /* The library starts with its own file and line. */
    if (after_source != NULL) detail = after_source + 3;
    return FAIL_FOR_NOW(error, "cannot %s: %s", action, *detail != '\0' ? detail : natsStatus_GetText(status));
}

nats_name cluster_subject(const nats_client *nats, const char *format, ...) {
    nats_name subject;
    int size = snprintf(subject.text, sizeof subject.text, "%s.%016" PRIx64 ".", nats->options->name, nats->cluster);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(subject.text + size, sizeof subject.text - (size_t)size, format, arguments);
    va_end(arguments);
    return subject;
}

size_t message_fill(const nats_client *nats, bytes *message, const void *head, size_t head_size, const bytes *body,
                    size_t offset) {
    assert(offset <= body->size);
    size_t size = MIN(body->size - offset, nats->piece_bytes);
    message->size = 0;
    bytes_append(message, head, head_size);
    if (size > 0) bytes_append(message, body->data + offset, size);
    return size;
}

bool message_open(const natsMsg *message, void *head, size_t head_size, bytes *rest) {
    size_t size = (size_t)natsMsg_GetDataLength(message);
    if (size < head_size) return false;
    memcpy(head, natsMsg_GetData(message), head_size);
    *rest = (bytes){(uint8_t *)natsMsg_GetData(message) + head_size, size - head_size};
    return true;
}

/* ---- Looking at the servers ---- */

/* Reads the server's version from its INFO line, which is in the clear even if TLS follows. The library does not expose
 * it. Returns 0 if the server sends none. */
static long ask_version(const struct addrinfo *server) {
    static const char key[] = "\"version\":\"";
    char info[2048] = "";
    struct timeval wait = {.tv_sec = WAIT_MS / 1000};
    int line = socket(server->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (line < 0) return 0;
    setsockopt(line, SOL_SOCKET, SO_SNDTIMEO, &wait, sizeof wait); /* On Linux this bounds connect() too. */
    setsockopt(line, SOL_SOCKET, SO_RCVTIMEO, &wait, sizeof wait);
    ssize_t got = connect(line, server->ai_addr, server->ai_addrlen) == 0;
    for (size_t size = 0; got > 0 && strchr(info, '\n') == NULL; size += (size_t)got)
        got = recv(line, info + size, sizeof info - 1 - size, 0);
    close(line);
    char *at = strstr(info, key);
    long version = 0;
    if (at != NULL) at += strlen(key) - 1;
    for (int part = 0; at != NULL && part < 3 && *at != '\0'; part++)
        version = version * 1000 + strtol(at + 1, &at, 10) % 1000;
    return version;
}

typedef struct server_list {
    char urls[MAX_URLS][320];
    int count;
    long oldest; /* the oldest version among them; 0 if no server answered */
} server_list;

static bool check_exposure(const cluster_options *options, const address *server, error *error) {
    return options->insecure || (options->credentials_file != NULL && options->ca_file != NULL) ||
           FAIL(error, INVALID,
                "NATS at %s, beyond loopback, needs --cluster-credentials and --cluster-ca; or --insecure, on a "
                "network you trust",
                server->host);
}

static bool probe_server(const cluster_options *options, const char *url, size_t size, server_list *servers,
                         error *error) {
    static const char scheme[] = "nats://";
    if (memchr(url, '@', size) != NULL)
        return FAIL(error, INVALID, "give NATS credentials with --cluster-credentials, not in a URL");
    if (strncmp(url, scheme, strlen(scheme)) == 0) {
        url += strlen(scheme);
        size -= strlen(scheme);
    }
    address server;
    if (servers->count == MAX_URLS || memchr(url, '/', size) != NULL || !address_parse(url, size, &server))
        return FAIL(error, INVALID, "--cluster takes up to %d of nats://HOST:PORT, with commas between", MAX_URLS);
    bool has_port = url[size - 1] != ']' && memchr(url, ':', size) != NULL;
    if (!has_port) snprintf(server.port, sizeof server.port, "4222");
    snprintf(servers->urls[servers->count++], sizeof *servers->urls, "%s%.*s%s", scheme, (int)size, url,
             has_port ? "" : ":4222");

    struct addrinfo *found = NULL;
    bool loopback = address_resolve(&server, &found) == 0;
    for (const struct addrinfo *each = found; each != NULL; each = each->ai_next)
        loopback &= address_is_loopback(each->ai_addr);
    bool allowed = loopback || check_exposure(options, &server, error);
    long version = 0;
    for (const struct addrinfo *each = found; allowed && version == 0 && each != NULL; each = each->ai_next)
        version = ask_version(each);
    if (found != NULL) freeaddrinfo(found);
    if (version != 0 && (servers->oldest == 0 || version < servers->oldest)) servers->oldest = version;
    return allowed;
}

static bool probe_servers(const cluster_options *options, server_list *servers, error *error) {
    for (const char *at = options->urls;; at++) {
        size_t size = strcspn(at, ",");
        if (!probe_server(options, at, size, servers, error)) return false;
        if (*(at += size) == '\0') break;
    }
    long oldest = servers->oldest;
    if (oldest == 0) return FAIL_FOR_NOW(error, "no NATS server answers at %s", options->urls);
    return oldest >= VERSION(2, 10, 23) || options->allow_unsynced_log ||
           FAIL(error, INVALID,
                "nats-server %ld.%ld.%ld cannot sync its log, so a power cut could lose acknowledged writes; use "
                "2.10.23 or later with `sync_interval: always`, or give --allow-unsynced-log",
                oldest / 1000000, oldest / 1000 % 1000, oldest % 1000);
}

/* ---- Connecting ---- */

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

static bool set_security(natsOptions *settings, const cluster_options *options, error *error) {
    if (options->credentials_file != NULL && !set_credentials(settings, options->credentials_file, error)) return false;
    return options->ca_file == NULL ||
           (natsOptions_SetSecure(settings, true) == NATS_OK &&
            natsOptions_LoadCATrustedCertificates(settings, options->ca_file) == NATS_OK) ||
           FAIL(error, INVALID, "cannot read the certificates in %s", options->ca_file);
}

static void note_loss(natsConnection *connection, void *unused) {
    (void)unused;
    if (!natsConnection_IsClosed(connection)) log_at(LEVEL_WARNING, "lost the connection to NATS");
}

static void note_return(natsConnection *connection, void *unused) {
    (void)connection;
    (void)unused;
    log_info("connected to NATS again");
}

/* Stops the library from printing asynchronous errors. A lost message is handled where it shows, as a timeout or a gap.
 */
static void ignore_error(natsConnection *connection, natsSubscription *subscription, natsStatus status, void *unused) {
    (void)connection;
    (void)subscription;
    (void)status;
    (void)unused;
}

static natsStatus set_behaviour(natsOptions *settings, const server_list *servers) {
    const char *urls[MAX_URLS];
    for (int i = 0; i < servers->count; i++) urls[i] = servers->urls[i];
    natsOptions_SetIgnoreDiscoveredServers(
        settings, true); /* Only the servers in --cluster were checked for version and exposure. */
    natsOptions_SetSendAsap(settings, true);
    natsOptions_SetTimeout(settings, WAIT_MS);
    natsOptions_SetWriteDeadline(settings, 5 * WAIT_MS);
    natsOptions_SetPingInterval(settings, WAIT_MS);
    natsOptions_SetMaxPingsOut(settings, 4);
    natsOptions_SetMaxReconnect(settings, -1);
    natsOptions_SetReconnectWait(settings, 200);
    natsOptions_SetReconnectJitter(settings, 100, 100);
    natsOptions_SetReconnectBufSize(
        settings,
        1); /* Buffer nothing while disconnected: a message must fail now, not arrive after its sender gave up. */
    natsOptions_SetFailRequestsOnDisconnect(settings, true);
    natsOptions_SetDisconnectedCB(settings, note_loss, NULL);
    natsOptions_SetReconnectedCB(settings, note_return, NULL);
    natsOptions_SetErrorHandler(settings, ignore_error, NULL);
    return natsOptions_SetServers(settings, urls, servers->count);
}

static bool connect_with(nats_client *nats, natsOptions *settings, error *error) {
    natsStatus status = natsConnection_Connect(&nats->connection, settings);
    if (check_nats(status, "connect to NATS", error)) return true;
    error->not_ready = status == NATS_NO_SERVER || status == NATS_TIMEOUT || status == NATS_IO_ERROR;
    return false;
}

bool nats_client_connect(nats_client *nats, const cluster_options *options, error *error) {
    server_list servers = {0};
    natsOptions *settings = NULL;
    jsOptions waiting = {.Wait = WAIT_MS};
    nats->options = options;
    nats->node = random_id();
    bool connected = probe_servers(options, &servers, error) &&
                     check_nats(natsOptions_Create(&settings), "prepare for NATS", error) &&
                     check_nats(set_behaviour(settings, &servers), "prepare for NATS", error) &&
                     set_security(settings, options, error) && connect_with(nats, settings, error);
    natsOptions_Destroy(settings);
    if (!connected) return false;
    /* Half, so that a piece still fits when JetStream hands it back in base 64. */
    nats->piece_bytes = MIN((size_t)natsConnection_GetMaxPayload(nats->connection) / 2, MAX_PIECE_BYTES) & ~(size_t)7;
    return natsConnection_JetStream(&nats->jetstream, nats->connection, &waiting) == NATS_OK || FAIL_MEMORY(error);
}

void nats_client_close(nats_client *nats) {
    jsCtx_Destroy(nats->jetstream);
    natsConnection_Destroy(nats->connection);
    nats_CloseAndWait(10 * WAIT_MS);
}
