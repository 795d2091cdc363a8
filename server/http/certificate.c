#include "http/certificate.h"

static tls_context *presented;

static bool copy_certificate(const X509 *certificate, gnutls_pcert_st *copy) {
    uint8_t *encoded = NULL;
    int size = i2d_X509(certificate, &encoded);
    bool copied = size > 0 && gnutls_pcert_import_x509_raw(copy, &(gnutls_datum_t){encoded, (unsigned)size},
                                                           GNUTLS_X509_FMT_DER, 0) == 0;
    OPENSSL_free(encoded);
    return copied;
}

static bool copy_key(const EVP_PKEY *key, gnutls_privkey_t copy) {
    uint8_t *encoded = NULL;
    PKCS8_PRIV_KEY_INFO *wrapped = EVP_PKEY2PKCS8(key);
    int size = wrapped != NULL ? i2d_PKCS8_PRIV_KEY_INFO(wrapped, &encoded) : 0;
    bool copied = size > 0 && gnutls_privkey_import_x509_raw(copy, &(gnutls_datum_t){encoded, (unsigned)size},
                                                             GNUTLS_X509_FMT_DER, NULL, GNUTLS_PKCS_PLAIN) == 0;
    OPENSSL_clear_free(encoded, (size_t)MAX(size, 0));
    PKCS8_PRIV_KEY_INFO_free(wrapped);
    return copied;
}

static bool copy_identity(SSL *source, gnutls_pcert_st **chain, unsigned *length, gnutls_privkey_t *key) {
    STACK_OF(X509) *issuers = NULL;
    SSL_get0_chain_certs(source, &issuers);
    unsigned wanted = 1 + (issuers != NULL ? (unsigned)sk_X509_num(issuers) : 0);
    *chain = gnutls_calloc(wanted, sizeof **chain);
    *length = 0;
    *key = NULL;
    bool good = *chain != NULL && gnutls_privkey_init(key) == 0 && copy_key(SSL_get_privatekey(source), *key);
    while (good && *length < wanted) {
        const X509 *next = *length == 0 ? SSL_get_certificate(source) : sk_X509_value(issuers, (int)*length - 1);
        *length += good = copy_certificate(next, &(*chain)[*length]);
    }
    if (good) return true;
    while (*length > 0) gnutls_pcert_deinit(&(*chain)[--*length]);
    gnutls_free(*chain);
    if (*key != NULL) gnutls_privkey_deinit(*key);
    return false;
}

static int retrieve(gnutls_session_t session, const struct gnutls_cert_retr_st *wish, gnutls_pcert_st **chain,
                    unsigned *length, gnutls_ocsp_data_st **staples, unsigned *staple_count, gnutls_privkey_t *key,
                    unsigned *flags) {
    (void)session;
    (void)wish;
    SSL *source = tls_accept(presented, NULL);
    bool copied = source != NULL && copy_identity(source, chain, length, key);
    SSL_free(source);
    *staples = NULL;
    *staple_count = 0;
    *flags = GNUTLS_CERT_RETR_DEINIT_ALL;
    return copied ? 0 : -1;
}

gnutls_certificate_retrieve_function3 *certificate_callback(tls_context *identity) {
    presented = identity;
    return retrieve;
}
