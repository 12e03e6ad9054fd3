/* What wasmer may do, within what the box may. Neither it nor its compiler can reach the cache. */
#pragma once

#include "lib/base/strv.h"

/* Binds this process to `folders` and wasmer's home, and to reading the system and any `code`. */
int restrict_files(const struct strv *folders, const char *code);

/* wasmer would catch SIGINT and hand it to the module, which in WASI cannot take it. */
int restrict_sigint(void);
