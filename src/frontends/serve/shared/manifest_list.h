/*
 * One listing of a tenant's manifests (layout.h). Since a manifest never changes, each is fetched
 * once, and kept in shared/ in the state folder.
 */
#pragma once

#include "frontends/serve/shared/manifest.h"
#include "frontends/serve/shared/objects.h"

struct manifest_list {
    const struct tenant *tenant;
    char *folder;
    bool has_boxes;
    json_t *sizes, *ends; /* from objects_list and listing_find_ends */
    json_t *manifests;    /* those that have been read, by name */
    bool lacks_some;      /* that could not be read */
};

#define AUTO_MANIFEST_LIST SCOPED(manifest_list_close)

/* `kind` is SHARED_INDEX or SHARED_BOXES. */
int manifest_list_open(const struct tenant *tenant, const char *kind, struct manifest_list *list);
void manifest_list_close(struct manifest_list *list);

/* Reads those that were not yet replaced at that time. With INT64_MAX, those that count now. */
int manifest_list_read(struct manifest_list *list, int64_t since);

/* The name of the manifest that counts for a key; or NULL if there is none, or it is gone. */
const char *manifest_list_find(const struct manifest_list *list, const char *key);

/* A time that is later than any of that key's, whatever this server's clock says. */
int64_t manifest_list_next_time(const struct manifest_list *list, const char *key);

/* With no manifest, the key is gone. */
int manifest_list_put(const struct manifest_list *list, const char *key, int64_t time,
                      json_t *manifest);

/* One manifest, checked; or NULL with an error. It needs no listing. */
json_t *manifest_fetch(const struct tenant *tenant, const char *kind, const char *name);
