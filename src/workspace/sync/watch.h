/*
 * Learning when to scan a side again. Events only say that something has changed, and never what,
 * so none that is lost or forged can make a result wrong. Where inotify cannot watch every folder,
 * scans come at intervals instead.
 */
#pragma once

#include "lib/os/poller.h"

#include <stdbool.h>

struct folder_watch {
    int fd;                      /* inotify's, or -1 */
    int highest;                 /* of its watch descriptors */
    bool is_incomplete;          /* some folder could not be watched */
    int64_t first_ns, last_ns;   /* of the events since the last scan; 0 if there were none */
    int64_t scanned_ns, cost_ns; /* when that scan and its work ended, and how long they took */
};

void watch_open(struct folder_watch *watch);

/* Watches the folder at a path. If that is new, it may have changed unseen, and counts as an event.
 */
void watch_folder(struct folder_watch *watch, const char *path);

void watch_note_event(struct folder_watch *watch);
void watch_poll(struct folder_watch *watch, struct poller *poller);

/* Call these around each scan, and the work that it leads to. */
int64_t watch_begin_scan(struct folder_watch *watch);
void watch_end_scan(struct folder_watch *watch, int64_t began_ns);

struct pace {
    int quiet_ms;   /* without an event */
    int longest_ms; /* from the first event, if it is never quiet */
    int rest;       /* how many times its own cost must pass after a scan, within `longest_ms` */
};

/* When the next scan is due. */
int64_t watch_due_ns(const struct folder_watch *watch, struct pace pace);
