/*
 * Reading an AWS key from variables, a profile, a file or a command. motte reads only a key that is
 * written out. Roles, single sign-on and a credential_process are left to AWS's own client.
 */
#pragma once

#include "lib/proto/aws_key.h"
#include "policy/secrets.h"

/* No error quotes the key; errno is ENODATA if the source has none. */
int aws_source_read(const struct secret_source *source, struct aws_key *key);

/* As source_hide_variables. */
void aws_source_hide_variables(const struct secret_source *source, const struct aws_key *key);

/* Whether the config file of a profile holds a key, or may. */
bool aws_source_config_has_key(const struct secret_source *source);
