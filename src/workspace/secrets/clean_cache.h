/*
 * A cache of the files in which an earlier scan found no secret, identified by their signatures. It
 * lies in the workspace store, and is valid for one set of brokered values.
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
    } known, seen;   /* the second has those that this scan saw, in its order */
    size_t next;     /* the index in `known` that the scan will likely ask for next */
    uint32_t *table; /* their numbers plus 1, by hash; made only once the order fails */
    size_t capacity;
};

/* `check` tells the ways in which a file can be checked apart. Add only a settled file. */
bool clean_cache_has(struct clean_cache *cache, const struct stat *status, unsigned check);
void clean_cache_add(struct clean_cache *cache, const struct stat *status, unsigned check);

/* If any file was added, stores all that were looked up or added. It ignores errors. */
void clean_cache_save(struct clean_cache *cache);
void clean_cache_free(struct clean_cache *cache);
