/*
 * Screening each file on its way into a box, as a scan meets it: a settings file gets placeholders,
 * a key is left out, and anything else is searched for the values that the run brokers. So a mirror
 * never holds what is kept out, and nothing that is made from a mirror does.
 */
#pragma once

#include "workspace/mirror/scan.h"
#include "workspace/secrets/clean_cache.h"
#include "workspace/workspace.h"

struct screen {
    const struct known_secrets *secrets;
    struct hide show; /* the patterns of `filesystem.show` */
    struct checked checked;
    json_t *tracked;          /* for tracked_has */
    json_t *masked, *omitted; /* their keys are absolute paths */
    json_t *holders;          /* the same, for files that hold a brokered value, with its name */
    char *text;               /* what the latest entry is to hold */
    char *window;             /* for the search */
    size_t longest;           /* of the values to search for, or 0 */
};

int screen_open(struct screen *screen, const struct workspace_request *request, int store);
void screen_close(struct screen *screen);

/* Whether a regular file may enter. It may set entry->text, which lasts until the next call. */
bool screen_admits(struct screen *screen, struct scan_entry *entry);

/* Searches a file that enters by another way, and notes it under `path` if it holds a value. */
void screen_search(struct screen *screen, int fd, const char *path);

/* Adds the absolute paths of the files that were masked or left out so far. */
void screen_list(const struct screen *screen, struct strv *paths);

static inline size_t screen_count(const struct screen *screen)
{
    return json_object_size(screen->masked) + json_object_size(screen->omitted);
}

/* Notes that one of those is left out after all. */
void screen_omit(struct screen *screen, const char *path);

/* Fails if any file held a brokered value. Else tells the user what was kept out. */
int screen_finish(struct screen *screen, const char *workspace);

/* The first few of these absolute paths, for a person; a new string. */
char *screen_name_some(const struct strv *paths, const char *workspace);
