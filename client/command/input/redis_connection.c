#include "input/redis_connection.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <signal.h>
#include <unistd.h>

#include "base/messages.h"

enum { CONNECT_SECONDS = 10, REPLY_SECONDS = 120, READ_BYTES = 64 << 10 };

#define FAIL(self, ...) (snprintf((self)->error, sizeof(self)->error, __VA_ARGS__), false)

static bool fail_transport(redis_connection *self) {
    const char *reason = self->tls != NULL ? ERR_reason_error_string(ERR_peek_last_error()) : NULL;
    if (reason != NULL) return FAIL(self, "TLS failed: %s", reason);
    if (errno == EAGAIN) return FAIL(self, "the server did not answer in time");
    return FAIL(self, "the server closed the connection%s",
                self->tls == NULL ? "; if it speaks TLS, use rediss://" : "");
}

static bool start_tls(redis_connection *self, const char *host) {
    SSL_CTX *settings = SSL_CTX_new(TLS_client_method());
    if (settings != NULL && SSL_CTX_set_default_verify_paths(settings) == 1) self->tls = SSL_new(settings);
    SSL_CTX_free(settings);
    if (self->tls == NULL) return FAIL(self, "cannot start TLS");
    SSL_set_verify(self->tls, SSL_VERIFY_PEER, NULL);
    bool is_address = X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(self->tls), host) == 1;
    ERR_clear_error();
    if ((is_address || (SSL_set1_host(self->tls, host) == 1 && SSL_set_tlsext_host_name(self->tls, host) == 1)) &&
        SSL_set_fd(self->tls, self->context->fd) == 1 && SSL_connect(self->tls) == 1)
        return true;
    long verdict = SSL_get_verify_result(self->tls);
    return verdict == X509_V_OK ? fail_transport(self)
                                : FAIL(self, "its certificate is not trusted: %s; SSL_CERT_FILE may name its authority",
                                       X509_verify_cert_error_string(verdict));
}

static bool send_all(redis_connection *self, const char *bytes, int size) {
    for (ssize_t sent; size > 0; bytes += sent, size -= (int)sent) {
        sent = self->tls != NULL ? SSL_write(self->tls, bytes, size) : write(self->context->fd, bytes, (size_t)size);
        if (sent <= 0) return fail_transport(self);
    }
    return true;
}

static bool receive(redis_connection *self, void **reply) {
    char bytes[READ_BYTES];
    while (redisReaderGetReply(self->reader, reply) == REDIS_OK) {
        if (*reply != NULL) return true;
        ssize_t size =
            self->tls != NULL ? SSL_read(self->tls, bytes, READ_BYTES) : read(self->context->fd, bytes, READ_BYTES);
        if (size <= 0) return fail_transport(self);
        redisReaderFeed(self->reader, bytes, (size_t)size);
    }
    return FAIL(self, "the server does not speak the Redis protocol: %s", self->reader->errstr);
}

/* The reply may be an error. */
static redisReply *exchange(redis_connection *self, const text *words, size_t count) {
    const char **starts = allocate(count, sizeof *starts);
    size_t *sizes = allocate(count, sizeof *sizes);
    for (size_t i = 0; i < count; i++) {
        starts[i] = words[i].bytes;
        sizes[i] = words[i].size;
    }
    char *command;
    int size = (int)redisFormatCommandArgv(&command, (int)count, starts, sizes);
    if (size < 0) fail("out of memory");
    void *reply = NULL;
    errno = 0;
    if (send_all(self, command, size)) receive(self, &reply);
    redisFreeCommand(command);
    free(starts);
    free(sizes);
    return reply;
}

redisReply *redis_call(redis_connection *self, const text *words, size_t count) {
    redisReply *reply = exchange(self, words, count);
    if (reply == NULL || reply->type != REDIS_REPLY_ERROR) return reply;
    bool needs_password = starts_with(reply->str, "NOAUTH");
    (void)FAIL(self, "%.300s%s", reply->str,
               needs_password ? " Give the password in the URL or in REDISCLI_AUTH." : "");
    freeReplyObject(reply);
    return NULL;
}

/* The server's own words are left out, since they may quote the password. */
static bool authenticate(redis_connection *self, text user, text password) {
    text words[] = {znear_client_text_of("AUTH"), user.size > 0 ? user : password, password};
    redisReply *reply = exchange(self, words, user.size > 0 ? 3 : 2);
    if (reply == NULL) return false;
    bool accepted = reply->type != REDIS_REPLY_ERROR;
    freeReplyObject(reply);
    return accepted || FAIL(self, "the server did not accept the password");
}

static bool select_database(redis_connection *self, text database) {
    redisReply *reply = redis_call(self, (text[]){znear_client_text_of("SELECT"), database}, 2);
    if (reply == NULL) return false;
    freeReplyObject(reply);
    return true;
}

bool redis_connect(redis_connection *self, const redis_url *url) {
    signal(SIGPIPE, SIG_IGN); /* OpenSSL writes to the socket in a way that would raise it. */
    self->context = redisConnectWithTimeout(url->host, url->port, (struct timeval){CONNECT_SECONDS});
    self->reader = redisReaderCreate();
    if (self->context == NULL || self->reader == NULL) fail("out of memory");
    if (self->context->err != 0) return FAIL(self, "cannot connect: %s", self->context->errstr);
    redisSetTimeout(self->context, (struct timeval){CONNECT_SECONDS});
    if (url->tls && !start_tls(self, url->host)) return false;
    redisSetTimeout(self->context, (struct timeval){REPLY_SECONDS});
    const char *variable = getenv("REDISCLI_AUTH");
    text password = url->password.size == 0 && variable != NULL ? znear_client_text_of(variable) : url->password;
    return (password.size == 0 || authenticate(self, url->user, password)) &&
           (url->database.size == 0 || select_database(self, url->database));
}

void redis_close(redis_connection *self) {
    SSL_free(self->tls);
    if (self->reader != NULL) redisReaderFree(self->reader);
    if (self->context != NULL) {
        redisFree(self->context);
        signal(SIGPIPE, SIG_DFL);
    }
    self->tls = NULL;
    self->reader = NULL;
    self->context = NULL;
}
