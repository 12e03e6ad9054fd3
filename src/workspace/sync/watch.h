/*
 * Learning when to scan a side again, and in which folders. What has changed there is always found
 * by the scan, so a lost event only delays a change until the next whole scan. Where inotify cannot
 * watch every folder, whole scans come at intervals instead.
 */
#pragma once

#include "lib/base/json.h"
#include "lib/os/poller.h"

#include <stdbool.h>

struct folder_watch {
    int fd;             /* inotify's, or -1 */
    json_t *folders;    /* the path of each watched folder, by its watch descriptor */
    json_t *changed;    /* its keys are the folders that had events, and all those above them */
    bool has_news;      /* an event has been read; it is for the owner to clear this */
    bool needs_whole;   /* events were lost */
    bool is_incomplete; /* some folder could not be watched */
    int64_t first_ns, last_ns;   /* of the events since the last scan; 0 if there were none */
    int64_t scanned_ns, cost_ns; /* when that scan and its work ended, and how long they took */
    int64_t whole_ns;            /* when the last whole scan began */
};

void watch_open(struct folder_watch *watch);

/*
 * Watches the folder that `path` leads to, under the absolute `name`. Returns true if it had that
 * watch already. Otherwise the folder may have changed unseen, which counts as an event.
 */
bool watch_folder(struct folder_watch *watch, const char *path, const char *name);

void watch_note_event(struct folder_watch *watch);
void watch_note_change(struct folder_watch *watch, const char *folder);

/* Reads the events that have come. Returns whether any is still to be scanned. */
bool watch_read(struct folder_watch *watch);

void watch_poll(struct folder_watch *watch, struct poller *poller);

enum scan_extent { SCAN_WHOLE, SCAN_CHANGED };

/* Returns the set of `changed` folders to scan, or NULL if the scan must be whole. */
json_t *watch_begin_scan(struct folder_watch *watch, enum scan_extent extent);

/* Call this after the scan, and the work that it led to. */
void watch_end_scan(struct folder_watch *watch, int64_t began_ns);

struct pace {
    int quiet_ms;   /* without an event */
    int longest_ms; /* from the first event, if it is never quiet */
    int rest;       /* how many times its own cost must pass after a scan, within `longest_ms` */
};

/* When the next scan is due. */
int64_t watch_due_ns(const struct folder_watch *watch, struct pace pace);
