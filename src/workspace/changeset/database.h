/*
 * Databases among the changes. A database and its journals are consistent only together, so they
 * are applied together or not at all.
 */
#pragma once

#include "workspace/changeset/change.h"

/* What follows the name of a database in those of its files, "" first. Ends in NULL. */
extern const char *const database_suffixes[];

/* The change to one file of the database that `change` is part of, or NULL. */
struct change *database_file(const struct changes *changes, const struct change *change,
                             const char *suffix);
