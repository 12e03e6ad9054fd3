/*
 * The exec server is the command of a long-lived box, behind whichever boundary. Its stdin and
 * stdout are a link to the box's daemon. Each line on that is a mux of its own, whose inner side is
 * a child of the exec server: so a call has all the confinement of the box, and nothing enters from
 * outside.
 */
#pragma once

#define EXEC_SERVER_OPTION "--be-resident"

/* How the error begins for a call whose directory is at fault. */
#define EXEC_SERVER_CANNOT_ENTER "cannot enter "
