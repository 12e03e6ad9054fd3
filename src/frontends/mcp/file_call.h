/* A sortie that is one file operation (guest/file_op.h) on the path that a tool's call names. */
#pragma once

#include "client/tool_call.h"

/*
 * Sets the job's order and its time; `more` is the file operation's last word, or NULL. The job's
 * input is kept with the record. Fails, in the box's words, unless the file operation succeeds or
 * had enough.
 */
int chore_run(const struct tool_call *call, const char *verb, const char *more,
              struct box_job *job);
