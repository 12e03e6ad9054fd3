/* Changes in words, for the summary and the diff. What these return is not yet escaped. */
#pragma once

#include "workspace/change.h"
#include "workspace/content.h"

/* Whether a listed change gets a line of its own, and is not summed up as ignored or as git's. */
bool change_stands_alone(const struct change *change);

/* Such as "renamed   old -> new". */
char *describe_change(const struct changes *changes, const struct change *change);

/* Adds a line for the ignored files and one for git's own data, if there are any. */
void describe_rest(const struct changes *changes, const struct content *content,
                   struct strv *lines);

/* The first few, as in "a, b, c, d and 3 more". */
char *name_some(const struct strv *names);

/* Reads a run's changes, and opens its contents if it still has them. */
int describe_open(const struct run *run, struct changes *changes, struct content *content);
