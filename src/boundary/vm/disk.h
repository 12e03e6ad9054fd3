/*
 * What kind of file a golden disk is, by its first bytes. QEMU is told the format and never left to
 * guess. Nothing that the box may see rests on this: its container holds that one file.
 */
#pragma once

enum { DISK_HEAD_SIZE = 0x8800 }; /* as far as an ISO's first descriptor goes */

/* QEMU's name for the format; or NULL, with an error that says how to get a disk that boots. */
const char *disk_format(const unsigned char head[DISK_HEAD_SIZE]);
