/* The box's side of the file operations in lib/proto/file_op.h. */
#pragma once

#include "lib/proto/file_op.h"

/* In the box. Returns the exit status. */
int file_op_main(char *const argv[]);

/* For its parts: the absolute path that a file operation means, as a new string; and `watch`. */
char *file_op_path(const char *path);
int interpreter_op(void); /* returns the exit status */
int file_watch(const char *path, const char *recursive);
