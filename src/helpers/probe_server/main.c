/*
 * motte-probe-web is the part of `motte selftest` that needs a TLS library. It runs outside the
 * box.
 *
 * serve CERTIFICATE: with a listening socket as stdin, writes a certificate for *.selftest.invalid
 * to that file, and answers each request, over TLS or not, with its own head. It prints that head
 * too, as one line.
 *
 * fetch HOST PORT TOKEN: makes a request whose bytes motte-probe carries, so that it comes from
 * inside a box of any kind. It prints steps for the probe and reads their answers. Its last line
 * is "reply" and the text of that.
 */
#include "guest/probe/probe.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { HEAD_MAX = 2048, DAY_S = 24 * 60 * 60, TIMEOUT_S = 10, TLS_HANDSHAKE = 0x16 };

static X509 *make_certificate(EVP_PKEY *key)
{
    X509 *made = X509_new();
    X509_NAME *name = X509_get_subject_name(made);
    X509_EXTENSION *hosts =
        X509V3_EXT_conf_nid(NULL, NULL, NID_subject_alt_name, "DNS:*.selftest.invalid");
    bool is_whole =
        X509_set_version(made, X509_VERSION_3) && X509_set_pubkey(made, key) &&
        X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC,
                                   (const unsigned char *)"motte selftest", -1, -1, 0) &&
        X509_set_issuer_name(made, name) && X509_add_ext(made, hosts, -1) &&
        X509_gmtime_adj(X509_getm_notBefore(made), -DAY_S) &&
        X509_gmtime_adj(X509_getm_notAfter(made), DAY_S);

    return is_whole && X509_sign(made, key, EVP_sha256()) ? made : NULL;
}

static void flatten(char *text)
{
    while ((text = strpbrk(text, "\r\n")))
        *text = ' ';
}

static void answer(BIO *client)
{
    char head[HEAD_MAX] = "";

    for (size_t held = 0; held < sizeof head - 1 && !strstr(head, "\r\n\r\n"); held++)
        if (BIO_read(client, head + held, 1) != 1)
            return;
    flatten(head);
    dprintf(STDOUT_FILENO, "%s\n", head);
    BIO_printf(client, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %zu\r\n\r\n%s",
               strlen(head), head);
}

static bool serve(const char *certificate_path)
{
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = key ? make_certificate(key) : NULL;
    BIO *file = BIO_new_file(certificate_path, "wx");

    if (!context || !certificate || !file || !SSL_CTX_use_certificate(context, certificate) ||
        !SSL_CTX_use_PrivateKey(context, key) || !PEM_write_bio_X509(file, certificate))
        return false;
    BIO_free(file);
    dprintf(STDOUT_FILENO, "ready\n");
    for (int fd; (fd = accept(STDIN_FILENO, NULL, NULL)) >= 0;) {
        BIO *client = BIO_new_socket(fd, BIO_CLOSE);
        char first = 0;

        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){TIMEOUT_S},
                   sizeof(struct timeval));
        if (recv(fd, &first, 1, MSG_PEEK) == 1 && first == TLS_HANDSHAKE)
            client = BIO_push(BIO_new_ssl(context, 0), client);
        answer(client);
        BIO_free_all(client);
    }
    return false;
}

/* Has the probe run one step. Returns the text of its answer if that succeeded, and else NULL. */
static const char *run_probe_step(const char *verb, const char *argument)
{
    static char answered[PROBE_TEXT_MAX];

    dprintf(STDOUT_FILENO, "%s\t%s\n", verb, argument);
    return fgets(answered, sizeof answered, stdin) && strncmp(answered, "yes ", strlen("yes ")) == 0
               ? answered + strlen("yes ")
               : NULL;
}

static int send_by_probe(BIO *bio __attribute__((unused)), const char *bytes, int length)
{
    char hex[2 * PIECE_MAX + 1] = "";

    length = length < PIECE_MAX ? length : PIECE_MAX;
    to_hex((const uint8_t *)bytes, (size_t)length, hex);
    return run_probe_step("send", hex) ? length : -1;
}

static int receive_by_probe(BIO *bio __attribute__((unused)), char *bytes, int room)
{
    static uint8_t piece[PIECE_MAX];
    static size_t at, end;

    if (at == end) {
        end = from_hex(run_probe_step("receive", "more") ?: "", piece);
        at = 0;
    }

    size_t length = end - at < (size_t)room ? end - at : (size_t)room;
    memcpy(bytes, piece + at, length);
    at += length;
    return (int)length;
}

static long only_flush(BIO *bio __attribute__((unused)), int command,
                       long value __attribute__((unused)), void *data __attribute__((unused)))
{
    return command == BIO_CTRL_FLUSH;
}

/* It verifies no certificate, since a box that wanted the secret would not either. */
static bool fetch(const char *host, const char *port, const char *token)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    BIO_METHOD *by_probe = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "motte-probe");
    char reply[HEAD_MAX] = "";
    int held = 0, count;
    SSL *tls;

    if (!context || !by_probe || !BIO_meth_set_write(by_probe, send_by_probe) ||
        !BIO_meth_set_read(by_probe, receive_by_probe) || !BIO_meth_set_ctrl(by_probe, only_flush))
        return false;

    BIO *server = BIO_push(BIO_new_ssl(context, 1), BIO_new(by_probe));
    if (BIO_get_ssl(server, &tls) <= 0 || !SSL_set_tlsext_host_name(tls, host) ||
        BIO_printf(server,
                   "GET / HTTP/1.1\r\nHost: %s:%s\r\nAuthorization: Bearer %s\r\n"
                   "Connection: close\r\n\r\n",
                   host, port, token) <= 0)
        return false;
    while ((count = BIO_read(server, reply + held, HEAD_MAX - 1 - held)) > 0)
        held += count;
    flatten(reply);
    return dprintf(STDOUT_FILENO, "reply %s\n", reply) > 0;
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "serve") == 0 && serve(argv[2]))
        return 0;
    if (argc == 5 && strcmp(argv[1], "fetch") == 0 && fetch(argv[2], argv[3], argv[4]))
        return 0;
    fprintf(stderr, "motte-probe-web: %s\n",
            ERR_reason_error_string(ERR_get_error()) ?: "it got no further");
    return 1;
}
