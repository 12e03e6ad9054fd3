/*
 * Sensitive files: those that the host would later run or obey, recognised by name alone. These
 * functions are pure. No such list is complete, since a Makefile runs too.
 */
#pragma once

#include <stdbool.h>

/* Why a path beneath the workspace is sensitive, in a few words; NULL if it is not. */
const char *sensitive_reason(const char *path, bool is_link);

/* Whether a path is beneath node_modules or site-packages, whose settings files nothing reads. */
bool is_in_packages(const char *path);

/* Whether a folder is, or lies on the way to, one of an agent's worktrees. */
bool leads_to_worktrees(const char *path);

bool is_dot_git(const char *name);

/* The parts of a git folder. */
enum git_part {
    GIT_NONE,
    /* These two are never applied. New objects come as git finds that they are needed. */
    GIT_OBJECT,
    GIT_BOOKKEEPING, /* bookkeeping, such as a reflog or a lock */
    /* These are captured by value. As a box's files, they are wherever git keeps that value. */
    GIT_REF,
    GIT_HEAD,
    GIT_INDEX,
    GIT_STASH,
    /* These are files that go with those values. */
    GIT_FOLDER,   /* a new git folder itself */
    GIT_SUPPORT,  /* an object of Git LFS, the ends of a shallow history, a worktree's pointers */
    GIT_PROGRESS, /* the state of a merge, a rebase or the like that is in progress */
    /* And these are files of their own. */
    GIT_CONTROL, /* what git obeys */
    GIT_OTHER,   /* what another program left there */
    GIT_PART_COUNT
};

/* For a regular file or a folder at `path` beneath a git folder, which itself is "". */
enum git_part git_part_of(const char *path, bool is_dir);

/* Why that is sensitive; NULL if it is only data. */
const char *git_reason(const char *path, bool is_dir);
