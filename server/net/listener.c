#include "net/listener.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "address.h"

static in_port_t *port_of(struct sockaddr *address) {
    return address->sa_family == AF_INET ? &((struct sockaddr_in *)address)->sin_port
                                         : &((struct sockaddr_in6 *)address)->sin6_port;
}

/* Returns 0 or an errno. Once *port is known, every address gets the same. */
static int bind_one(listener *listener, const struct addrinfo *found, in_port_t *port) {
    if (*port != 0) *port_of(found->ai_addr) = *port;
    socklen_t size = found->ai_addrlen;
    int bound = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (bound < 0) return errno;
    if (setsockopt(bound, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(bound, found->ai_addr, size) != 0 || getsockname(bound, found->ai_addr, &size) != 0) {
        int errnum = errno;
        close(bound);
        return errnum;
    }
    *port = *port_of(found->ai_addr);
    listener->sockets[listener->count++] = bound;
    listener->loopback &= address_is_loopback(found->ai_addr);
    return 0;
}

static bool repeats(const struct addrinfo *first, const struct addrinfo *each) {
    for (; first != each; first = first->ai_next)
        if (first->ai_addrlen == each->ai_addrlen && memcmp(first->ai_addr, each->ai_addr, each->ai_addrlen) == 0)
            return true;
    return false;
}

/* Whether the file is a socket that no process holds. A server that is still recovering refuses a stream just as a dead
 * one does, so the probe is a datagram socket, to which any live server answers EPROTOTYPE. */
static bool is_stale(const struct sockaddr_un *file) {
    struct stat status;
    if (lstat(file->sun_path, &status) != 0 || !S_ISSOCK(status.st_mode)) return false;
    int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (probe < 0) return false;
    bool stale = connect(probe, (const struct sockaddr *)file, sizeof *file) != 0 && errno == ECONNREFUSED;
    close(probe);
    return stale;
}

static bool bind_unix(listener *listener, const struct sockaddr_un *file, error *error) {
    snprintf(listener->address, sizeof listener->address, "unix:%s", file->sun_path);
    if (is_stale(file)) unlink(file->sun_path);
    int bound = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (bound >= 0) listener->sockets[listener->count++] = bound;
    /* The file is made with the socket's mode, so it is never open to others. */
    if (bound < 0 || fchmod(bound, S_IRUSR | S_IWUSR) != 0 ||
        bind(bound, (const struct sockaddr *)file, sizeof *file) != 0)
        return FAIL(error, UNAVAILABLE, "cannot listen on %s: %s", listener->address, strerror(errno));
    listener->file = *file;
    return true;
}

bool listener_bind(listener *listener, const char *text, const protocol *protocol, error *error) {
    *listener = (struct listener){.loopback = true, .protocol = protocol};
    address address;
    struct addrinfo *found;
    if (!address_parse_any(text, strlen(text), &address))
        return FAIL(error, INVALID, "'%s' is not " ADDRESS_FORMS, text);
    if (address_is_unix(&address)) return bind_unix(listener, &address.file, error);
    int errnum = address_resolve(&address, &found);
    if (errnum != 0) return FAIL(error, INVALID, "cannot listen on %s: %s", text, gai_strerror(errnum));
    in_port_t port = 0;
    bool fatal = false;
    for (struct addrinfo *each = found; each != NULL && !fatal && listener->count < MAX_LISTEN_SOCKETS;
         each = each->ai_next) {
        if (port != 0) *port_of(each->ai_addr) = port;
        errnum = repeats(found, each) ? 0 : bind_one(listener, each, &port);
        fatal =
            errnum != 0 && errnum != EAFNOSUPPORT && errnum != EADDRNOTAVAIL; /* localhost may name an IPv6 we lack */
    }
    freeaddrinfo(found);
    bool six = strchr(address.host, ':') != NULL;
    snprintf(listener->address, sizeof listener->address, "%s%s%s:%d", six ? "[" : "", address.host, six ? "]" : "",
             ntohs(port));
    return (!fatal && listener->count > 0) ||
           FAIL(error, UNAVAILABLE, "cannot listen on %s: %s", text, strerror(errnum));
}

bool listener_start(listener *listener, error *error) {
    for (size_t i = 0; i < listener->count; i++)
        if (listen(listener->sockets[i], SOMAXCONN) != 0)
            return FAIL(error, UNAVAILABLE, "cannot listen on %s: %s", listener->address, strerror(errno));
    return true;
}

void listener_close(listener *listener) {
    /* The file goes first: once the socket is closed, the next server may put its own there. */
    if (listener->file.sun_family == AF_UNIX) unlink(listener->file.sun_path);
    listener->file = (struct sockaddr_un){0};
    while (listener->count > 0) close(listener->sockets[--listener->count]);
}

static void refuse_client(const listener *listener, const network *network, int socket) {
    error error;
    bytes refusal = {0};
    set_error(&error, CODE(LIMIT), "the server has its %zu connections", network->service.limits.connections);
    if (listener->protocol == NULL)
        bytes_append(&refusal, listener->refusal, strlen(listener->refusal));
    else
        listener->protocol->write_refusal(&refusal, &error);
    if (network->tls == NULL && refusal.size > 0) send(socket, refusal.data, refusal.size, MSG_NOSIGNAL);
    bytes_release(&refusal);
    close(socket);
}

void listener_accept(listener *listener, network *network, worker *workers, size_t worker_count) {
    enum { BURST = 256, PAUSE_US = 10000, UNIX_BUFFER_BYTES = 1 << 20 };

    for (size_t i = 0; i < listener->count; i++) {
        for (int taken = 0; taken < BURST; taken++) {
            int socket = accept4(listener->sockets[i], NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
            if (socket < 0) {
                if (errno != EAGAIN && errno != ECONNABORTED) usleep(PAUSE_US); /* Out of descriptors; do not spin. */
                break;
            }
            if (network->connections >= network->service.limits.connections) {
                refuse_client(listener, network, socket);
            } else {
                if (listener->file.sun_family == AF_UNIX) /* TCP widens its own. */
                    setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &(int){UNIX_BUFFER_BYTES}, sizeof(int));
                network->connections++;
                worker_adopt(&workers[listener->dealt++ % worker_count], socket, listener->protocol);
            }
        }
    }
}
