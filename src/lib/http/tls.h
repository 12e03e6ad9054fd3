/* TLS toward clients. */
#pragma once

#include "lib/os/loop.h"

#include <sys/types.h>

struct ssl_st;

/* One of these two, before the server is confined. The first takes files in PEM. */
int tls_use_certificate(const char *certificate, const char *key);

/* The same with open files, and so also once it is confined. */
int tls_use_certificate_in(int certificate, int key);

/* A self-signed one for the names under LOCAL_DOMAIN, which is kept in the state folder. */
int tls_use_local_certificate(int state);

bool tls_is_offered(void);
bool tls_covers_names_in(const char *domain);

struct ssl_st *tls_open(int fd);  /* or NULL */
void tls_end(struct ssl_st *tls); /* tells the client that nothing more will come */
void tls_close(struct ssl_st *tls);

/* As read and write, but these clear the flag of `watch` for which they wait. */
ssize_t tls_read(struct ssl_st *tls, struct watch *watch, void *bytes, size_t length);
ssize_t tls_write(struct ssl_st *tls, struct watch *watch, const void *bytes, size_t length);
