/*
 * The template store is the process of the server that has the tenants' catalogs on the disk, as
 * templates/TENANT.json in the state folder, and that starts builds. It names the image of each
 * template in a catalog, so that the image store keeps it. The frontend waits for its replies.
 */
#pragma once

#include "frontends/serve/config.h"
#include "lib/base/json.h"

/* The repository of those names, which no registry has. */
#define TEMPLATE_IMAGES "motte.invalid/templates"

enum { CATALOG_VERSION = 1, CATALOG_MAX = 8 << 20 };

/* Returns when the frontend has gone. */
void template_store_main(int channel);

/* An empty file on the disk, which has no name. */
int template_store_make_spool(void);

/* The rest is for the frontend. */

int template_store_ask_spool(void);

/* A catalog has `templates` (catalog.h), and a `revision`. */
json_t *template_store_read(const struct tenant *tenant);

/* Fails if another server has written a later revision since this one was read. */
int template_store_write(const struct tenant *tenant, const json_t *catalog);

/* Starts recipe_follow, whose stderr is `output`. It is killed when `lifetime_fd` is closed. */
int template_store_build(const struct tenant *tenant, const json_t *recipe, int spool,
                         int *lifetime_fd, int *output);
