/* A real copy of a mirror, for a box that can mount no overlay. */
#pragma once

#include <sys/stat.h>

/* Copies the file that `status` describes into the empty `to`, with its holes. Sets errno. */
int copy_data(int from, int to, const struct stat *status);

/* Fills the empty folder `to`. Modes and times are kept, and all is this user's. */
int copy_tree(const char *from, const char *to);
