/*
 * motte-unpack, the one program that reads an image. Its arguments are a uid and a gid. It prints
 * what it has found as JSON and exits with 0, or prints what is wrong.
 */
#pragma once

#define UNPACKED_ROOT "root" /* in its target */

enum { UNPACKER_SOURCE = 3, UNPACKER_TARGET, UNPACKER_LOCK };
