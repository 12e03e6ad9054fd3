/* Reading the files of a project, which is untrusted. `workspace` is a real path. */
#pragma once

#include "lib/base/json.h"

enum { PROJECT_FILE_MAX = 256 << 10 };

/*
 * Where `path` really leads from the folder `base`, as a path in the workspace: "" for its top.
 * NULL with errno EXDEV if that is outside it, or with another if it does not exist.
 */
char *project_resolve(const char *workspace, const char *base, const char *path);

/* The text of a regular file, at any path. NULL with an error that quotes nothing of it. */
char *read_text_file(const char *path);

/* The same as a JSON object, which may have comments and trailing commas. */
json_t *read_json_file(const char *path);
