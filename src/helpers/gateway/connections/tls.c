#include "helpers/gateway/connections/tls.h"

#include "helpers/gateway/config.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

#include <glob.h>
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/param_build.h>
#include <openssl/x509v3.h>

enum { CERTIFICATES_KEPT = 32 };

/* For ALPN: each name after its length. */
#define HTTP2 "\x02h2"
#define HTTP1 "\x08http/1.1"

const char *tls_error(const SSL *tls)
{
    long verification = tls ? SSL_get_verify_result(tls) : X509_V_OK;
    const char *reason = ERR_reason_error_string(ERR_peek_error());

    ERR_clear_error();
    return verification != X509_V_OK ? X509_verify_cert_error_string(verification)
                                : reason ?: "the connection was closed";
}

static SSL *fail_setup(SSL *tls)
{
    (void)fail("cannot set up TLS: %s", tls_error(NULL));
    SSL_free(tls);
    return NULL;
}

static SSL_CTX *new_context(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);

    if (!context)
        return NULL;
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    return context;
}

/* Towards the box */

static EVP_PKEY *import_key(const struct key_pair *pair)
{
    OSSL_PARAM_BLD *parts = allocated(OSSL_PARAM_BLD_new());
    BIGNUM *private = allocated(BN_bin2bn(pair->private, sizeof pair->private, NULL));
    EVP_PKEY_CTX *importer = EVP_PKEY_CTX_new_from_name(NULL, "EC", NULL);
    EVP_PKEY *key = NULL;

    OSSL_PARAM_BLD_push_utf8_string(parts, OSSL_PKEY_PARAM_GROUP_NAME, "P-256", 0);
    OSSL_PARAM_BLD_push_octet_string(parts, OSSL_PKEY_PARAM_PUB_KEY, pair->public,
                                     sizeof pair->public);
    OSSL_PARAM_BLD_push_BN(parts, OSSL_PKEY_PARAM_PRIV_KEY, private);

    OSSL_PARAM *list = allocated(OSSL_PARAM_BLD_to_param(parts));
    if (importer && EVP_PKEY_fromdata_init(importer) > 0)
        EVP_PKEY_fromdata(importer, &key, EVP_PKEY_KEYPAIR, list);
    OSSL_PARAM_free(list);
    EVP_PKEY_CTX_free(importer);
    BN_clear_free(private);
    OSSL_PARAM_BLD_free(parts);
    return key;
}

static X509 *certificate_for(const char *host, const struct key_pair *key)
{
    static struct {
        char *host;
        X509 *certificate;
    } kept[CERTIFICATES_KEPT];
    static size_t made;

    for (size_t i = 0; i < COUNT(kept); i++)
        if (kept[i].host && text_is(kept[i].host, host))
            return kept[i].certificate;

    struct certificate fresh = certificate_of_host(&config.authority, host, key);
    size_t oldest = made++ % COUNT(kept);
    free(kept[oldest].host);
    X509_free(kept[oldest].certificate);
    kept[oldest].host = xstrdup(host);
    return kept[oldest].certificate =
               d2i_X509(NULL, &(const unsigned char *){fresh.der}, (long)fresh.length);
}

static int choose_protocol(SSL *tls __attribute__((unused)), const unsigned char **chosen,
                           unsigned char *length, const unsigned char *offered, unsigned count,
                           void *unused __attribute__((unused)))
{
    static const unsigned char known[] = HTTP2 HTTP1 "\x08http/1.0";

    return SSL_select_next_proto((unsigned char **)chosen, length, known, sizeof known - 1, offered,
                                 count) == OPENSSL_NPN_NEGOTIATED
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_ALERT_FATAL;
}

SSL *tls_for_box(const char *host)
{
    static SSL_CTX *context;
    static struct key_pair pair;
    static EVP_PKEY *key;

    if (!context && (context = new_context(TLS_server_method()))) {
        /* The fastest on a processor with AES instructions; this hop never leaves the machine. */
        SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256");
        SSL_CTX_set_num_tickets(context, 0);
        SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
        key_pair_make(&pair);
        key = import_key(&pair);
        explicit_bzero(pair.private, sizeof pair.private);
    }

    SSL *tls = key ? SSL_new(context) : NULL;
    if (!tls || !SSL_use_certificate(tls, certificate_for(host, &pair)) ||
        !SSL_use_PrivateKey(tls, key))
        return fail_setup(tls);
    SSL_set_accept_state(tls);
    return tls;
}

/* Towards the origin */

/*
 * Loading all the system's roots takes ten times as long as a box's start, so each is looked up by
 * its hash when needed. Where the system keeps only a bundle, the folder may still have a few.
 */
static bool trust_system(SSL_CTX *context)
{
    enum { HASHED_LEAST = 32 };
    AUTO_FREE char *by_hash = path_join(X509_get_default_cert_dir(), "*.0");
    SCOPED(globfree) glob_t found = {0};

    return glob(by_hash, GLOB_NOSORT, NULL, &found) == 0 && found.gl_pathc >= HASHED_LEAST
               ? SSL_CTX_set_default_verify_dir(context)
               : SSL_CTX_set_default_verify_paths(context);
}

static void trust_more(SSL_CTX *context, const char *roots)
{
    BIO *text = allocated(BIO_new_mem_buf(roots, -1));

    for (X509 *root; (root = PEM_read_bio_X509(text, NULL, NULL, NULL)); X509_free(root))
        X509_STORE_add_cert(SSL_CTX_get_cert_store(context), root);
    ERR_clear_error();
    BIO_free(text);
}

static bool expect_host(SSL *tls, const char *host)
{
    SSL_set_hostflags(tls, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    if (host_is_address(host))
        return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), host);
    return SSL_set1_host(tls, host) && SSL_set_tlsext_host_name(tls, host);
}

static int note_certificate_request(SSL *tls, void *unused __attribute__((unused)))
{
    *(bool *)SSL_get_app_data(tls) = true;
    return 1;
}

SSL *tls_for_server(const char *host, bool offers_http2, bool *wants_certificate)
{
    static SSL_CTX *context;
    const char *offer = offers_http2 ? HTTP2 HTTP1 : HTTP1;

    if (!context && (context = new_context(TLS_client_method()))) {
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
        SSL_CTX_set_cert_cb(context, note_certificate_request, NULL);
        trust_system(context);
        trust_more(context, config.roots ?: "");
    }

    SSL *tls = context ? SSL_new(context) : NULL;
    if (!tls || !expect_host(tls, host) ||
        SSL_set_alpn_protos(tls, (const unsigned char *)offer, (unsigned)strlen(offer)) != 0)
        return fail_setup(tls);
    SSL_set_app_data(tls, wants_certificate);
    SSL_set_connect_state(tls);
    return tls;
}

bool tls_chose_http2(const SSL *tls)
{
    const unsigned char *name;
    unsigned length = 0;

    if (tls)
        SSL_get0_alpn_selected(tls, &name, &length);
    return length == strlen("h2") && memcmp(name, "h2", length) == 0;
}
