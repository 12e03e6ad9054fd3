/* Finding the files of a git installed outside /usr, to grant those and not its whole prefix. */
#pragma once

#include "lib/base/strv.h"

/* The folder above that of git_program(), as a new string; or NULL if that is /usr. */
char *git_prefix(void);

/* The real path of the folder of that git's own programs, as a new string; or NULL. */
char *git_exec_path(void);

/* Adds that git, its own folders and their libraries. Adds nothing for the system's git. */
void git_list_files(struct strv *files);

/*
 * Adds the loader and the libraries that `program` finds by its own search path, and theirs in
 * turn. Each is an ELF file, and has the name by which the loader asks for it.
 */
void list_libraries(const char *program, struct strv *files);
void list_libraries_also_in(const char *program, const struct strv *folders, struct strv *files);
