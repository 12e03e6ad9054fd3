/* The patterns of `filesystem.hide`. All paths here are absolute, with no link in them. */
#pragma once

#include "base/strv.h"

struct hide {
    struct pattern *patterns;
    size_t count;
};

#define AUTO_HIDE SCOPED(hide_free)

/* Adds a pattern as a policy writes it. Only one that starts with a slash touches the disk. */
int hide_add(struct hide *hide, const char *text, const char *workspace);
void hide_free(struct hide *hide);

/* Whether `path`, or a folder above it, is hidden. */
bool hide_matches(const struct hide *hide, const char *path, bool is_dir);

/* Whether anything beneath the folder `path` could be. */
bool hide_reaches(const struct hide *hide, const char *path);
