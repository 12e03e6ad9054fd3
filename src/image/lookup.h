/*
 * An image's files as a box would see them, without mounting it. Links are followed with the image
 * as the root, and never lead to the host's files. These set errno, and no message.
 */
#pragma once

#include "image/image.h"
#include "lib/proto/image.h"

#include <sys/stat.h>

/* Where `path` leads in the image, if to a regular file; else NULL. */
char *image_find_file(const struct image *image, const char *path);

/* The same for a folder. */
char *image_find_folder(const struct image *image, const char *path);

/* The host's path of that regular file, or NULL. */
char *image_host_path(const struct image *image, const char *path);

/* Reads a regular file into a new NUL-ended buffer; EFBIG past `limit`. */
int image_read_file(const struct image *image, const char *path, size_t limit, char **text);

/* Adds the names in a folder, sorted by bytes. */
void image_list(const struct image *image, const char *folder, struct strv *names);

/* The folder of the image's store. Root's box must open it before it becomes the box's user. */
int image_open_store(const struct image *image);

/* Returns 0 if there is anything at `path`. Follows no link: one before the last name gives ELOOP.
 */
int image_reach(const struct image *image, int store, const char *path);

/* The folder `path` in layer number `layer`, where 0 is the top. Follows no link. */
int image_open_layer(const struct image *image, int store, size_t layer, const char *path);

/* The numbers of the layers that make up the folder `path`, from the top. Follows no link. */
struct layer_numbers {
    size_t count;
    uint16_t items[IMAGE_LAYERS_MAX];
};
int image_folder_layers(const struct image *image, int store, const char *path,
                        struct layer_numbers *layers);
