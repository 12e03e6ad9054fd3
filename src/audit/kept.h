/*
 * Files that are kept with the record: code, its output, screenshots. Each is kept/HASH in the
 * run's folder, and an event vouches for it in its member `kept`, as NAME: {hash, size}. A client
 * (audit/action.h) first writes it as arriving/ID.NAME.
 */
#pragma once

#include "audit/record.h"

#define KEPT_FOLDER "kept"
#define KEPT_ARRIVING "arriving"

#define PNG_SIGNATURE "\x89PNG\r\n\x1a\n"

/*
 * Stores the files that have arrived for the action `fields`, and names them there. `files` has,
 * by name, how many bytes the client left out. `total` counts toward the run's bound.
 */
int kept_take(int run_dir, const json_t *files, json_t *fields, uint64_t *total);

/* At the end of a run: the same, with an event each, for files that no client has told of. */
int kept_take_rest(int run_dir, struct record *record);

/* The bytes that have this hash. Fails if they are gone or have been changed. */
int kept_read(int run_dir, const char *hash, char **bytes, size_t *length);

/* What is wrong with the files that `event` vouches for, as a new string; or NULL. */
char *kept_fault(int run_dir, const json_t *event);
