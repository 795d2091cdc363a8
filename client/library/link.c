#include "link.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

enum { READ_BYTES = 64 << 10, KEPT_BYTES = 4 << 20 };

int64_t now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000 + 1;
}

/* Says that the end is meant, if that takes no waiting. */
static void end_tls(server_link *link) {
    if (link->tls == NULL || !SSL_is_init_finished(link->tls) || link->wire.size > 0) return;
    SSL_shutdown(link->tls);
    if (tls_send(link->tls, &(bytes){0}, &link->wire))
        send(link->socket, link->wire.data, link->wire.size, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void link_close(server_link *link) {
    end_tls(link);
    if (link->socket >= 0) close(link->socket);
    SSL_free(link->tls);
    bytes_release(&link->output);
    bytes_release(&link->input);
    bytes_release(&link->wire);
    *link = (server_link){.socket = -1};
}

/* Returns the events that came, or 0 at the deadline. */
static int await(int socket, short events, int64_t deadline) {
    struct pollfd watched = {socket, events};
    for (int64_t left; (left = deadline - now_ms()) > 0;)
        if (poll(&watched, 1, (int)MIN(left, INT32_MAX)) > 0) return watched.revents;
    return 0;
}

static status fail_tls(const server_link *link) {
    long verdict = SSL_get_verify_result(link->tls);
    if (verdict == X509_V_OK) return FAIL(UNAVAILABLE, "TLS failed: %s", tls_error());
    return FAIL(UNAUTHENTICATED, "the server's certificate is not trusted: %s", X509_verify_cert_error_string(verdict));
}

status link_flush(server_link *link) {
    bytes *wire = &link->wire;
    for (;;) {
        if (link->sent == wire->size) {
            link->sent = wire->size = 0;
            if (wire->capacity > KEPT_BYTES) bytes_release(wire);
            if (link->tls == NULL) {
                bytes spent = *wire;
                *wire = link->output;
                link->output = spent;
            } else if (!tls_send(link->tls, &link->output, wire)) {
                return fail_tls(link);
            }
            if (wire->size == 0) return ZNEAR_CLIENT_OK;
        }
        ssize_t sent =
            TEMP_FAILURE_RETRY(send(link->socket, wire->data + link->sent, wire->size - link->sent, MSG_NOSIGNAL));
        if (sent < 0) return errno == EAGAIN ? ZNEAR_CLIENT_OK : FAIL(UNAVAILABLE, "%s", strerror(errno));
        link->sent += (size_t)sent;
    }
}

/* ZNEAR_CLIENT_OK if the socket had anything, though TLS may keep it. */
static status receive(server_link *link) {
    bytes *input = &link->input;
    if (link->taken >= input->size / 2) {
        bytes_drop_front(input, link->taken);
        link->taken = 0;
    }
    if (input->size == 0 && input->capacity > KEPT_BYTES) bytes_release(input);
    uint8_t *room = bytes_room(input, READ_BYTES);
    if (room == NULL) return FAIL_MEMORY();
    size_t most = link->tls != NULL ? READ_BYTES : input->capacity - input->size, before = input->size;
    ssize_t got = TEMP_FAILURE_RETRY(recv(link->socket, room, most, 0));
    if (got < 0) return errno == EAGAIN ? ZNEAR_CLIENT_AGAIN : FAIL(UNAVAILABLE, "%s", strerror(errno));
    if (got == 0) return FAIL(UNAVAILABLE, "the server closed the connection");
    if (link->tls == NULL) {
        input->size += (size_t)got;
    } else if (tls_receive(link->tls, room, (size_t)got, input) == TLS_FAILED && input->size == before) {
        return fail_tls(link);
    }
    return input->failed ? FAIL_MEMORY() : ZNEAR_CLIENT_OK;
}

status link_exchange(server_link *link, int64_t deadline) {
    for (size_t unread = link->input.size - link->taken; link->input.size - link->taken == unread;) {
        /* A server that has hung up may have said why, so a failure to send waits until that has been read. */
        status sent = link_flush(link);
        bool blocked = link->sent < link->wire.size;
        if (sent == ZNEAR_CLIENT_OK && deadline != NO_WAIT &&
            await(link->socket, blocked ? POLLIN | POLLOUT : POLLIN, deadline) == 0)
            return ZNEAR_CLIENT_AGAIN;
        status received = receive(link);
        if (received != ZNEAR_CLIENT_AGAIN) TRY(received);
        if (received == ZNEAR_CLIENT_AGAIN && (sent != ZNEAR_CLIENT_OK || deadline == NO_WAIT))
            return sent != ZNEAR_CLIENT_OK ? sent : received;
    }
    return ZNEAR_CLIENT_OK;
}

static status connect_socket(server_link *link, const struct addrinfo *to, int64_t deadline) {
    link->socket = socket(to->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int error = link->socket < 0 || connect(link->socket, to->ai_addr, to->ai_addrlen) != 0 ? errno : 0;
    if (error == EINPROGRESS && await(link->socket, POLLOUT, deadline) == 0) error = ETIMEDOUT;
    if (error == EINPROGRESS) getsockopt(link->socket, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    if (error != 0) return FAIL(UNAVAILABLE, "%s", strerror(error));
    /* Closing then resets the connection, which tells the server to stop any work for it. */
    setsockopt(link->socket, SOL_SOCKET, SO_LINGER, &(struct linger){true, 0}, sizeof(struct linger));
    setsockopt(link->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return ZNEAR_CLIENT_OK;
}

static status make_context(link_security *security) {
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    if (context == NULL) return FAIL_MEMORY();
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    const char *path = security->tls_ca;
    if ((path != NULL ? SSL_CTX_load_verify_file(context, path) : SSL_CTX_set_default_verify_paths(context)) != 1) {
        SSL_CTX_free(context);
        return FAIL(INVALID, "cannot read the certificates in %s: %s", path != NULL ? path : "the system's store",
                    tls_error());
    }
    security->context = context;
    return ZNEAR_CLIENT_OK;
}

/* The handshake itself goes on with the first exchange, and nothing is sent in the clear meanwhile. */
static status start_tls(server_link *link, const char *host, link_security *security) {
    if (security->context == NULL) TRY(make_context(security));
    if ((link->tls = tls_new(security->context)) == NULL) return FAIL_MEMORY();
    bool numeric = X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(link->tls), host) == 1;
    if (!numeric && (SSL_set1_host(link->tls, host) != 1 || SSL_set_tlsext_host_name(link->tls, host) != 1))
        return FAIL(INVALID, "TLS cannot check the name '%s'", host);
    SSL_connect(link->tls);
    return ZNEAR_CLIENT_OK;
}

status link_open(server_link *link, const address *address, link_security *security, int64_t deadline) {
    struct addrinfo *found;
    int error = address_resolve(address, &found);
    if (error != 0) return FAIL(UNAVAILABLE, "%s", gai_strerror(error));
    status result = ZNEAR_CLIENT_UNAVAILABLE;
    for (const struct addrinfo *each = found; each != NULL && result == ZNEAR_CLIENT_UNAVAILABLE;
         each = each->ai_next) {
        result = connect_socket(link, each, deadline);
        bool secure = security->tls_ca != NULL || (!security->insecure && !address_is_loopback(each->ai_addr));
        if (result == ZNEAR_CLIENT_OK && secure) result = start_tls(link, address->host, security);
        if (result != ZNEAR_CLIENT_OK) link_close(link);
    }
    freeaddrinfo(found);
    return result;
}
