/* A rule's `push`: its branches, and the repositories in its `paths`. */
#pragma once

#include "policy/types.h"

/* One entry, such as a variable's value, may hold several patterns. */
int push_set_branches(const struct setting *setting);
describer push_describe_branches;

/* For each path that names a repository, adds the paths of a push to it. */
void push_complete_paths(struct strv *paths, bool to_deny);
