/* zneard: reads its options, recovers its data, and serves until it is told to stop. */
#include <errno.h>
#include <libgen.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#ifdef ZNEAR_JEMALLOC
#include <jemalloc/jemalloc.h>
#else
#include <malloc.h>
#endif

#include "base/machine.h"
#include "base/memory.h"
#include "cluster/cluster.h"
#include "disk/storage.h"
#include "frames/frame_protocol.h"
#include "grpc/grpc_protocol.h"
#include "http/http.h"
#include "options.h"
#include "resp/resp_protocol.h"

/* Read by jemalloc. Without a thread for it, an idle server would never give freed memory back. */
__attribute__((visibility("default"))) const char *malloc_conf = "background_thread:true,dirty_decay_ms:2000";

enum { EXIT_WRONG_SETUP = 2 }; /* Starting again will not help, and the service file tells systemd so. */

enum { MAX_PORTS = 3 };

typedef struct server {
    const options *options;
    bool wrongly_set_up;
    tokens tokens;
    tls_context tls;
    listener ports[MAX_PORTS]; /* those that the workers serve; the binary port is the first */
    size_t port_count;
    listener http_listener;
    http_port *http;
    vfs *vfs;
    database database;
    network network;
    worker *workers;
    size_t worker_count;
} server;

static uint64_t or_default(uint64_t given, uint64_t fallback) {
    return given != 0 ? given : fallback;
}

static void purge_allocator(void) {
#ifdef ZNEAR_JEMALLOC
    char command[32];
    snprintf(command, sizeof command, "arena.%d.purge", MALLCTL_ARENAS_ALL);
    mallctl(command, NULL, NULL, NULL, 0);
#else
    malloc_trim(0);
#endif
}

static size_t excess(size_t given, size_t usual) {
    return given > usual ? given - usual : 0;
}

/* Clients and streams that are given more than their usual shares make the process larger. */
static limits choose_memory_limits(const options *options) {
    size_t memory = or_default(options->max_memory, memory_for_indexes(machine_memory()));
    size_t client_share = MAX(memory / 5, 16 << 20), pinned_share = memory / 4;
    size_t added = 2 * excess(options->client_memory, client_share) + 2 * excess(options->pinned_memory, pinned_share);
    memory_set_limits(memory, memory_process_size(memory) + added, purge_allocator);
    return (limits){
        .memory = memory,
        .client_memory = or_default(options->client_memory, client_share),
        .most_client_memory = or_default(options->client_memory, MAX(client_share, 3 * (size_t)MAX_FRAME_BYTES)),
        .pinned_memory = or_default(options->pinned_memory, pinned_share),
    };
}

static limits choose_limits(const options *options, size_t threads) {
    const size_t own_files = 32 + (options->http != NULL ? 16 : 8) * threads;
    size_t connections = or_default(options->max_connections, 10000),
           files = machine_allow_files(connections + own_files);
    if (files < connections + own_files) {
        connections = files > own_files ? files - own_files : 1;
        log_at(LEVEL_WARNING, "the limit on open files allows only %zu connections", connections);
    }
    limits limits = choose_memory_limits(options);
    limits.connections = connections;
    limits.threads = (int)threads;
    limits.request_us = (int64_t)or_default(options->request_timeout, 60) * 1000000;
    limits.idle_us = (int64_t)or_default(options->idle_timeout, 300) * 1000000;
    limits.slow_us = (int64_t)or_default(options->slow_ms, 1000) * 1000;
    return limits;
}

/* Each is loaded even if the other is faulty, so that a bad certificate cannot keep a withdrawn token alive. */
static bool load_secrets(server *server, error *error) {
    const options *options = server->options;
    struct error cause;
    bool tokens = options->token_file == NULL || tokens_load(&server->tokens, options->token_file, &cause) ||
                  FAIL(error, INVALID, "cannot use the token file %s: %s", options->token_file, cause.message);
    bool tls = options->tls_cert == NULL || tls_context_load(&server->tls, options->tls_cert, options->tls_key, error);
    return tokens && tls;
}

