/* `motte mcp`: one box, and the tools that work in it, served on stdin and stdout. */
#pragma once

#include "mcp/lodging.h"

int sandbox_serve(struct lodging *lodging);
