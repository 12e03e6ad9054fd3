/* A hash of the stat of some files, which shows a change without reading them. */
#pragma once

#include "lib/base/hash.h"

#include <sys/stat.h>

struct fingerprint {
    struct sha256_ctx context;
    struct hash hash;       /* from fingerprint_end on */
    struct timespec newest; /* of the times of change, which no user can set */
    size_t entries;
};

void fingerprint_begin(struct fingerprint *print);

/* Fails past the number of files that an image can have. */
int fingerprint_add(struct fingerprint *print, const char *name, const struct stat *status);
void fingerprint_end(struct fingerprint *print);

/* Waits until a further change would get a later time than any that was seen. */
void fingerprint_wait_for_tick(const struct fingerprint *print);