static bool check_exposure(server *server, const listener *listener, error *error) {
    const options *options = server->options;
    if (listener->loopback || (options->token_file != NULL && options->tls_cert != NULL)) return true;
    if (options->insecure)
        log_at(LEVEL_WARNING, "listening beyond loopback without %s, on %s",
               options->token_file == NULL ? "tokens" : "TLS", listener->address);
    server->wrongly_set_up = !options->insecure;
    return options->insecure || FAIL(error, INVALID,
                                     "listening on %s, beyond loopback, needs --token-file, --tls-cert and "
                                     "--tls-key; or --insecure, on a network you trust",
                                     listener->address);
}

/* A port without an address is off. */
static bool bind_ports(server *server, error *error) {
    const options *options = server->options;

    const struct {
        const char *address;
        const protocol *protocol;
    } wanted[MAX_PORTS] = {
        {options->listen != NULL ? options->listen : DEFAULT_ADDRESS, &frame_protocol},
        {options->grpc, &grpc_protocol},
        {options->resp, &resp_protocol},
    };

    for (size_t i = 0; i < MAX_PORTS; i++) {
        if (wanted[i].address == NULL) continue;
        listener *port = &server->ports[server->port_count++];
        if (!listener_bind(port, wanted[i].address, wanted[i].protocol, error) || !check_exposure(server, port, error))
            return false;
    }
    return true;
}

static bool start_ports(server *server, error *error) {
    for (size_t i = 0; i < server->port_count; i++) {
        listener *port = &server->ports[i];
        if (!listener_start(port, error)) return false;
        if (i > 0) log_info("%s is at %s", port->protocol->name, port->address);
    }
    return true;
}

static void close_ports(server *server) {
    for (size_t i = 0; i < server->port_count; i++) listener_close(&server->ports[i]);
}

static bool start_http(server *server, size_t threads, error *error) {
    const options *options = server->options;
    return options->http == NULL ||
           (listener_bind(&server->http_listener, options->http, NULL, error) &&
            check_exposure(server, &server->http_listener, error) &&
            http_start(&server->http, &server->http_listener, &server->network, threads, error));
}

static bool restore(vfs *target, const char *path, size_t max_memory, error *error) {
    char *for_folder = strdup(path), *for_name = strdup(path);
    vfs *source = NULL;
    bool done = for_folder == NULL || for_name == NULL
                    ? FAIL_MEMORY(error)
                    : (source = vfs_open(dirname(for_folder), VFS_PEEK, error)) != NULL &&
                          storage_restore(target, source, basename(for_name), max_memory, error);
    if (source != NULL) source->free(source);
    free(for_folder);
    free(for_name);
    return done;
}

static bool open_folder(server *server, error *error) {
    const options *options = server->options;
    if (options->memory_only) return true;
    server->vfs = vfs_open(options->data != NULL ? options->data : "znear-data", VFS_CREATE_AND_LOCK, error);
    return server->vfs != NULL &&
           (options->restore == NULL || options->cluster != NULL ||
            restore(server->vfs, options->restore, server->network.service.limits.memory, error));
}

static bool repair(server *server, error *error) {
    size_t damages;
    vfs *source = vfs_open(server->options->repair, VFS_LOCK, error);
    bool done = source != NULL && open_folder(server, error) &&
                storage_repair(server->vfs, source, choose_memory_limits(server->options).memory, &damages, error);
    if (done) log_info("saved %s into the data folder, skipping damage in %zu places", source->path, damages);
    if (source != NULL) source->free(source);
    return done;
}

