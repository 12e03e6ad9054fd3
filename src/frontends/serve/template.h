/* A template is a policy. This says which policies can be one, and what the server adds to them. */
#pragma once

#include "frontends/serve/config.h"
#include "policy/policy.h"

#define CLIENT_HOME "/home/user" /* where E2B's clients expect to stand, and to write */

/* Loads it afresh, and fails if this server must not start it. Adds to the config's `sources`. */
int template_load(struct server_config *config, const struct box_template *template,
                  struct policy *policy);

/* At the server's start: the same, and then whether this machine can give it. */
int template_check(struct server_config *config, struct box_template *template);

/* A policy to come after the template's. `variables` are the client's, or NULL. */
json_t *template_supplement(const struct server_config *config, const struct box_template *template,
                            json_t *variables);
