/* The names under which editors keep a backup or a draft of a file. Pure. */
#pragma once

#include <stdbool.h>

bool is_draft_of(const char *name, const char *original);
