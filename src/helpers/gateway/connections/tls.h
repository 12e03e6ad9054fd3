/* The two TLS sessions of an inspected connection. Each context is set up when first needed. */
#pragma once

#include <openssl/ssl.h>
#include <stdbool.h>

/* These give NULL, with an error, if they fail. */
SSL *tls_for_box(const char *host); /* as that host, signed by the run's CA */
/* The server must prove that it is that host. The flag is set
                                       if it asks for a certificate. */
SSL *tls_for_server(const char *host, bool offers_http2, bool *wants_certificate);

bool tls_chose_http2(const SSL *tls); /* false for NULL */

/* Why a handshake has just failed, in OpenSSL's own words and none of the peer's. */
const char *tls_error(const SSL *tls);
