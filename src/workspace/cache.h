/*
 * Kept caches: folders of a box that last between the runs of one workspace. Each is caches/KEY/ in
 * the workspace store, where KEY is a hash of its path in the box:
 *
 *   files/      what the box sees
 *   path        that path; its time is that of the last use
 *   untrusted   if it exists, a run that wrote here had read untrusted content, or may have
 *
 * One run at a time has a cache, and holds a flock on its folder. Two that shared it could reach
 * each other through it, and a program's locks do not cross gVisor or a microvm.
 */
#pragma once

#include "lib/base/json.h"
#include "workspace/gc.h"
#include "workspace/store.h"

struct cache {
    char *path;  /* in the box */
    char *files; /* on the host; NULL if another run has it */
    int fd;      /* holds the lock, or is -1 */
    bool is_new, is_untrusted;
};

/* Locks the cache for `path`, and makes it for the user `uid` if it is new. */
int cache_take(const struct workspace_store *store, const char *path, uid_t uid, gid_t gid,
               struct cache *cache);
int cache_mark(const struct cache *cache, bool is_untrusted);
void cache_close(struct cache *cache);

/* A new array with a row for each cache of `workspace`: path, folder, bytes, in_use, untrusted. */
int cache_list(const struct state *state, const char *workspace, json_t **rows);

/* Deletes the cache for `path`, unless a run is using it. */
int cache_reset(const struct state *state, const char *workspace, const char *path);

/* Deletes the caches that no run has used for totals->age seconds. */
int cache_remove_old(const struct workspace_store *store, struct gc_totals *totals);
