/* Changes to a settings file that has been read as JSON. Pure. */
#pragma once

#include "dotfiles/redaction.h"

struct settings_filter {
    const char *workspace; /* for key paths */
    const struct known_secrets *brokered;
    const struct strv *env; /* the box's */
    bool is_shown;          /* by `filesystem.show`, so nothing is taken for a credential */
    struct strv omitted;    /* the key paths that the policy names, of those that were there */
    struct strv withheld;   /* those of what may be credentials */
};

/* A new array of the values at a key path, in whose names * stands for any characters. */
json_t *settings_find(json_t *document, const char *key_path, const char *workspace);

/* A new document with only what is at these key paths. */
json_t *settings_pick(json_t *document, const struct strv *key_paths, const char *workspace);

void settings_omit(json_t *document, const struct strv *key_paths, struct settings_filter *filter);
void settings_withhold_credentials(json_t *document, struct settings_filter *filter);

/*
 * Brings what settings_pick gave into the box's own file. That file remembers it, so that the next
 * merge takes out what the user no longer has, and leaves what the box has added.
 */
void settings_merge(json_t *own, json_t *picked, const struct strv *key_paths,
                    const char *workspace);

/* Adds the members that `document` lacks, at any depth. */
void settings_add_defaults(json_t *document, json_t *defaults);
