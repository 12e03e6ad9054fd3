/* What `motte init` finds out. Only the user's own settings lead to a grant. */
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
    struct strv foreign; /* folders whose programs are not to be run */
};

/* findings_project.c: the languages, likely secrets and suggested hosts. It calls the others. */
void findings_gather(struct findings *found, const char *workspace);
void findings_free(struct findings *found);

/* findings_user.c: the registries of one language's package managers. */
void find_python(struct findings *found);
void find_node(struct findings *found);
void find_rust(struct findings *found);
void find_go(struct findings *found);
