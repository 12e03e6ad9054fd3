/*
 * Errands: work on a long-lived box's files, done inside it and with no right that its programs
 * lack. So the host never resolves a path of the box, and an image needs no shell or tar.
 *
 *   stat PATH             an entry
 *   list PATH DEPTH       an entry for all beneath it, DEPTH levels down, by name
 *   read PATH             the file's bytes
 *   write PATH            stdin becomes the file, and missing folders are made; then an entry
 *   mkdir PATH            with missing folders, and EEXIST if it is there; then an entry
 *   move PATH NEW         with missing folders; then an entry
 *   remove PATH           with all beneath it; ENOENT if there is none
 *   watch PATH RECURSIVE  (0 or 1) CHANGE_WATCHING, and then an entry for each change
 *   pack PATH             as `list` for all, from PATH itself, and a file's bytes follow its entry
 *   unpack PATH NAME      the way back: to PATH, or to NAME in it if that is a folder
 *
 * A path may be relative to the box's directory, or start with ~. An entry's path is absolute; but
 * in `watch`, `pack` and `unpack` it is relative to PATH. The exit status is an errno, and stderr
 * then has a line that names the path.
 */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <sys/types.h>

enum entry_change {
    CHANGE_WATCHING = 1,
    CHANGE_CREATED,
    CHANGE_WRITTEN,
    CHANGE_REMOVED,
    CHANGE_MOVED_AWAY, /* the new name, if it is watched, is CHANGE_CREATED */
    CHANGE_ATTRIBUTES,
};

/* In the stream, the path and a link's target follow, with no NULs. */
struct entry_head {
    uint64_t size;
    int64_t changed_s;
    uint32_t changed_ns;
    uint32_t mode;        /* with the kind, of a link itself */
    uint32_t target_mode; /* of what a link leads to, or 0 */
    uint32_t uid, gid;
    uint32_t change;
    uint32_t path_length, target_length;
};

struct entry {
    struct entry_head head;
    char path[PATH_MAX], target[PATH_MAX];
};

enum { ENTRY_BYTES_MAX = sizeof(struct entry) };

/* Reads what a box has sent. Returns the bytes that it used, 0 if it needs more, or fails. */
ssize_t entry_parse(const void *bytes, size_t length, struct entry *entry);

/* In the box. Returns the exit status. */
int errand_main(char *const argv[]);
