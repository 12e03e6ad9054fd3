/* Certificates as runtimes keep them: in PEM, and in Java's JKS. Pure. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Set `rest` to the text. */
struct pem_walk {
    const char *rest;
    uint8_t der[16384];
    size_t length;
};

/* Steps to the next certificate, past all else. */
bool pem_next(struct pem_walk *walk);

/* Both give a new buffer. */
char *pem_encode(const uint8_t *der, size_t length);
char *keystore_of(const char *pem, size_t *length);
