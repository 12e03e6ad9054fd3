/*
 * The latest screenshot that a client has reported, for whoever is then asked to approve. One that
 * the record does not keep stays in memory, and has a file only while a request waits.
 */
#pragma once

#include "lib/base/hash.h"
#include "state/run.h"

#include <stdint.h>

/* All zeroes is none. */
struct screenshot {
    struct hash hash; /* a random one if it is not kept */
    bool is_kept;
    char *png; /* only of the latest, and only if it is not kept */
    json_int_t size;
    int64_t taken_ns;
    double age_s; /* once it is shown */
};

/* These replace it: with one that the record kept for an action, or with `png`, which is taken. */
void screenshot_set_kept(struct screenshot *screenshot, const json_t *action);
void screenshot_set_unkept(struct screenshot *screenshot, char *png, size_t size);

/* Gives its file a name that a viewer will open as a picture. None if it is no PNG. */
struct screenshot screenshot_show(const struct screenshot *screenshot, const struct run *run);

/* These remove the files of those that are not kept: of one that was shown, and of all. */
void screenshot_remove_file(const struct screenshot *shown, const struct run *run);
void screenshots_remove_files(const struct run *run);

/* These add to a request: where its file is, and for the record its hash. */
void screenshot_describe(const struct screenshot *screenshot, const struct state *state,
                         const struct run *run, json_t *request);
void screenshot_describe_for_record(const struct screenshot *screenshot, json_t *request);