static bool join_cluster(server *server, uint64_t snapshot_after, error *error) {
#ifdef ZNEAR_CLUSTER
    const options *given = server->options;
    cluster_options options = {.urls = given->cluster,
                               .name = given->cluster_name != NULL ? given->cluster_name : "znear",
                               .credentials_file = given->cluster_credentials,
                               .ca_file = given->cluster_ca,
                               .system_credentials_file = given->cluster_system_credentials,
                               .patience_us = (int64_t)or_default(given->cluster_timeout, 60) * 1000000,
                               .backup = given->restore,
                               .shard = given->shard_number,
                               .shards = given->shard_count,
                               .log_copies = or_default(given->log_copies, 3),
                               .insecure = given->insecure,
                               .allow_unsynced_log = given->allow_unsynced_log,
                               .vfs = server->vfs,
                               .snapshot_after = snapshot_after,
                               .limits = server->network.service.limits};
    if (!cluster_open(&server->database, &options, error)) return false;
    log_info("serving shard %zu of %zu in the cluster '%s'", options.shard, options.shards, options.name);
    return true;
#else
    (void)server;
    (void)snapshot_after;
    return FAIL(error, UNSUPPORTED, "this zneard was built without NATS, and cannot join a cluster");
#endif
}

static bool open_database(server *server, error *error) {
    const limits *limits = &server->network.service.limits;
    database_options options = {server->vfs, limits->memory, or_default(server->options->snapshot_after, 32 << 20),
                                limits->threads};
    if (server->options->cluster != NULL) return join_cluster(server, options.snapshot_after, error);
    struct error cause;
    if (database_open(&server->database, &options, &cause)) return true;
    if (cause.code != CODE(INVALID)) {
        *error = cause;
        return false;
    }
    return FAIL(
        error, INVALID,
        "%s. Nothing was changed. Restore a backup, or save the rest with: zneard --repair %s --data NEW-FOLDER",
        cause.message, server->vfs->path);
}

/* Tells systemd that recovery is over, so that services ordered after this one find it answering. */
static void announce_readiness(void) {
    static const char ready[] = "READY=1";
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un manager = {.sun_family = AF_UNIX};
    size_t length = path != NULL ? strlen(path) : 0;
    if (length == 0 || length > sizeof manager.sun_path) return;
    memcpy(manager.sun_path, path, length);
    if (path[0] == '@') manager.sun_path[0] = '\0'; /* an abstract name */
    int sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
    if (sender < 0 || sendto(sender, ready, strlen(ready), 0, (struct sockaddr *)&manager, size) < 0)
        log_at(LEVEL_WARNING, "cannot tell the service manager at %s: %s", path, strerror(errno));
    if (sender >= 0) close(sender);
}

/* A process gets another parent only when every thread of the first has ended, whatever children that has forked. */
static bool is_orphaned(const options *options) {
    return options->parent != 0 && options->parent != (uint64_t)getppid();
}

/* Accepts connections until a signal says stop, or the parent has ended. */
static void attend(server *server, int signals) {
    enum { PARENT_CHECK_MS = 100 };

    struct pollfd watched[1 + MAX_PORTS * MAX_LISTEN_SOCKETS] = {{.fd = signals, .events = POLLIN}};
    size_t count = 1;
    for (const listener *port = server->ports; port < server->ports + server->port_count; port++)
        for (size_t i = 0; i < port->count; i++) watched[count++] = (struct pollfd){port->sockets[i], POLLIN};
    while (!is_orphaned(server->options)) {
        poll(watched, count, server->options->parent != 0 ? PARENT_CHECK_MS : -1);
        for (size_t i = 0; i < server->port_count; i++)
            listener_accept(&server->ports[i], &server->network, server->workers, server->worker_count);
        struct signalfd_siginfo signal;
        error error;
        if (read(signals, &signal, sizeof signal) != sizeof signal) continue;
        if (signal.ssi_signo != SIGHUP) return;
        if (load_secrets(server, &error))
            log_info("reloaded the tokens and the certificate");
        else
            log_at(LEVEL_ERROR, "kept what was loaded before: %s", error.message);
    }
    log_info("process %" PRIu64 " is not the parent any more", server->options->parent);
}

