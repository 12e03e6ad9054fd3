/*
 * motte-probe-web is the part of `motte selftest` that needs a TLS library.
 *
 *   serve CERTIFICATE   Outside the box, with a listening socket as stdin. Writes a certificate for
 *                       *.selftest.invalid to that file, and answers each request, over TLS or not,
 *                       with its own head. It prints that head too, as one line.
 *   fetch HOST PORT     In a box. Sends a request with the placeholder, and prints the reply.
 */
#include "assess/probe/dial.h"
#include "base/scope.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <stdbool.h>
#include <string.h>

enum { HEAD_MAX = 2048, DAY_S = 24 * 60 * 60, PATIENCE_S = 10, TLS_HANDSHAKE = 0x16 };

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

static void answer(BIO *client)
{
    char head[HEAD_MAX] = "";

    for (size_t held = 0; held < sizeof head - 1 && !strstr(head, "\r\n\r\n"); held++)
        if (BIO_read(client, head + held, 1) != 1)
            return;
    for (char *end = head; (end = strpbrk(end, "\r\n"));)
        *end = ' ';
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

        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){PATIENCE_S},
                   sizeof(struct timeval));
        if (recv(fd, &first, 1, MSG_PEEK) == 1 && first == TLS_HANDSHAKE)
            client = BIO_push(BIO_new_ssl(context, 0), client);
        answer(client);
        BIO_free_all(client);
    }
    return false;
}

static bool fetch(const char *host, const char *port)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    int fd = dial_tunnel(host, (int)strtol(port, NULL, 10)), count;
    char reply[HEAD_MAX];
    SSL *tls;

    if (fd < 0 || !context || !SSL_CTX_set_default_verify_paths(context))
        return false;
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);

    BIO *server = BIO_push(BIO_new_ssl(context, 1), BIO_new_socket(fd, BIO_CLOSE));
    if (BIO_get_ssl(server, &tls) <= 0 || !SSL_set1_host(tls, host) ||
        !SSL_set_tlsext_host_name(tls, host) ||
        BIO_printf(server,
                   "GET / HTTP/1.1\r\nHost: %s:%s\r\nAuthorization: Bearer %s\r\n"
                   "Connection: close\r\n\r\n",
                   host, port, getenv(PROBE_TOKEN) ?: "") <= 0)
        return false;
    while ((count = BIO_read(server, reply, sizeof reply)) > 0)
        fwrite(reply, 1, (size_t)count, stdout);
    return true;
}

int main(int argc, char **argv)
{
    errno = EINVAL;
    if (argc == 3 && strcmp(argv[1], "serve") == 0 && serve(argv[2]))
        return 0;
    if (argc == 4 && strcmp(argv[1], "fetch") == 0 && fetch(argv[2], argv[3]))
        return 0;
    fprintf(stderr, "motte-probe-web: %s\n",
            ERR_reason_error_string(ERR_get_error()) ?: strerror(errno));
    return 1;
}
