/* The patterns of `filesystem.hide`. All paths here are absolute, with no link in them. */
#pragma once

#include "policy/policy.h"

enum { HIDE_FOUND_MAX = 16 };

struct hide {
    struct pattern *patterns;
    size_t count;
    struct strv found; /* the first few paths that were hidden */
};

#define AUTO_HIDE SCOPED(hide_free)

/* Adds a pattern as a policy writes it. Only one that starts with a slash touches the disk. */
int hide_add(struct hide *hide, const char *text, const char *workspace);
void hide_free(struct hide *hide);

/* Whether `path`, or a folder above it, is hidden. */
bool hide_matches(const struct hide *hide, const char *path, bool is_dir);

/* The same by a box's patterns, for a path of the host that exists and may have links in it. */
bool hide_covers(const struct policy *policy, const char *workspace, const char *path);

/* Whether `path` is hidden, or a pattern spells it out as a folder on the way to what is. */
bool hide_names(const struct hide *hide, const char *path);

/* Whether anything beneath the folder `path` could be hidden. */
bool hide_may_match_beneath(const struct hide *hide, const char *path);

/* Records that the scan found `path` and hid it. */
void hide_record_match(struct hide *hide, const char *path, bool is_dir);

/*
 * Nothing can be hidden in a folder that a box writes directly. With `inputs: direct`, this fails
 * if a pattern of the agent or of a tool is meant for `tree`, whether or not it matches yet.
 */
int hide_check_direct(const struct policy *run, const char *workspace, const char *tree);
int hide_refuse_direct(const char *pattern);

/* Warns of patterns that matched nothing, because a typo in one would expose a secret. */
void hide_warn_of_unmatched(const struct hide *hide);
