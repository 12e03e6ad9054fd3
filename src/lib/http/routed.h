/* What `motte route` and the servers behind it must spell alike. */
#pragma once

#include "lib/http/port_name.h"

#include <string.h>

/* A server drops the first two from a box's responses. */
#define REFUSED_FIELD "Motte-Refused"             /* the server has begun nothing */
#define MISSING_FIELD "Motte-Missing-Servers"     /* how many a listing lacks */
#define ONLY_EXISTING_FIELD "Motte-Only-Existing" /* the server is not to make an MCP session */

enum { ID_PREFIX_DIGITS = 8 };

/* Whether it has the form of the ids that a server with a name gives boxes and snapshots. */
static inline bool is_routed_id(const char *text)
{
    static const char hex[] = "0123456789abcdef";

    return strlen(text) == SANDBOX_ID_LENGTH && strspn(text, hex) == ID_PREFIX_DIGITS &&
           text[ID_PREFIX_DIGITS] == 's' &&
           ID_PREFIX_DIGITS + 1 + strspn(text + ID_PREFIX_DIGITS + 1, hex) == SANDBOX_ID_LENGTH;
}
