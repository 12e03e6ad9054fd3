/* Starting the server's processes other than the frontend. server.h lists them. */
#pragma once

#include <stdbool.h>

/* The frontend's channels to those that have the configuration, and so are replaced at a reload. */
struct configured_helpers {
    int launcher, template_store, retention;
};

/* Returns the channel. The helper ends when that is closed, once it has finished its work. */
int helpers_start_one(const char *name, void (*helper_main)(int channel));

/* With `as_siblings` they are children of this process's parent. */
int helpers_start_configured(struct configured_helpers *channels, bool as_siblings);
void helpers_close_configured(struct configured_helpers *channels);

int helpers_start_connector(void); /* returns the channel */
