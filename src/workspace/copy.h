/* A real copy of a mirror, for a box that can mount no overlay. */
#pragma once

/* Fills the empty folder `to`. Modes and times are kept, and all is this user's. */
int copy_tree(const char *from, const char *to);
