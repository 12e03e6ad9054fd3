/*
 * A changeset's store for one repository: a bare repository with no refs, in git-N/. It has the
 * box's new objects, checked, and those that an apply makes. In base/ it has hard links to the
 * objects that the box started with, so that nothing is missing whatever the user prunes meanwhile.
 */
#pragma once

#include "workspace/changeset/changeset.h"
#include "workspace/git/program.h"

struct store {
    char *folder, *base, *users, *index;
    struct git git;
};

#define AUTO_STORE SCOPED(store_close)

/* To read from. It may not exist, if the box changed nothing of that repository but its files. */
void store_open(const struct changeset *set, size_t repository, struct store *store);

/* To write to as well; makes it if need be. */
int store_make(const struct changeset *set, size_t repository, struct store *store);
void store_close(struct store *store);

/* Fills base/ from the folder of objects in a mirror. */
int store_keep_base(const struct store *store, const char *objects);

/* Removes it, to begin again. */
int store_remove(const struct changeset *set, size_t repository);
