/*
 * Chromium saves a download in the box's /tmp, whatever an agent asks. Once it is whole, it is
 * moved to the folder for downloads in the box's copy of the workspace.
 */
#pragma once

#include "lib/base/json.h"

/* Sets that for the default context. Chromium forgets it whenever an agent that set it leaves. */
void downloads_claim(void);

/* Changes a command that says where downloads go. */
void downloads_steer(json_t *command);

/* Takes any event, and bears hearing one twice. Returns when the file is in its place. */
void downloads_hear(const json_t *event);
