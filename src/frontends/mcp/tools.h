/* The tools of `motte mcp`. The context of each is the session's owned box (client/owned_box.h). */
#pragma once

#include "lib/mcp/tool.h"

extern const struct mcp_tool run_command_tool, run_code_tool, request_access_tool; /* tools_run.c */
extern const struct mcp_tool read_file_tool;                           /* tools_read.c */
extern const struct mcp_tool write_file_tool, list_files_tool;         /* tools_files.c */
extern const struct mcp_tool take_checkpoint_tool, rewind_tool;        /* tools_checkpoints.c */
extern const struct mcp_tool show_changes_tool, list_checkpoints_tool; /* tools_changes.c */

#define PATH_FIELD_TEXT "The path: absolute, relative to the workspace, or starting with ~."
