/* Doing a piece of work in a process of its own, which may confine or detach itself. */
#pragma once

/*
 * Waits for it. The error of the work, or the signal that ended it, becomes this one's error. It
 * travels through the descriptor `report`, which the work must leave open.
 */
int child_run(int (*work)(void *context, int report), void *context);