static bool run_workers(server *server, size_t count, int signals, error *error) {
    server->workers = calloc(count, sizeof *server->workers);
    bool good = server->workers != NULL || FAIL_MEMORY(error);
    while (good && server->worker_count < count)
        server->worker_count += good = worker_start(&server->workers[server->worker_count], &server->network, error);
    good = good && start_ports(server, error);
    if (good) {
        const char *place = server->options->cluster != NULL ? "a cluster"
                            : server->vfs != NULL            ? server->vfs->path
                                                             : "memory only";
        log_info("znear %s is listening on %s (%zu indexes in %s%s%s)", znear_version(), server->ports[0].address,
                 catalog_count(&server->database.catalog), place, server->network.tls != NULL ? ", TLS" : "",
                 server->tokens.required ? ", tokens" : "");
        announce_readiness();
        attend(server, signals);
    }
    close_ports(server);
    for (size_t i = 0; i < server->worker_count; i++) worker_stop(&server->workers[i]);
    for (size_t i = 0; i < server->worker_count; i++) worker_join(&server->workers[i]);
    return good;
}

/* Every thread inherits the mask, so these signals arrive only through the descriptor. */
static int watch_signals(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
}

/* A bad ZNEAR_KERNEL would otherwise show as every logged index being refused. */
static bool check_engine(error *error) {
    znear_index *index;
    bool works = check_status(znear_index_new(&(znear_config){.dimension = 1}, &index), error);
    znear_index_free(index);
    return works;
}

static bool serve(server *server, error *error) {
    const options *options = server->options;
    size_t threads = or_default(options->threads, machine_cores());
    server->tokens.required = options->token_file != NULL;
    server->network.service = (service){&server->database, &server->tokens, choose_limits(options, threads)};
    server->network.tls = options->tls_cert != NULL ? &server->tls : NULL;
    int signals = watch_signals();
    if (signals < 0) return FAIL(error, UNAVAILABLE, "cannot watch for signals: %s", strerror(errno));
    server->wrongly_set_up = !load_secrets(server, error);
    bool opened = !server->wrongly_set_up && bind_ports(server, error) && start_http(server, threads, error) &&
                  open_folder(server, error) && open_database(server, error);
    bool served = opened && run_workers(server, threads, signals, error) &&
                  database_health(&server->database, error) != BACKEND_FAILED;
    close_ports(server); /* A start that failed must not leave its socket's file. */
    http_stop(server->http);
    if (opened) database_close(&server->database);
    free(server->workers);
    if (served) log_info("stopped");
    return served;
}

int main(int argc, char **argv) {
    setlocale(LC_CTYPE, "C.UTF-8");
    memory_set_priority(MEMORY_VITAL); /* Recovery loads all the data, whatever the limit. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    setenv("UV_THREADPOOL_SIZE", "64", false); /* Enough that long queries share the cores and do not queue. */

    options options;
    error error;
    int status = 0;
    if (!options_read(&options, argc, argv, &error)) {
        fprintf(stderr, "zneard: %s; see zneard --help\n", error.message);
        status = EXIT_WRONG_SETUP;
    } else if (options.help) {
        options_print_help();
    } else if (options.version) {
        printf("zneard %s\n", znear_version());
    } else {
        server server = {.options = &options, .tokens = TOKENS_NONE, .tls = TLS_CONTEXT_NONE};
        status = check_engine(&error) && (options.repair != NULL ? repair : serve)(&server, &error) ? 0 : 1;
        if (server.wrongly_set_up) status = EXIT_WRONG_SETUP;
        if (status != 0) log_at(LEVEL_ERROR, "%s", error.message);
        if (server.vfs != NULL) server.vfs->free(server.vfs);
        tokens_destroy(&server.tokens);
        tls_context_destroy(&server.tls);
    }
    options_release(&options);
    return status;
}
