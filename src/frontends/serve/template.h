/* A template is a policy. This says which policies can be one, and what the server adds to them. */
#pragma once

#include "frontends/serve/config.h"
#include "policy/policy.h"

/* Who E2B's clients expect to be, and where they expect to stand and to write. */
#define CLIENT_USER "user"
#define CLIENT_HOME "/home/" CLIENT_USER

/* Loads it afresh, and fails if this server must not start it. Adds to the config's `sources`. */
int template_load(struct server_config *config, const struct box_template *template,
                  struct policy *policy);

/* At the server's start: the same, and whether a box of it fits. If it `prepares`, it also tries
 * the boundary on this machine, and gets the images. */
int template_check(struct server_config *config, struct box_template *template, bool prepares);

/* A policy to come after the template's, which is `policy`. `options` are as in launcher.h. */
json_t *template_supplement(const struct server_config *config, const struct policy *policy,
                            const json_t *options);
