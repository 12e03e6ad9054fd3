/*
 * The four things that are asked of the shared store, which is a folder or a remote of rclone.
 * `folder` is a path in it. An object is seen whole or not at all.
 */
#pragma once

#include "frontends/serve/config.h"
#include "state/box_snapshot.h"

/* A local folder for objects on their way. If its process is killed, a sweep removes it. */
struct staging {
    struct box_snapshot draft;
    int fd;
};

#define AUTO_STAGING SCOPED(staging_close)
#define STAGING_CLOSED          \
    {                           \
        BOX_SNAPSHOT_CLOSED, -1 \
    }

int staging_open(struct staging *staging);
void staging_close(struct staging *staging);

char *objects_folder(const struct tenant *tenant, const char *kind);
int64_t objects_now(void); /* as names have it */

/* At the server's start. */
int objects_check(const struct server_config *config);

/* Maps the paths of the objects within `depth` levels to their sizes; or NULL with an error. */
json_t *objects_list(const char *folder, int depth);

/* One that is not there is passed over. */
int objects_get(const char *folder, const struct strv *names, const struct staging *into);

int objects_put(const char *folder, const struct staging *from); /* all of its files */
int objects_put_text(const char *folder, const char *name, const char *text);

int objects_remove(const char *folder, const struct strv *paths);
