/*
 * Which files the host would later run or obey, judged by name alone. Pure. No such list is
 * complete: a Makefile runs too.
 */
#pragma once

#include <stdbool.h>

/* Why a path beneath the workspace is sensitive, in a few words; NULL if it is not. */
const char *sensitive_reason(const char *path, bool is_link);

/* Beneath node_modules or site-packages, where other people's settings lie about unread. */
bool is_in_packages(const char *path);

bool is_dot_git(const char *name);

/* The parts of a git folder. All but the first and the last are data, which git does not obey. */
enum git_part {
    GIT_NONE,
    GIT_OBJECT,
    GIT_REF,
    GIT_PACKED_REFS,
    GIT_HEAD,
    GIT_INDEX,
    GIT_NOTE, /* bookkeeping, such as a reflog */
    GIT_LOCK,
    GIT_CONTROL,
};

/* For a regular file or a folder at `path` beneath a git folder, which itself is "". */
enum git_part git_part_of(const char *path, bool is_dir);

/* Whether a path beneath a git folder is the state of a rebase, or the like, that is under way. */
bool git_is_progress(const char *path);

/* What to call a part that is GIT_CONTROL. */
const char *git_control_reason(const char *path);
