/*
 * The cache of compiled modules. What it holds is native code, so no module may have a say in what
 * another finds there. Only the launcher writes it, before the module has run, under a name that it
 * has worked out itself from the module's bytes. A module that takes over the compiler so spoils
 * only its own entry.
 */
#pragma once

#include "guest/wasm/directory.h"

/* Finds the machine code of `module`, as directory_give changes it, or compiles it. */
int compiled_find(struct reader module, const struct directory *directory, char **path);
