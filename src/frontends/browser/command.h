/*
 * An agent's commands, from their arrival to their replies. A command that a person holds up fails
 * with words that say so, before the client's own time-out can:
 *
 *   - The reply to a click or to Enter is kept back until it is clear whether that began a write,
 *     and for as long as that write waits.
 *   - While a page's navigation waits, or the screen is paused or taken over, commands are kept
 * from Chromium. So one that has failed is never carried out later.
 *
 * The frontend itself answers those of the domain Motte.
 */
#pragma once

#include "frontends/browser/session.h"

/* Takes `message`, of `size` bytes, which has a command's form. */
void commands_take(struct agent_session *session, json_t *message, size_t size);

/* Relays a reply from Chromium, unless the agent has had another. */
void commands_on_reply(struct agent_session *session, int id, struct span text);

/* Takes what Chromium sends to the frontend itself. */
void commands_on_own_message(const json_t *message);

/* Returns the next deadline, or 0. */
int64_t commands_run_due(void);

/* For when Chromium will answer none of them: those of all sessions, or of one that has ended. */
void commands_cut_off(void);
void commands_forget(const struct agent_session *session);

size_t commands_backlog(void);
