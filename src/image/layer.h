/* The layers of images. A new one begins as a draft, and is in the store only once it is whole. */
#pragma once

#include "image/store.h"
#include "lib/base/hash.h"

/* In a layer's folder. For a box that fills it, they are overlayfs's upper and work folders. */
#define LAYER_ROOT "root"
#define LAYER_WORK "work"

struct layer {
    const struct image_store *store;
    char *folder; /* beneath the store */
    int hold;     /* that folder, which belongs to the box's user */
    /* once it is in the store */
    struct hash id;
    uint64_t bytes, files;
};

#define AUTO_LAYER SCOPED(layer_close)
#define LAYER_CLOSED \
    {                \
        .hold = -1   \
    }

/* A draft with an empty LAYER_ROOT and LAYER_WORK, which can be mounted once. */
int layer_begin(const struct image_store *store, struct layer *layer);

/*
 * Once its box has ended: has the unpacker check and clean the draft, and moves it into the store.
 * Its id depends on names, modes, links and content, and not on times, so an earlier layer may
 * take its place unless it `is_unique`. Keep it open until an image
 * has it.
 */
int layer_commit(struct layer *layer, bool is_unique);

/* A draft is discarded. */
void layer_close(struct layer *layer);

/* Opens the layer that came from the blob `digest`. Returns 1, 0 if the store lacks it, or -1. */
int layer_open_blob(const struct image_store *store, const char *digest, struct layer *layer);

/* Checks the file `blob` against `digest`, and unpacks it as a layer of an OCI image. */
int layer_unpack_blob(const struct image_store *store, int blob, const char *digest,
                      uint64_t bytes_max, struct layer *layer);

/* As layer_commit and layer_open_blob, for a draft filled from an archive that `key` identifies. */
int layer_commit_packed(struct layer *layer, const char *key);
int layer_open_packed(const struct image_store *store, const char *key, struct layer *layer);

/* For this folder: moves a draft into the store. `answer` is the unpacker's. */
int layer_keep(struct layer *layer, struct hash id, const json_t *answer);
