/*
 * A blob is an archive of motte-pack (pack/pack.h) in the shared store, named by its SHA-256. A
 * layer never changes, so its folder notes that hash, and it is neither sent nor fetched twice.
 */
#pragma once

#include "frontends/serve/shared/objects.h"

/* For one job. */
struct blob_store {
    const struct tenant *tenant;
    json_t *reusable; /* by their hash: the blobs that no sweep will remove during the job */
};

#define AUTO_BLOB_STORE SCOPED(blob_store_close)
void blob_store_close(struct blob_store *store);

/* Writes those of `names` that `folder` has to the new file `name` in `into`. */
int blob_pack(int folder, const struct strv *names, const struct staging *into, const char *name);

/* These return the blob's name, or NULL with an error. `names` are separated by spaces. */
json_t *blob_put(struct blob_store *store, int folder, const char *names);
json_t *blob_put_layer(struct blob_store *store, int layer, const char *name);

enum blob_kind {
    BLOB_OF_MOTTE,     /* which may have only files and folders */
    BLOB_OF_BOX,       /* for the user that boxes run as */
    BLOB_OF_PLAIN_BOX, /* one without namespaces, which runs as the server's user even if that is
                          root */
};

/* Checks a blob against its name, and adds what it has of `names` to `folder`. */
int blob_get(const struct tenant *tenant, const char *blob, int folder, const char *names,
             enum blob_kind kind);

/* The note in a layer's folder. */
bool blob_is_in_layer(const struct tenant *tenant, const char *blob, int layer);
void blob_note_in_layer(const struct tenant *tenant, const char *blob, int layer);
