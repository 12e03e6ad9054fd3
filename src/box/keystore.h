/* Certificates in the formats that runtimes read: PEM, and Java's JKS. It does no I/O. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* To begin, set `rest` to the text. */
struct pem_walk {
    const char *rest;
    uint8_t der[16384];
    size_t length;
};

/* Steps to the next certificate, and skips anything else. */
bool pem_next(struct pem_walk *walk);

/* Both give a new buffer. */
char *pem_encode(const uint8_t *der, size_t length);
char *keystore_of(const char *pem, size_t *length);
