/*
 * What is saved of a long-lived box, so that a later run can go on from it. The folder of a paused
 * box (state/long_lived_box.h) and that of a snapshot (state/box_snapshot.h) both have:
 *
 *   saved.json   box, run, boundary, workspace, image, hide, untrusted, revoked, narrowing, guest,
 *                and the `places` in the box that have saved files; for a paused box also its
 *                grants and left_s
 *   layers/      a link called NUMBER-ID for each saved layer, numbered from the bottom up
 *   memory       that of a microvm's guest, only while its files are as they were then
 *   changes/     the pending changes to the workspace, laid out as in a run's folder
 *
 * A saved layer is layers/ID/ in the state folder. It never changes once a box has started on it.
 *
 *   files/       what a box wrote, laid out as box/scratch.h says
 *   index/       more names for its larger files (box/layer_copy.h)
 *   link         the file to which those links lead
 *   packed-*     the hashes of its copies in a shared store (frontends/serve/shared/blobs.h)
 *
 * So the kernel counts the users of a layer, and whatever removes a user's folder releases it.
 */
#pragma once

#include "lib/base/json.h"
#include "state/state.h"

#include <stdint.h>

#define SAVED_INFO "saved.json"
#define SAVED_LAYERS "layers"
#define SAVED_CHANGES "changes"
#define SAVED_MEMORY "memory"
#define SAVED_FILES "files"
#define SAVED_INDEX "index"

/* A box's layers are merged into one before there are more than this. */
enum { SAVED_FORMAT = 1, SAVED_LAYERS_MAX = 32 };

bool saved_exists(int folder);
bool saved_has_memory(int folder);

/* Adds the layers of a box or a snapshot from the top down, as paths beneath the state folder. */
int saved_list_layers(int folder, struct strv *paths);

/* Puts a new, empty layer on top of those of `folder`. Returns its path as a new string. */
char *saved_add_layer(const struct state *state, int folder);

/* The same with a layer that exists. It fails if that is being removed. */
int saved_use_layer(const struct state *state, const char *id, int folder);

/* Makes the files of a box that has no run its top layer. A kill leaves them in either place. */
int saved_seal(const struct state *state, int box);

/* Gives `to`, which has none, the layers of `from`. The caller keeps `from` from being removed. */
int saved_share_layers(const struct state *state, int from, int to);

/* Removes the layers that nothing links to. `measure` is called on each first, unless it is NULL.
 */
uint64_t saved_sweep(const struct state *state, uint64_t (*measure)(int dir, const char *name));

/* Adds the values of `key` in every saved.json of a `kind`, which is "boxes" or "snapshots". */
void saved_list_values(int state, const char *kind, const char *key, struct strv *values);
