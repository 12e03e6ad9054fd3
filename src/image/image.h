/*
 * An image: layers from the store, and a configuration. It never changes, and `motte gc` leaves it
 * and its layers alone while it is open. lookup.h reads its files.
 */
#pragma once

#include "image/layer.h"

struct image {
    char *digest;       /* sha256:..., by which image_open finds it */
    char *store;        /* a real path */
    struct strv layers; /* ids, each once, from the top down; there may be none */
    uint64_t bytes, files;
    /*
     * The OCI `config` object, with only these members, each of its proper type if it is there:
     * Env (each NAME=VALUE), Cmd, Entrypoint, Shell, OnBuild, User, WorkingDir, StopSignal, Labels,
     * ExposedPorts and Volumes.
     */
    json_t *config;
    struct strv env;
    json_t *facts;   /* for the record: kind, digest, source, and perhaps manifest */
    json_t *folders; /* what lookup.c has found so far */
    int hold;
    pid_t owner_pid;
};

#define AUTO_IMAGE SCOPED(image_free)

/*
 * `reference` is a name, sha256:DIGEST, or an absolute path with an optional :TAG. It never pulls.
 * Returns 1, or 0 if the store has no such name or digest, or -1.
 */
int image_open(const struct image_store *store, const char *reference, struct image **image);
void image_free(struct image **image);

/* Unpacks the file or folder at the path `real`, unless that has been done. `tag` may be NULL. */
int image_open_path(const struct image_store *store, const char *real, const char *tag,
                    struct image **image);

/* The PATH of PATH:TAG, as a new string. If there is no tag, it is all of it and *tag is NULL. */
char *image_split_tag(const char *reference, const char **tag);

/*
 * `parent`'s layers under a committed `layer`, with `config` in place of the parent's. Each of the
 * three may be NULL. The digest depends on nothing else.
 */
int image_derive(const struct image_store *store, const struct image *parent,
                 const struct layer *layer, const json_t *config, struct image **image);

struct image_parts {
    const char *digest; /* which the caller has checked; or NULL for a hash of the rest */
    const struct image *parent;
    const struct layer *layers; /* from the bottom up */
    size_t layer_count;
    const json_t *config;
    json_t *facts; /* or NULL */
};

/* What image_derive does, for any number of layers. */
int image_create(const struct image_store *store, const struct image_parts *parts,
                 struct image **image);

/* Fails if an image of that size would be too large. */
int image_check_size(size_t layers, uint64_t bytes, uint64_t files);

/* A name that has no tag gets `latest`. It replaces any image of that name. */
int image_set_name(const struct image_store *store, const char *name, const struct image *image);

/* Returns 1, or 0 if there is no such name, or -1. image_store_sweep then frees the space. */
int image_remove_name(const struct image_store *store, const char *name);

/* All names, sorted. */
int image_list_names(const struct image_store *store, struct strv *names);

/* The build cache. `key` is any text. image_recall returns 1, or 0 if it has none, or -1. */
int image_remember(const struct image_store *store, const char *key, const struct image *image);
int image_recall(const struct image_store *store, const char *key, struct image **image);

/* The value that the image gives a variable, or NULL. */
const char *image_variable(const struct image *image, const char *name);

/* For this folder: the same, for any of the store's folders of references. */
int reference_set(const struct image_store *store, const char *folder, const char *key,
                  const struct image *image);
int reference_drop(const struct image_store *store, const char *folder, const char *key);
int reference_open(const struct image_store *store, const char *folder, const char *key,
                   struct image **image);
