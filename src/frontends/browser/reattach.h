/*
 * Takes the agents' sessions away from Chromium, and later makes new ones for the same targets. A
 * new session is configured by the commands that had configured the old one. Its agent sees what
 * looks like one navigation, to wherever the page then is.
 */
#pragma once

#include "frontends/browser/session.h"

/* Whether reattach_note wants the reply to this command. */
bool reattach_needs(const json_t *command);

/* Keeps what it takes to repeat a command of `size` bytes, which has succeeded. */
void reattach_note(struct agent_session *session, json_t *command, size_t size,
                   const json_t *result);

void reattach_detach_all(void);
void reattach_begin(void);

/* These return true if the message was one of theirs, which no agent gets. */
bool reattach_on_message(struct agent_session *session, struct span text);
bool reattach_on_own_message(const json_t *message);

bool reattach_is_answered(void);

/* Tells the agents of each session whose target has gone. */
void reattach_finish(void);
