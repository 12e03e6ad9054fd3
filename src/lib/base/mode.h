/* The modes of files as chmod spells them. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

/*
 * Changes the permissions in *mode as `text` says: 755, +x or u=rwX,go=rX. Returns false if that
 * is no mode. It takes the letters s and t, and sets nothing for them. Pure.
 */
bool mode_change(const char *text, mode_t *mode);
