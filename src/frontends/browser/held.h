/*
 * The requests that the gateway holds for a person, as the supervisor reports them. Each belongs to
 * the agent that last used its page. That agent is told that it waits, and later how it has ended.
 *
 * A client's time-out sends nothing that could be seen here. So a request is withdrawn unless its
 * agent has been told before the shortest usual time-out, as well as when that agent goes.
 */
#pragma once

#include "frontends/browser/page_write.h"
#include "frontends/browser/session.h"
#include "lib/os/poller.h"

struct held_request {
    json_t *news; /* the supervisor's latest */
    struct browser_driver *driver;
    struct page_write write; /* if none matches, only its target and its time are set */
    int64_t last_chance;     /* to tell its agent */
    bool is_announced;
    bool has_failed_command, has_been_read; /* the two ways in which an agent is told */
    json_t *input;                          /* the parameters of the click that has failed for it */
};

int held_follow(void);
void held_watch(struct poller *poller);

/* Returns the next deadline, or 0. */
int64_t held_run_due(void);

void held_on_agent_gone(const struct browser_driver *driver);

/* How long a command may wait for a pause to end, or for an answer that it has asked for. */
int64_t held_patience_ms(const struct browser_driver *driver);

/*
 * A waiting request that holds up a command of `session`: its page's navigation, or one that began
 * between `from` and `until`. The second gives one of which the agent must be told by any means.
 * The third gives the one for which a click at the same point has failed. The last gives any.
 */
struct held_request *held_blocking(const struct agent_session *session, int64_t from,
                                   int64_t until);
struct held_request *held_overdue(const struct agent_session *session);
struct held_request *held_for_click(const struct agent_session *session, const json_t *params);
struct held_request *held_first(const struct browser_driver *driver);

/* For an error. */
char *held_words(const struct held_request *request);

/* Shows the request's alert again. The second notes that the agent has read its alerts. */
void held_announce(const struct held_request *request);
void held_mark_read(const struct browser_driver *driver);

/* The agent's latest requests with their states, for Motte.waitForApprovals. */
json_t *held_describe(const struct browser_driver *driver);
