/* Single values of a devcontainer.json, in a policy's terms. */
#pragma once

#include "lib/base/json.h"
#include "lib/net/host.h"

enum { DEV_VALUE_MAX = 16 << 10 };

/* What the file's ${...} stand for. */
struct dev_scope {
    const char *workspace;
    const struct strv *variables; /* NAME=VALUE, for ${containerEnv:NAME} */
    bool is_for_shell;            /* which can fill in the image's variables itself */
};

/* The functions that return NULL or -1 leave an error, which says why in a few words. */

/* A string with its ${...} filled in, or a number or a boolean as text. */
char *dev_text(struct dev_scope scope, const json_t *value);

/* A command, which is a string for the shell or a list of words, as a string for the shell. */
char *dev_command(struct dev_scope scope, const json_t *value);

/* An entry of forwardPorts or appPort. */
int dev_port(const json_t *value, struct port_map *map);

/* These fail for what a repository may not choose. */
int dev_check_image(const char *name, const char *policy_folder);
int dev_check_argument(const char *name); /* of a build */
int dev_check_variable(const char *name);
