/*
 * skopeo's box. It runs nothing else, and has none of the user's files but copies, in memory, of
 * the settings for registries and of the login for this one. A registry sends its clients on to
 * token servers and content networks, so the box may reach any public name on the web ports.
 */
#pragma once

#include "builder/internal_box.h"
#include "builder/pull.h"
#include "lib/proto/image_name.h"

struct pull_box {
    const struct pull_request *request;
    char *skopeo;
    struct policy policy;
    json_t *files;         /* their text, by their path in the box */
    struct strv untrusted; /* folders */
    bool is_local;         /* every registry that it will ask is on the loopback */
    bool has_login;
};

/* `box` is all zeroes. Close it after a failure too. */
int pull_box_open(const struct pull_request *request, const struct image_name *name,
                  struct pull_box *box);
void pull_box_close(struct pull_box *box);

/* The manifest or index `name`, as it came. */
int pull_box_manifest(const struct pull_box *box, const char *name, char **text, size_t *length);

struct pull_download {
    const char *name;
    const char *folder; /* of the host; it becomes an OCI layout */
    uint64_t bytes;     /* that are expected */
    void (*show_progress)(void *context);
    void *context;
};

int pull_box_download(const struct pull_box *box, const struct pull_download *download);
