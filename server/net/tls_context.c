#include "net/tls_context.h"

static bool refuse_tls(const char *what, const char *path, error *error) {
    return FAIL(error, INVALID, "cannot use the %s %s: %s", what, path, tls_error());
}

/* Each offered name follows a byte with its length. */
static int choose_protocol(SSL *tls, const uint8_t **chosen, uint8_t *chosen_size, const uint8_t *offered,
                           unsigned size, void *unused) {
    (void)unused;
    const char *name = SSL_get_app_data(tls);
    if (name == NULL) return SSL_TLSEXT_ERR_NOACK;
    for (size_t at = 0; at < size && at + offered[at] < size; at += 1 + (size_t)offered[at]) {
        if (offered[at] != strlen(name) || memcmp(offered + at + 1, name, offered[at]) != 0) continue;
        *chosen = offered + at + 1;
        *chosen_size = offered[at];
        return SSL_TLSEXT_ERR_OK;
    }
    return SSL_TLSEXT_ERR_ALERT_FATAL;
}

static bool configure(SSL_CTX *context, const char *certificate, const char *key, error *error) {
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    SSL_CTX_set_default_passwd_cb_userdata(context, ""); /* An encrypted key fails, and asks no terminal. */
    if (SSL_CTX_use_certificate_chain_file(context, certificate) != 1)
        return refuse_tls("certificate", certificate, error);
    return (SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) == 1 &&
            SSL_CTX_check_private_key(context) == 1) ||
           refuse_tls("key", key, error);
}

bool tls_context_load(tls_context *identity, const char *certificate, const char *key, error *error) {
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    bool good = context == NULL ? FAIL_MEMORY(error) : configure(context, certificate, key, error);
    if (good) {
        pthread_mutex_lock(&identity->lock);
        SSL_CTX *old = identity->context;
        identity->context = context;
        context = old;
        pthread_mutex_unlock(&identity->lock);
    }
    SSL_CTX_free(context);
    return good;
}

void tls_context_destroy(tls_context *identity) {
    SSL_CTX_free(identity->context);
}

SSL *tls_accept(tls_context *identity, const char *alpn) {
    pthread_mutex_lock(&identity->lock);
    SSL *tls = tls_new(identity->context);
    pthread_mutex_unlock(&identity->lock);
    if (tls == NULL) return NULL;
    SSL_set_accept_state(tls);
    if (SSL_set_app_data(tls, alpn) == 1) return tls;
    SSL_free(tls);
    return NULL;
}
