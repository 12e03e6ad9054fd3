/*
 * File operations: work on a long-lived box's files, done inside it and with no right that its
 * programs lack. So the host never resolves a path of the box, and an image needs no shell or tar.
 *
 *   stat PATH             an entry
 *   list PATH DEPTH       an entry for all beneath it, DEPTH levels down, by name
 *   read PATH             the file's bytes
 *   write PATH [LINES]    stdin becomes the file and LINES its metadata, and missing folders are
 *                         made; then an entry
 *   mkdir PATH            with missing folders, and EEXIST if it is there; then an entry
 *   move PATH NEW         with missing folders; then an entry
 *   remove PATH           with all beneath it; ENOENT if there is none
 *   watch PATH RECURSIVE  (0 or 1) CHANGE_WATCHING with the absolute path, then each change
 *   pack PATH             as `list` for all, from PATH itself, and a file's bytes follow its entry
 *   unpack PATH NAME      the way back: to PATH, or to NAME in it if that is a folder
 *
 * A path may be relative to the box's directory, or start with ~. An entry's path is absolute; but
 * in `watch`, `pack` and `unpack` it is relative to PATH. The exit status is an errno, and stderr
 * then has a line that names the path.
 */
#pragma once

#include "lib/proto/file_entry.h"
