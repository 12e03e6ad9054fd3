/*
 * Words for an agent that is not running a command which could fail with them. They come as a
 * console message and as an alert, of which the page knows nothing. A script that has no handler
 * for dialogs goes on undisturbed. @playwright/mcp shows the alert to its model at once.
 */
#pragma once

#include "frontends/browser/session.h"

/* `session` may be NULL. */
void notice_log(const struct agent_session *session, const char *level, const char *text);
void notice_show(struct agent_session *session, const char *text);

/* On the page that each agent has used last. */
void notice_show_to_all(const char *text);

/* Takes an event that opens or closes a real dialog, before the agent gets it. */
void notice_on_dialog(struct agent_session *session, bool is_open);

/* Whether a command is the answer to such an alert. */
bool notice_is_answered_by(const struct agent_session *session, const json_t *command);
void notice_close(struct agent_session *session);
