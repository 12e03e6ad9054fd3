/*
 * The files that an earlier start read and found to hold no secret, by their signatures. It is only
 * a cache, on the workspace store, and holds for one set of brokered values.
 */
#pragma once

#include "workspace/changeset/node.h"
#include "workspace/secrets/mask.h"

#define CLEAN_CACHE_DIR "checked"

struct clean_cache {
    int store; /* locked; these two are the caller's to set, and the rest starts as zeroes */
    const struct known_secrets *secrets;

    struct clean_cache_header {
        uint8_t salt[16], tag[32];
    } header;
    bool is_loaded, has_tag, has_grown;
    struct clean_cache_items {
        uint64_t *items;
        size_t count;
    } known, seen;   /* the second has those that this start met, in its order */
    size_t next;     /* of the known: the one that a scan is likely to meet now */
    uint32_t *table; /* their numbers plus 1, by hash; made only once the order fails */
    size_t capacity;
};

/* `check` tells the ways in which a file can be checked apart. */
bool clean_cache_has(struct clean_cache *cache, const struct stat *status, unsigned check);
void clean_cache_add(struct clean_cache *cache, const struct stat *status, unsigned check);

/* Stores the files that were asked about or added, if any was added. It may fail in silence. */
void clean_cache_save(struct clean_cache *cache);
void clean_cache_free(struct clean_cache *cache);
