/* Paths as text. Nothing here touches the disk. */
#pragma once

#include "lib/base/strv.h"

/* `name` beneath `dir`. Either may be empty. */
char *path_join(const char *dir, const char *name);

/* `path` made absolute against `base`, with no ".", "..", or doubled or final slash. */
char *path_absolute(const char *base, const char *path);

/* The rest of `path` beneath `dir`: "" if they are equal, NULL if it lies elsewhere. */
const char *path_within(const char *path, const char *dir);
bool path_within_any(const char *path, const struct strv *folders);

/* All before the last part: "/" for "/a", "" for "a". */
char *path_parent(const char *path);
const char *path_name(const char *path);

/* Orders paths so that all beneath a folder comes straight after it. */
int path_compare(const char *left, const char *right);
