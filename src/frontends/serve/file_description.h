/* What a box says of its files, as E2B's messages have it. */
#pragma once

#include "frontends/serve/peer.h"
#include "lib/proto/file_entry.h"

json_t *file_describe(const struct entry *entry);
json_t *file_describe_metadata(const struct entry *entry); /* NULL if it has none */

/* A change in the watched `folder`; or NULL if the entry is none. */
json_t *file_describe_change(const struct entry *entry, const char *folder, bool includes_entry);

/* The request's X-Metadata fields, as a new string in the form of an entry; or NULL with an error.
 */
char *file_metadata_of(const struct http *request);
