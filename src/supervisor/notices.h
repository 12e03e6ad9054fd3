/*
 * Notices: what the person should know while a box is running. A plain line on stderr would spoil a
 * full-screen program's screen, and then be painted over. So a notice goes to the terminal's status
 * line, to the record, from which other terminals can read it, and into the closing summary.
 */
#pragma once

#include "lib/tty/terminal.h"
#include "record/writer.h"

/*
 * Gives the person one line, which may quote the box: it is escaped and has secrets taken out. The
 * same text is dropped for ten minutes, and a flood is only counted. It never waits for the
 * terminal. In a forked process, and before or after the run, it is the same as say.
 */
void notice(const char *format, ...) PRINTF(1, 2);

/*
 * The same for what the closing summary reports in any case, and a box can cause at will. These
 * cannot crowd out other notices. In a forked process it does nothing.
 */
void notice_early(const char *format, ...) PRINTF(1, 2);

/* For supervisor.c. `is_long_lived` says that nobody may be reading stderr. */
void notices_begin(struct record *record, struct terminal *terminal, bool is_long_lived);

/* Shows the warnings from before the start again, if the program has wiped them at once. */
void notices_follow_screen(void);

/* Repeats those that may have been missed. Fails only if the record does. */
int notices_end(void);
