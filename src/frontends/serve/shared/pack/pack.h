/*
 * motte-pack turns the entries of a folder into a tar with Zstandard, and back. Unlike an image's
 * unpacker, it keeps all that a box can write: modes, times, holes, hard links, extended attributes
 * and an overlay's whiteouts. It leaves out sockets, and gives every file to one owner.
 *
 *   motte-pack pack NAME...
 *   motte-pack unpack UID GID NAME...   into an empty folder, and only those names
 *
 * It confines itself to that folder first. If it fails, it prints why.
 */
#pragma once

#include "lib/base/strv.h"

#include <sys/types.h>

enum { PACK_FOLDER = 3, PACK_ARCHIVE };
enum { PACK_DEPTH_MAX = 1024 };

bool pack_keeps_attribute(const char *name);

int pack_write(const struct strv *names);
int pack_read(const struct strv *names, uid_t uid, gid_t gid);
