/* Sending the image and the saved files that a manifest describes, and fetching them. */
#pragma once

#include "frontends/serve/shared/blobs.h"
#include "image/image.h"

/* These two add to the manifest. `digest` may be "", and `folder` is a box's or a snapshot's. */
int contents_put_image(struct blob_store *store, const char *digest, json_t *manifest);
int contents_put_saved(struct blob_store *store, int folder, json_t *saved, json_t *manifest);

/* Does nothing if the manifest has none. The image store keeps it while `image` is open. */
int contents_get_image(const struct tenant *tenant, const json_t *manifest, struct image **image);

/* Fills a draft as the folder of a snapshot or of a saved box. */
int contents_get_saved(const struct tenant *tenant, const json_t *manifest,
                       const struct staging *draft);

/* Names the image of a template, so that the image store keeps it. */
int contents_keep_image(const struct tenant *tenant, const json_t *manifest);

/* Removes those names, but for the images of `manifests`. */
int contents_release_images(const struct tenant *tenant, json_t *manifests);
