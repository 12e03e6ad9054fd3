/*
 * Scanning each file for secrets on its way into a box. A settings file gets placeholders, a key
 * file is left out, and any other file is searched for the values that the run brokers. So a mirror
 * never holds a secret that was found, and neither does anything that is made from a mirror.
 */
#pragma once

#include "workspace/mirror/scan.h"
#include "workspace/secrets/clean_cache.h"
#include "workspace/workspace.h"

struct secret_scan {
    const struct known_secrets *secrets;
    struct hide show; /* the patterns of `filesystem.show` */
    struct clean_cache cache;
    const struct strv *kept_out; /* files that stay masked even if git now tracks them; or NULL */
    json_t *tracked;             /* for tracked_has */
    json_t *masked, *omitted;    /* their keys are absolute paths */
    json_t *files_with_values;   /* the same, for files that hold a brokered value, with its name */
    char *text;                  /* what the latest entry is to hold */
    char *window;                /* for the search */
    size_t longest;              /* of the values to search for, or 0 */
};

int secret_scan_open(struct secret_scan *scan, const struct workspace_request *request, int store);
void secret_scan_close(struct secret_scan *scan);

/* Whether a regular file may enter. It may set entry->text, which lasts until the next call. */
bool secret_scan_admits(struct secret_scan *scan, struct scan_entry *entry);

/* Searches a file that enters by another way, and notes it under `path` if it holds a value. */
void secret_scan_search(struct secret_scan *scan, int fd, const char *path);

/* Adds the absolute paths of the files that were masked or left out so far. */
void secret_scan_list(const struct secret_scan *scan, struct strv *paths);

static inline size_t secret_scan_count(const struct secret_scan *scan)
{
    return json_object_size(scan->masked) + json_object_size(scan->omitted);
}

/* Records that a masked file is left out instead. */
void secret_scan_omit(struct secret_scan *scan, const char *path);

/* Fails if any file held a brokered value. Else tells the user what was kept out. */
int secret_scan_finish(struct secret_scan *scan, const char *workspace);

/* The first few of these absolute paths, for a message. Returns a new string. */
char *name_some_paths(const struct strv *paths, const char *workspace);
