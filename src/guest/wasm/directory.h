/* Giving a WASI module a working directory. */
#pragma once

#include "guest/wasm/binary.h"
#include "lib/base/strv.h"

struct directory {
    const char *path;  /* or NULL for none */
    struct strv roots; /* a path that starts with one of these is absolute */
};

/* Whether the module has the C library of WASIX, which asks the runtime. */
bool directory_is_asked_for(struct reader module);

/* Writes `module` to `out`, changed so that it looks for other paths beneath the directory. */
int directory_give(struct reader module, const struct directory *directory, FILE *out);
