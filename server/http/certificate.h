/* libmicrohttpd speaks TLS through GnuTLS. Each handshake is given a copy of what the binary port would present, so
 * that a certificate is loaded, checked and replaced in one place. */
#pragma once

#include <gnutls/abstract.h>

#include "net/tls_context.h"

/* GnuTLS gives the callback no context of ours, so there is one identity for the process. */
gnutls_certificate_retrieve_function3 *certificate_callback(tls_context *identity);
