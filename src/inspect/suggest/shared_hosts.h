/* Wildcards that cover names which anyone can get. */
#pragma once

#include "lib/base/strv.h"

/* Adds the entries of the Public Suffix List in $XDG_DATA_DIRS. False if it is not installed. */
bool shared_hosts_read_list(struct strv *suffixes);

/*
 * The domain under which `wildcard` covers names that anyone can get, or NULL. Pure; the list may
 * be empty.
 */
const char *shared_hosts_find(const char *wildcard, const struct strv *suffixes);
