/* The two TLS sessions of an inspected connection. Each context is set up when first needed. */
#pragma once

#include <openssl/ssl.h>
#include <stdbool.h>

/* These give NULL, with an error, if they fail. */
SSL *tls_for_box(const char *host); /* as that host, signed by the run's CA */
SSL *tls_for_server(const char *host,
                    bool offers_http2); /* which must prove that it is that host */

bool tls_chose_http2(const SSL *tls); /* false for NULL */

/* Why a handshake has just failed, in OpenSSL's own words and none of the peer's. */
const char *tls_error(const SSL *tls);
