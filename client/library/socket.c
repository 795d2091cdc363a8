#include "socket.h"

#include <assert.h>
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

/* Sends TLS's close_notify, if that takes no waiting. */
static void end_tls(client_socket *self) {
    if (self->tls == NULL || !SSL_is_init_finished(self->tls) || self->wire.size > 0) return;
    SSL_shutdown(self->tls);
    if (tls_send(self->tls, &(bytes){0}, &self->wire))
        send(self->fd, self->wire.data, self->wire.size, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void client_socket_close(client_socket *self) {
    end_tls(self);
    if (self->fd >= 0) close(self->fd);
    SSL_free(self->tls);
    bytes_release(&self->output);
    bytes_release(&self->input);
    bytes_release(&self->wire);
    *self = (client_socket){.fd = -1};
}

/* Returns the events that came, or 0 at the deadline. */
static int await(int fd, short events, int64_t deadline) {
    struct pollfd watched = {fd, events};
    for (int64_t left; (left = deadline - now_ms()) > 0;)
        if (poll(&watched, 1, (int)MIN(left, INT32_MAX)) > 0) return watched.revents;
    return 0;
}

static status fail_tls(const client_socket *self) {
    long verify_result = SSL_get_verify_result(self->tls);
    if (verify_result == X509_V_OK) return FAIL(UNAVAILABLE, "TLS failed: %s", tls_error());
    return FAIL(UNAUTHENTICATED, "the server's certificate is not trusted: %s",
                X509_verify_cert_error_string(verify_result));
}

status client_socket_flush(client_socket *self) {
    bytes *wire = &self->wire;
    assert(self->sent <= wire->size);
    for (;;) {
        if (self->sent == wire->size) {
            self->sent = wire->size = 0;
            if (wire->capacity > KEPT_BYTES) bytes_release(wire);
            if (self->tls == NULL) {
                bytes spent = *wire;
                *wire = self->output;
                self->output = spent;
            } else if (!tls_send(self->tls, &self->output, wire)) {
                return fail_tls(self);
            }
            if (wire->size == 0) return ZNEAR_CLIENT_OK;
        }
        ssize_t sent =
            TEMP_FAILURE_RETRY(send(self->fd, wire->data + self->sent, wire->size - self->sent, MSG_NOSIGNAL));
        if (sent < 0) return errno == EAGAIN ? ZNEAR_CLIENT_OK : FAIL(UNAVAILABLE, "%s", strerror(errno));
        self->sent += (size_t)sent;
    }
}

/* Reads once. ZNEAR_CLIENT_OK if the socket had bytes, even if they only began a TLS record. */
static status receive(client_socket *self) {
    bytes *input = &self->input;
    assert(self->taken <= input->size);
    if (self->taken >= input->size / 2) {
        bytes_drop_front(input, self->taken);
        self->taken = 0;
    }
    if (input->size == 0 && input->capacity > KEPT_BYTES) bytes_release(input);
    uint8_t *room = bytes_room(input, READ_BYTES);
    if (room == NULL) return FAIL_MEMORY();
    size_t most = self->tls != NULL ? READ_BYTES : input->capacity - input->size, before = input->size;
    ssize_t got = TEMP_FAILURE_RETRY(recv(self->fd, room, most, 0));
    if (got < 0) return errno == EAGAIN ? ZNEAR_CLIENT_AGAIN : FAIL(UNAVAILABLE, "%s", strerror(errno));
    if (got == 0) return FAIL(UNAVAILABLE, "the server closed the connection");
    if (self->tls == NULL) {
        input->size += (size_t)got;
    } else if (tls_receive(self->tls, room, (size_t)got, input) == TLS_FAILED && input->size == before) {
        return fail_tls(self);
    }
    return input->failed ? FAIL_MEMORY() : ZNEAR_CLIENT_OK;
}

status client_socket_exchange(client_socket *self, int64_t deadline) {
    for (size_t unread = self->input.size - self->taken; self->input.size - self->taken == unread;) {
        /* A server that has hung up may have said why, so a failure to send waits until that has been read. */
        status sent = client_socket_flush(self);
        bool blocked = self->sent < self->wire.size;
        if (sent == ZNEAR_CLIENT_OK && deadline != NO_WAIT &&
            await(self->fd, blocked ? POLLIN | POLLOUT : POLLIN, deadline) == 0)
            return ZNEAR_CLIENT_AGAIN;
        status received = receive(self);
        if (received != ZNEAR_CLIENT_AGAIN) TRY(received);
        if (received == ZNEAR_CLIENT_AGAIN && (sent != ZNEAR_CLIENT_OK || deadline == NO_WAIT))
            return sent != ZNEAR_CLIENT_OK ? sent : received;
    }
    return ZNEAR_CLIENT_OK;
}

static status connect_socket(client_socket *self, const struct addrinfo *to, int64_t deadline) {
    self->fd = socket(to->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int error = self->fd < 0 || connect(self->fd, to->ai_addr, to->ai_addrlen) != 0 ? errno : 0;
    if (error == EINPROGRESS && await(self->fd, POLLOUT, deadline) == 0) error = ETIMEDOUT;
    if (error == EINPROGRESS) getsockopt(self->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    if (error != 0) return FAIL(UNAVAILABLE, "%s", strerror(error));
    /* Closing then resets the connection, which tells the server to stop any work for it. */
    setsockopt(self->fd, SOL_SOCKET, SO_LINGER, &(struct linger){true, 0}, sizeof(struct linger));
    setsockopt(self->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return ZNEAR_CLIENT_OK;
}

static status make_context(tls_settings *security) {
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
static status start_tls(client_socket *self, const char *host, tls_settings *security) {
    if (security->context == NULL) TRY(make_context(security));
    if ((self->tls = tls_new(security->context)) == NULL) return FAIL_MEMORY();
    bool numeric = X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(self->tls), host) == 1;
    if (!numeric && (SSL_set1_host(self->tls, host) != 1 || SSL_set_tlsext_host_name(self->tls, host) != 1))
        return FAIL(INVALID, "TLS cannot check the name '%s'", host);
    SSL_connect(self->tls);
    return ZNEAR_CLIENT_OK;
}

static status open_first(client_socket *self, const struct addrinfo *found, const char *host, tls_settings *security,
                         int64_t deadline) {
    status result = ZNEAR_CLIENT_UNAVAILABLE;
    for (const struct addrinfo *each = found; each != NULL && result == ZNEAR_CLIENT_UNAVAILABLE;
         each = each->ai_next) {
        result = connect_socket(self, each, deadline);
        bool secure = security->tls_ca != NULL || (!security->insecure && !address_is_loopback(each->ai_addr));
        if (result == ZNEAR_CLIENT_OK && secure) result = start_tls(self, host, security);
        if (result != ZNEAR_CLIENT_OK) client_socket_close(self);
    }
    return result;
}

status client_socket_open(client_socket *self, const address *address, tls_settings *security, int64_t deadline) {
    if (address_is_unix(address)) {
        struct sockaddr_un file = address->file;
        struct addrinfo only = {.ai_family = AF_UNIX, .ai_addr = (struct sockaddr *)&file, .ai_addrlen = sizeof file};
        return open_first(self, &only, address->host, security, deadline);
    }
    struct addrinfo *found;
    int error = address_resolve(address, &found);
    if (error != 0) return FAIL(UNAVAILABLE, "%s", gai_strerror(error));
    status result = open_first(self, found, address->host, security, deadline);
    freeaddrinfo(found);
    return result;
}
