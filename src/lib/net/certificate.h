/*
 * The certificates of a run: its CA's, which the supervisor gives the box to trust, and one for
 * each inspected host, which the gateway signs. They are made with Nettle, because the box needs
 * the CA's before any connection, and a TLS library takes as long to load as a box does to start.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { KEY_BYTES = 32, CERTIFICATE_MAX = 1024 };

/* On the curve P-256, which every client has. */
struct key_pair {
    uint8_t private[KEY_BYTES];
    uint8_t public[1 + 2 * KEY_BYTES]; /* an uncompressed point */
};

struct authority {
    char name[32];
    struct key_pair key;
};

struct certificate {
    uint8_t der[CERTIFICATE_MAX];
    size_t length;
};

void key_pair_make(struct key_pair *key);
void authority_make(struct authority *authority, const char *run_id);

struct certificate certificate_of_authority(const struct authority *authority);

/* `host` is as in struct endpoint. */
struct certificate certificate_of_host(const struct authority *authority, const char *host,
                                       const struct key_pair *key);
