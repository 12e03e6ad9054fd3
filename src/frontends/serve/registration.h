/*
 * How a server knows its own boxes and snapshots: their names begin with its prefix. The file
 * servers/PREFIX in the state folder has a hash of what identifies that server, and is locked while
 * it runs. A later server with the same identity takes the prefix over. If a server has a name,
 * that alone identifies it, and its prefix begins with a hash of the name.
 */
#pragma once

#include "frontends/serve/config.h"
#include "lib/http/routed.h"
#include "state/long_lived_box.h"

enum { BOX_PREFIX_LENGTH = ID_PREFIX_DIGITS + 1 };

/*
 * Sets the server's prefix, which it has until this process ends. It waits for the commands that an
 * earlier server has left at work. `name` may be NULL.
 */
int registration_open(const char *name, const char *identity);

/* A later server waits for every process that has the returned descriptor. */
int registration_hold(void);

/* For a build or an upload. It begins with the server's `id_prefix`. */
struct token registration_make_id(void);

/*
 * The name in the state folder of the box or the snapshot with this id. One that another server
 * made has this server's prefix in front. Such a name stays as it is.
 */
struct local_name {
    char text[BOX_NAME_MAX + 1];
};
struct local_name registration_local_name(const char *id);
const char *registration_id_of(const char *local_name);

/* Whether a server gave this name to a box or a snapshot, and is not running. */
bool registration_is_vacant(const char *name);

/* Forgets the servers that are not running, and that gave none of these names. */
void registration_remove_unused(const struct strv *names);
