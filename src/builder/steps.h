/*
 * The steps of a build. Each runs in a box of its own and adds one layer to an image. A step is in
 * the cache only once its box has succeeded and its layer is in the store, so nothing half-built is
 * ever used. Dockerfiles and `setup` are both made of these.
 */
#pragma once

#include "image/image.h"
#include "policy/policy.h"

#define STEP_SCRIPT_PATH "/.motte/script"
#define STEP_DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

struct builder {
    const struct state *state;
    /* Steps take its boundary, deny rules and roots, and get none of its hidden files or secrets.
     */
    const struct policy *policy;
    const char *workspace;
    const struct rules *allow;
    const char *allow_with; /* the key or flag that adds to `allow`, for messages */
    struct limits limits;   /* of each step */
    bool emulate, ignores_cache;
    bool shows_all;          /* also the steps that are in the cache */
    const char *cache_scope; /* builds share steps only within one; it may be NULL */

    struct image_store store;
    struct strv
        texts; /* the Dockerfile, the commands and the arguments, which no secret may be in */
    struct {
        struct held_image {
            struct image *image;
        } * items;
        size_t count;
    } held;
    char *title; /* of the present step */
    bool has_shown_title;
};

#define AUTO_BUILDER SCOPED(builder_close)

/* From builder.c. The builder holds each image that it gives, until it is closed. */

/* The members above `store` must be set, and `store` must be IMAGE_STORE_CLOSED. */
int builder_open(struct builder *builder);
void builder_close(struct builder *builder);

/* Takes an image that is open. */
const struct image *builder_hold(struct builder *builder, struct image *image);

/* Says what the following steps are for. It is shown once one of them has work to do. */
void builder_announce(struct builder *builder, const char *title);
void builder_show_title(struct builder *builder);
void builder_note(const struct builder *builder, const char *text);

/* An image that a Dockerfile names, which is pulled if it has to be. `scratch` is the empty one. */
int builder_open_named(struct builder *builder, const char *name, const struct image **image);

int builder_configure(struct builder *builder, const struct image *files, const json_t *config,
                      const struct image **image);

/* From steps.c. Each replaces *files with the image that has the step's layer on it. */

struct command_step {
    const struct image *root;     /* *files, or that with more layers which only this step sees */
    const struct strv *variables; /* NAME=VALUE */
    const char *user;             /* USER[:GROUP], or NULL for root */
    const char *directory;
    struct strv argv;
    const char *script;    /* is at STEP_SCRIPT_PATH, unless it is NULL */
    struct strv temporary; /* paths beneath which its writes are dropped */
    bool is_offline;
};

struct copy_step {
    const char *folder;        /* of the host, that has the sources; or NULL */
    const struct image *image; /* the same */
    json_t *request;           /* see lib/proto/copy.h */
};

struct download {
    const char *url, *name;
    const char *checksum; /* sha256:..., or NULL */
};

#define AUTO_COMMAND_STEP SCOPED(command_step_free)
#define AUTO_COPY_STEP SCOPED(copy_step_free)
void command_step_free(struct command_step *step);
void copy_step_free(struct copy_step *step);

int step_run_command(struct builder *builder, const struct command_step *step,
                     const struct image **files);

/* A script of motte's own for /bin/sh, which runs as root with no network. `second` may be NULL. */
int step_run_script(struct builder *builder, const char *script, const char *first,
                    const char *second, const struct image **files);

int step_copy(struct builder *builder, const struct copy_step *step, const struct image **files);
int step_make_folder(struct builder *builder, const char *path, const struct image **files);

/* Gives a new image that has only the file. */
int step_download(struct builder *builder, const struct download *download,
                  const struct image **image);
