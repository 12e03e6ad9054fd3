/*
 * Files that are stored with the record: code, its output and screenshots. Each is kept/HASH in the
 * run's folder, and an event refers to it in its member `kept`, as NAME: {hash, size}. The files
 * come from a client, through record/arriving.h.
 */
#pragma once

#include "record/arriving.h"
#include "record/writer.h"

#define KEPT_FOLDER "kept"

#define PNG_SIGNATURE "\x89PNG\r\n\x1a\n"

struct kept_store {
    int run_dir;
    struct record *record;
    bool only_hashes;
    struct arriving_key key;
    uint64_t total; /* toward the run's bound */
};

/*
 * Stores a file, redacted, and names it in the action `fields`. The client left out `omitted` more
 * bytes. Returns 1 if it held a secret, or -1 and errno.
 */
int kept_add(struct kept_store *store, const char *name, const char *bytes, size_t length,
             uint64_t omitted, json_t *fields);

/* When a run ends: stores, with an event each, the files that clients sent but never reported. */
int kept_take_rest(struct kept_store *store, bool with_screenshots);

/* The bytes that have this hash. Fails if they are gone or have been changed. */
int kept_read(int run_dir, const char *hash, char **bytes, size_t *length);

/* What is wrong with the files that `event` refers to, as a new string; or NULL. */
char *kept_find_damage(int run_dir, const json_t *event);
