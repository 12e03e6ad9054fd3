/*
 * A changeset's store for one repository: a bare repository with no refs, in git-N/. It has the
 * box's new objects, checked, and those that an apply makes. In base/ it has hard links to the
 * objects that the box started with, so that nothing is missing whatever the user prunes meanwhile.
 */
#pragma once

#include "workspace/changeset/changeset.h"
#include "workspace/git/program.h"

struct object_store {
    char *folder, *base, *users, *index;
    struct git git;
};

#define AUTO_OBJECT_STORE SCOPED(object_store_close)

/* To read from. It may not exist, if the box changed nothing of that repository but its files. */
void object_store_open(const struct changeset *set, size_t repository, struct object_store *store);

/* To write to as well; makes it if need be. */
int object_store_make(const struct changeset *set, size_t repository, struct object_store *store);
void object_store_close(struct object_store *store);

/* Fills base/ from the folder of objects in a mirror. */
int object_store_keep_base(const struct object_store *store, const char *objects);

/* Removes it, to begin again. */
int object_store_remove(const struct changeset *set, size_t repository);
