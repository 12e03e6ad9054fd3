/* The policy that `motte init` writes, as lines beneath its keys. */
#pragma once

#include "lib/base/strv.h"

/* In the order of the file. */
enum slot {
    SLOT_HEAD,
    SLOT_SANDBOX,
    SLOT_FILESYSTEM,
    SLOT_INSTALLED,
    SLOT_READ,
    SLOT_WRITE,
    SLOT_HIDE,
    SLOT_NPMRC,
    SLOT_SETUP,
    SLOT_SETUP_ARGS,
    SLOT_SETUP_FILES,
    SLOT_SETUP_RUN,
    SLOT_SETUP_ALLOW,
    SLOT_VARIABLES,
    SLOT_ALLOW,
    SLOT_DENY,
    SLOT_PUBLISH,
    SLOT_COUNT
};

/* All zeroes is empty. */
struct draft {
    struct strv presets;
    struct strv lines[SLOT_COUNT];
    struct strv warnings; /* for the terminal, and not yet escaped */
};

#define AUTO_DRAFT SCOPED(draft_free)

/* Adds a line: `before`, then any text as a YAML string, then `after`. */
void draft_add(struct draft *draft, enum slot slot, const char *before, const char *text,
               const char *after);

/* Adds NAME: VALUE for each NAME=VALUE. */
void draft_add_variables(struct draft *draft, enum slot slot, const struct strv *variables);

/* Adds a comment of one line, whatever the text holds. */
void draft_note(struct draft *draft, enum slot slot, const char *format, ...) PRINTF(3, 4);

/* Whether a policy could have `value` for `key`, which is as in struct policy_override. */
bool policy_takes(const char *key, const char *value);

/* The file's text; or NULL with an error, if motte could not load one of its size. */
char *draft_text(const struct draft *draft);
void draft_free(struct draft *draft);
