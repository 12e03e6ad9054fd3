/* Watches that clients poll. The server holds their events until they are fetched. */
#pragma once

#include "frontends/serve/sandbox.h"

void watchers_close_all(struct sandbox *sandbox);
