/*
 * The resident is the command of a long-lived box, behind whichever wall. Its stdin and stdout are
 * a link to the box's holder. Each line on that is a ferry of its own, whose inner side is a child
 * of the resident: so a call has all the confinement of the box, and nothing enters from outside.
 */
#pragma once

#define RESIDENT_OPTION "--be-resident"

/* How the error begins for a call whose directory is at fault. */
#define RESIDENT_CANNOT_ENTER "cannot enter "

/* Says FRAME_STARTED, and returns an exit status when the link ends. */
int resident_main(void);
