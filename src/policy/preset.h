/* The policies in presets/. They are compiled in, so no file can stand in for one. */
#pragma once

#include <stdbool.h>

/* What stands before a preset's name where a file's would, as in a rule's `place`. */
#define PRESET_PLACE "preset "

struct preset {
    const char *name;
    const char *text; /* its first line is a comment that sums it up */
};

/* Ends in a row with no name. */
extern const struct preset presets[];

/* Whether a policy's name is that of a preset, and not of a file: it has no / and no dot. */
bool is_preset_name(const char *name);

/* Whether a preset has this name, and is for the agent of that name: it brings its dotfiles. */
bool preset_is_for_agent(const char *name);

/* NULL, with an error that lists those that exist. */
const struct preset *preset_find(const char *name);
