/*
 * git starts a filter with arguments through a shell, and git-lfs's hook is a script. In a box that
 * can execute no shell, links to the guest take their places.
 */
#pragma once

#define LFS_FILTER_PATH "/.motte/git/lfs-filter"
#define LFS_HOOK_PATH "/.motte/git/hooks/pre-push"
