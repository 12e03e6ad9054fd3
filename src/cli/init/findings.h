/* What `motte init` detects of a project and its user. Only the user's settings grant anything. */
#pragma once

#include "lib/base/json.h"

/* Each entry is one line, and safe to put in YAML's double quotes or in a comment. */
struct findings {
    const char *workspace;
    json_t *tracked; /* for tracked_has */
    struct strv presets, installed, hide;
    struct strv variables; /* NAME=VALUE */
    struct strv scopes;    /* lines of an npmrc */
    struct strv hosts;
    struct strv suggested; /* hosts that the project names */
    struct strv notes;
    struct strv untrusted; /* folders whose programs are not to be run */
};

/* Finds the project's languages and likely secrets, and the user's registries for them. */
void findings_gather(struct findings *found, const char *workspace);

/* Finds only the user's registries for apt, pip and npm, which a setup may use in any project. */
void findings_gather_for_setup(struct findings *found, const char *workspace);
void findings_free(struct findings *found);
