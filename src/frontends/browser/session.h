/*
 * The DevTools sessions of agents. Each agent has a tree of them, whose root is with the browser.
 *
 * While a person has the screen, all of them are detached from Chromium, which then forgets every
 * script, binding, breakpoint, trace and interception of theirs. The agent is not told, and keeps
 * its ids. reattach.h afterwards puts new sessions behind those ids.
 */
#pragma once

#include "frontends/browser/devtools.h"

#include <sys/queue.h>

/* What the sessions of one agent share. */
struct browser_driver {
    struct buffer *out; /* of its WebSocket */
    struct agent_session *root;
    int64_t wait_ms; /* for which a command may be held up before the agent is told why */
    bool is_playwright;
    char *download_folder; /* where it expects downloads on the host, or NULL */
    json_t *contexts;      /* the browser contexts that end with it, as keys */
};

struct agent_session {
    struct browser_driver *driver;
    struct agent_session *parent;
    struct devtools_id id;     /* as the agent knows it */
    struct devtools_id real;   /* as Chromium does; "" while it is detached */
    struct devtools_id target; /* "" for the root */
    int64_t used;              /* when the agent last acted or ran a script in it */
    bool has_dialog;           /* a real one */

    /* For reattach.c. */
    json_t *attach; /* the command that made it, unless it was attached automatically */
    json_t *setup;  /* the commands that have configured it, in their order */
    size_t setup_bytes;
    int attach_id, tree_id, last_id; /* of the commands that restore it, until they are answered */

    /* For notice.c. */
    bool had_notice;
    int64_t notice_opened; /* 0 unless its dialog is open */

    /* For command.c. */
    bool is_in_locator;
    char *retry_error; /* for the script with which Playwright begins to repeat an input */
    int64_t retry_until;

    TAILQ_ENTRY(agent_session) in_all;
};

/* A parent comes before its children. */
extern TAILQ_HEAD(session_list, agent_session) all_sessions;

/* NULL if there are too many. */
struct agent_session *session_new(struct browser_driver *driver, struct agent_session *parent,
                                  struct devtools_id id, struct devtools_id target);

/* With its descendants, and their commands. */
void session_free(struct agent_session *session);

struct agent_session *session_of_agent(const struct browser_driver *driver, struct devtools_id id);
struct agent_session *session_of_chromium(struct devtools_id real);

/* The page's session that was used last. `driver` may be NULL and `target` "", for any. */
struct agent_session *session_last_used(const struct browser_driver *driver,
                                        struct devtools_id target);

/* These send to the agent: what Chromium has sent, which may be changed; or what they take. */
void session_relay(const struct agent_session *session, struct span text);
void session_put(const struct agent_session *session, json_t *message);
void session_put_event(const struct agent_session *session, const char *method, json_t *params);

/* Follows the sessions that an event of the Target domain begins or ends, and relays it. */
void session_relay_target_event(struct agent_session *session, struct span text);
