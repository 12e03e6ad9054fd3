/* What follows from a file being open for writing, as one with a writable memory map is too. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

/* Whether any process has the file open for writing. That can be told only of one's own files. */
bool is_being_written(int fd);

/*
 * Call this before reading a file, with the status that it had when it was opened. Returns whether
 * its signature (node.h) will change with any write that the reading misses.
 */
bool file_settle(int fd, const struct stat *status);
