/*
 * A manifest describes one thing in the shared store (layout.h). It is a JSON object:
 *
 *   version
 *   built, tag             of a template (builds/catalog.h)
 *   id, note, saved        of a snapshot or a box: its note, and its saved.json
 *   image                  if it has one: its `config`, and its `layers` from the bottom up
 *   layers                 the saved layers, from the bottom up
 *   files, changes, run    a box's own files, a snapshot's changes, and a box's last run
 *
 * Layers and the last three are the names of blobs. These functions are pure.
 */
#pragma once

#include "frontends/serve/shared/layout.h"

enum { MANIFEST_FORMAT = 1, MANIFEST_BYTES_MAX = 2 << 20 };

/*
 * Checks a manifest that was read under this key. It then sets whatever could lead to something of
 * another tenant's or of the host's, such as the digest of the image, and removes any grants.
 */
int shared_manifest_check(json_t *manifest, const char *tenant, const char *key, bool is_box);

void shared_manifest_list_blobs(const json_t *manifest, struct strv *blobs);

/* What every server calls that image. No image from elsewhere can have it. A new string. */
char *shared_image_digest(const char *tenant, const json_t *image);
