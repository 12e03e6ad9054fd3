/* The two ends of an inspected route's TLS. Each is set up when it is first wanted. */
#pragma once

#include <openssl/ssl.h>

/* These give NULL, with an error, if they fail. */
SSL *tls_towards_box(const char *host);    /* as that host, under the run's authority */
SSL *tls_towards_origin(const char *host); /* which must prove that it is that host */

/* Why a handshake has just failed, in OpenSSL's own words and none of the peer's. */
const char *tls_fault(const SSL *tls);
