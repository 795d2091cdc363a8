#include "tls.h"

#include <openssl/err.h>
#include <sys/param.h>

enum { RECORD_BYTES = 16 << 10 };

SSL *tls_new(SSL_CTX *context) {
    SSL *tls = SSL_new(context);
    if (tls == NULL) return NULL;
    SSL_set_bio(tls, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    if (SSL_get_rbio(tls) != NULL && SSL_get_wbio(tls) != NULL) return tls;
    SSL_free(tls);
    return NULL;
}

const char *tls_error(void) {
    unsigned long error = ERR_peek_error();
    const char *reason = ERR_SYSTEM_ERROR(error) ? strerror(ERR_GET_REASON(error)) : ERR_reason_error_string(error);
    ERR_clear_error();
    return reason != NULL ? reason : "unknown error";
}

tls_state tls_receive(SSL *tls, const void *data, size_t size, bytes *plain) {
    ERR_clear_error();
    if (BIO_write(SSL_get_rbio(tls), data, (int)size) != (int)size) return TLS_FAILED;
    for (;;) {
        uint8_t record[RECORD_BYTES];
        int got = SSL_read(tls, record, sizeof record);
        if (got <= 0) {
            int cause = SSL_get_error(tls, got);
            return cause == SSL_ERROR_WANT_READ ? TLS_OPEN : cause == SSL_ERROR_ZERO_RETURN ? TLS_ENDED : TLS_FAILED;
        }
        bytes_append(plain, record, (size_t)got);
    }
}

static void drain(SSL *tls, bytes *wire) {
    size_t size = BIO_ctrl_pending(SSL_get_wbio(tls));
    uint8_t *room = size > 0 ? bytes_room(wire, size) : NULL;
    if (room != NULL) wire->size += (size_t)BIO_read(SSL_get_wbio(tls), room, (int)size);
}

bool tls_send(SSL *tls, bytes *plain, bytes *wire) {
    if (SSL_is_init_finished(tls)) {
        /* A record at a time, since a memory BIO never gives back what it has grown to. */
        for (size_t at = 0; at < plain->size; at += RECORD_BYTES) {
            if (SSL_write(tls, plain->data + at, (int)MIN(plain->size - at, RECORD_BYTES)) <= 0) return false;
            drain(tls, wire);
        }
        plain->size = 0;
    }
    drain(tls, wire);
    return !wire->failed;
}
