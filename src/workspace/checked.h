/*
 * The files that an earlier start read and found to hold no secret, by their signatures. It is only
 * a cache, on the shelf, and holds for one set of brokered values.
 */
#pragma once

#include "workspace/mask.h"
#include "workspace/node.h"

#define CHECKED_DIR "checked"

struct checked {
    int shelf; /* locked; these two are the caller's to set, and the rest starts as zeroes */
    const struct known_secrets *secrets;

    struct checked_header {
        uint8_t salt[16], tag[32];
    } header;
    bool has_tag;
    uint64_t *table; /* NULL until the first question */
    size_t room, count, added;
};

/* `check` tells the ways in which a file can be checked apart. */
bool checked_has(struct checked *checked, const struct stat *status, unsigned check);
void checked_add(struct checked *checked, const struct stat *status, unsigned check);

/* Stores the files that were asked about or added, if any was added. It may fail in silence. */
void checked_save(struct checked *checked);
void checked_free(struct checked *checked);
