/* The writing requests that pages have begun, and that have no response yet. */
#pragma once

#include "frontends/browser/page.h"

enum page_write_kind {
    WRITE_NONE,
    WRITE_BEACON, /* nothing waits for its response */
    WRITE_SCRIPT, /* a fetch, an XHR, a WebSocket or a frame's form */
    WRITE_PAGE,   /* the page answers no command until this has a response */
};

struct page_write {
    enum page_write_kind kind;
    struct devtools_id target;
    char id[sizeof(struct devtools_id)]; /* in the Network domain */
    int64_t began;
};

/* Takes what Chromium sends on the frontend's own session with a page. */
void page_writes_on_event(const struct tab *tab, const json_t *message);

/* The highest kind of those that a page has begun since then. */
enum page_write_kind page_writes_since(struct devtools_id target, int64_t since);

/* The latest that is for this host and, if possible, this path. Its kind is WRITE_NONE if none is.
 */
struct page_write page_writes_match(const char *host, const char *path);
