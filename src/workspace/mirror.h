/* A mirror: a plain copy of a folder of the host, in `tree`, with its `index` beside it. */
#pragma once

#include "workspace/scan.h"

struct mirror {
    int fd;
    const char *path; /* of the same folder */
    uid_t uid;        /* who owns the copy */
    gid_t gid;
    const char *donor; /* the path of another mirror, with which to share files; or NULL */
};

/* Brings a mirror up to date. Nobody may be using it, or changing its donor. */
int mirror_update(const struct mirror *mirror, const struct scope *scope, struct survey *survey);

/* Whether it is up to date already. Changes nothing. */
bool mirror_is_current(const struct mirror *mirror, const struct scope *scope,
                       struct survey *survey);
