/*
 * Chromium saves a download in the box's /tmp, whatever an agent asks. Once it is whole, it is
 * moved to the folder for downloads in the box's copy of the workspace.
 */
#pragma once

#include "lib/base/json.h"

/* Sets that for the default context. Chromium forgets it whenever an agent that set it leaves. */
void downloads_configure(void);

/* Changes a command that says where downloads go. If that is Playwright's folder, it is kept. */
void downloads_rewrite(json_t *command, char **folder);

/*
 * Takes any event, and may get one twice. Returns when the file is in its place, and unless
 * `folder` is NULL has been copied to that folder of the host (download_copy.h).
 */
void downloads_on_event(const json_t *event, const char *folder);
