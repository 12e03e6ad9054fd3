/* `motte mcp`: one box, and the tools that work in it, served on stdin and stdout. */
#pragma once

#include "client/owned_box.h"

int sandbox_serve(struct owned_box *owned);
int sandbox_serve_running(const char *name); /* the box goes on afterwards */
