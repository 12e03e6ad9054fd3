/*
 * The templates that a tenant has built. Its catalog maps each name to tags, and each tag to a
 * built template, which is a JSON object that never changes:
 *
 *   name, buildID, createdAt
 *   template           the operator's template, whose policy its boxes get
 *   image, bytes       the digest and the size of the image that they get instead, if any
 *   user, directory    of their commands, if a step has set them
 *   start, ready       see startup.h
 *   variables          for those two, and for later builds
 *   manifest           its name in the shared store, if the catalog is a listing of that
 */
#pragma once

#include "frontends/serve/config.h"
#include "frontends/serve/peer.h"

#define DEFAULT_TAG "default"

/* A reference is NAME, NAME:TAG or NAME:BUILD. */
struct template_reference {
    char name[65], tag[129];
};
int template_reference_parse(const char *text, struct template_reference *reference);

/* Adds the tags in a client's list, or fails. */
int catalog_read_tags(const json_t *list, struct strv *tags);

/*
 * What a client means by `text`. *built is a new reference, or NULL if it is one of the operator's
 * templates.
 */
const struct box_template *catalog_find(struct peer *peer, const char *text, json_t **built);

/* Fails if a template has this name, which a client wants for a snapshot. */
int catalog_check_unused(struct peer *peer, const char *name);

/* Gives the built template these tags under its name. That is done once `wait` has ended. */
int catalog_add(const struct tenant *tenant, json_t *built, const struct strv *tags,
                struct shared_wait *wait, struct task *task);

/* Routes */
int catalog_list(struct peer *peer);
int catalog_describe(struct peer *peer);
int catalog_show_alias(struct peer *peer);
int catalog_delete(struct peer *peer);
int catalog_list_tags(struct peer *peer);
int catalog_assign_tags(struct peer *peer);
int catalog_remove_tags(struct peer *peer);
