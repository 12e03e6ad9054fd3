#include "lib/http/tls.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/http/port_name.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <sys/file.h>

#define LOCAL_FOLDER "tls"
#define LOCAL_CERTIFICATE "localhost.crt"
#define LOCAL_KEY "localhost.key"

enum { DAY_S = 24 * 60 * 60, LOCAL_DAYS = 3650 };

static SSL_CTX *context;

static int choose_protocol(SSL *tls __attribute__((unused)), const unsigned char **chosen,
                           unsigned char *length, const unsigned char *offered, unsigned size,
                           void *unused __attribute__((unused)))
{
    static const unsigned char ours[] = "\x08http/1.1";

    return SSL_select_next_proto((unsigned char **)chosen, length, ours, sizeof ours - 1, offered,
                                 size) == OPENSSL_NPN_NEGOTIATED
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_NOACK;
}

static int fail_with_reason(const char *what, const char *path)
{
    unsigned long error = ERR_get_error();
    const char *reason =
        ERR_SYSTEM_ERROR(error) ? strerror(ERR_GET_REASON(error)) : ERR_reason_error_string(error);

    ERR_clear_error();
    return fail("cannot use the %s in %s: %s", what, path, reason ?: "it is not valid PEM");
}

static bool load_chain(SSL_CTX *made, BIO *pem)
{
    STACK_OF(X509_INFO) *parts = pem ? PEM_X509_INFO_read_bio(pem, NULL, NULL, (void *)"") : NULL;
    bool is_well = true, has_first = false;

    for (int i = 0; i < sk_X509_INFO_num(parts); i++) {
        X509 *certificate = sk_X509_INFO_value(parts, i)->x509;

        if (certificate)
            is_well &= has_first ? SSL_CTX_add1_chain_cert(made, certificate) == 1
                                 : SSL_CTX_use_certificate(made, certificate) == 1;
        has_first |= certificate != NULL;
    }
    sk_X509_INFO_pop_free(parts, X509_INFO_free);
    BIO_free(pem);
    return is_well && has_first;
}

/* The empty password keeps it from prompting. */
static bool load_key(SSL_CTX *made, BIO *pem)
{
    EVP_PKEY *key = pem ? PEM_read_bio_PrivateKey(pem, NULL, NULL, (void *)"") : NULL;
    bool is_well = key && SSL_CTX_use_PrivateKey(made, key) && SSL_CTX_check_private_key(made);

    EVP_PKEY_free(key);
    BIO_free(pem);
    return is_well;
}

/* Takes `made`, and uses it unless `result` is a failure. */
static int take_context(SSL_CTX *made, int result)
{
    if (result < 0) {
        SSL_CTX_free(made);
        return -1;
    }
    SSL_CTX_set_min_proto_version(made, TLS1_2_VERSION);
    SSL_CTX_set_options(made, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(made, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                               SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_cache_mode(made, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_alpn_select_cb(made, choose_protocol, NULL);
    SSL_CTX_free(context);
    context = made;
    return 0;
}

int tls_use_certificate(const char *certificate, const char *key)
{
    SSL_CTX *made = SSL_CTX_new(TLS_server_method());

    return take_context(made, !made ? fail("cannot set up TLS")
                              : !load_chain(made, BIO_new_file(certificate, "re"))
                                  ? fail_with_reason("certificate", certificate)
                              : !load_key(made, BIO_new_file(key, "re"))
                                  ? fail_with_reason("private key", key)
                                  : 0);
}

int tls_use_certificate_in(int certificate, int key)
{
    SSL_CTX *made = SSL_CTX_new(TLS_server_method());
    bool is_well = made && load_chain(made, BIO_new_fd(certificate, BIO_NOCLOSE)) &&
                   load_key(made, BIO_new_fd(key, BIO_NOCLOSE));

    return take_context(made, is_well ? 0 : fail_with_reason("certificate and key", "their files"));
}

/* It is no authority, so whoever trusts it trusts it for these names only. */
static bool describe_local(X509 *certificate, EVP_PKEY *key)
{
    static const char *const extensions[][2] = {
        {"subjectAltName", "DNS:*." LOCAL_DOMAIN ",DNS:" LOCAL_DOMAIN},
        {"basicConstraints", "critical,CA:FALSE"},
        {"extendedKeyUsage", "serverAuth"},
    };
    X509_NAME *name = X509_get_subject_name(certificate);
    bool is_well = X509_set_version(certificate, X509_VERSION_3) &&
                   ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate),
                                           (uint64_t)arc4random() << 31 | arc4random()) &&
                   X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC,
                                              (const unsigned char *)LOCAL_DOMAIN, -1, -1, 0) &&
                   X509_set_issuer_name(certificate, name) &&
                   X509_gmtime_adj(X509_getm_notBefore(certificate), -DAY_S) &&
                   X509_time_adj_ex(X509_getm_notAfter(certificate), LOCAL_DAYS, 0, NULL) &&
                   X509_set_pubkey(certificate, key);

    for (size_t i = 0; is_well && i < COUNT(extensions); i++) {
        X509_EXTENSION *extension =
            X509V3_EXT_nconf(NULL, NULL, extensions[i][0], extensions[i][1]);

        is_well = extension && X509_add_ext(certificate, extension, -1);
        X509_EXTENSION_free(extension);
    }
    return is_well && X509_sign(certificate, key, EVP_sha256());
}

