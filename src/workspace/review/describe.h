/* Describing changes in text, for the summary and the diff. The results are not yet escaped. */
#pragma once

#include "workspace/changeset/changeset.h"

enum { ID_WHOLE = 64, ID_SHORT = 10 }; /* how much of a commit's id is given */

/* Whether a listed change gets a line of its own, and is not summed up. */
bool change_has_own_line(const struct changes *changes, const struct change *change);

/* Such as "renamed   old -> new". */
char *describe_change(const struct changeset *set, const struct change *change, int id_length);

/* Adds a line for each folder of ignored files, and in a direct tree one for git's own data. */
void describe_rest(const struct changes *changes, struct strv *lines);

/* Whether it is pending, and is a file or folder beside the workspace that is in no new folder. */
bool describe_is_top_beside(const struct changes *changes, const struct change *change);

/* What history_read found in a repository, if any change to its refs is still pending; or NULL. */
const json_t *describe_history(const struct changes *changes, size_t repository);

/* The first few, as in "a, b, c, d and 3 more". */
char *name_some(const struct strv *names);
void say_names(const char *heading, const struct strv *names); /* if there are any */