static bool store(int folder, const char *name, BIO *pem)
{
    char *bytes;
    size_t length = (size_t)BIO_get_mem_data(pem, &bytes);

    return replace_file(folder, name, bytes, length) == 0 && BIO_reset(pem) > 0;
}

/* The certificate comes last, so that it is never there without its key. */
static int make_local(int folder)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = X509_new();
    BIO *pem = BIO_new(BIO_s_mem());
    bool is_made = key && certificate && pem && describe_local(certificate, key) &&
                   PEM_write_bio_PrivateKey(pem, key, NULL, NULL, 0, NULL, NULL) &&
                   store(folder, LOCAL_KEY, pem) && PEM_write_bio_X509(pem, certificate) &&
                   store(folder, LOCAL_CERTIFICATE, pem);

    BIO_free(pem);
    X509_free(certificate);
    EVP_PKEY_free(key);
    return is_made ? 0 : fail_errno("cannot make a certificate for " LOCAL_DOMAIN);
}

int tls_use_local_certificate(int state)
{
    AUTO_FD int made = make_beneath(state, LOCAL_FOLDER, 0700);
    AUTO_FD int folder = made < 0 ? -1 : lock_folder(made, "", LOCK_EX);

    if (folder < 0)
        return fail_errno("cannot open " LOCAL_FOLDER " in the state folder");
    if (faccessat(folder, LOCAL_CERTIFICATE, F_OK, 0) < 0 && make_local(folder) < 0)
        return -1;

    AUTO_FD int certificate = open_beneath(folder, LOCAL_CERTIFICATE, O_RDONLY, 0),
                key = open_beneath(folder, LOCAL_KEY, O_RDONLY, 0);
    return tls_use_certificate_in(certificate, key) < 0
               ? fail(LOCAL_FOLDER " in the state folder is damaged; remove it")
               : 0;
}

bool tls_covers_names_in(const char *domain)
{
    AUTO_FREE char *name = xformat("any-port.%s", domain);

    return X509_check_host(SSL_CTX_get0_certificate(context), name, 0, 0, NULL) > 0;
}

bool tls_is_offered(void)
{
    return context;
}

SSL *tls_open(int fd)
{
    SSL *tls = SSL_new(context);

    if (tls && SSL_set_fd(tls, fd)) {
        SSL_set_accept_state(tls);
        return tls;
    }
    SSL_free(tls);
    return NULL;
}

void tls_end(SSL *tls)
{
    if (SSL_is_init_finished(tls))
        SSL_shutdown(tls);
    ERR_clear_error();
}

void tls_close(SSL *tls)
{
    SSL_free(tls);
}

static ssize_t outcome(SSL *tls, struct watch *watch, int moved)
{
    int error = SSL_get_error(tls, moved);

    if (moved > 0)
        return moved;
    ERR_clear_error();
    watch->readable &= error != SSL_ERROR_WANT_READ;
    watch->writable &= error != SSL_ERROR_WANT_WRITE;
    errno = error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE ? EAGAIN : EPROTO;
    return -1;
}

ssize_t tls_read(SSL *tls, struct watch *watch, void *bytes, size_t length)
{
    return outcome(tls, watch, SSL_read(tls, bytes, (int)length));
}

ssize_t tls_write(SSL *tls, struct watch *watch, const void *bytes, size_t length)
{
    return outcome(tls, watch, SSL_write(tls, bytes, length > INT_MAX ? INT_MAX : (int)length));
}
