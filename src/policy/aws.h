/* The secrets that are AWS access keys: their `aws` key, and the source `profile:NAME`. */
#pragma once

#include "policy/types.h"

/* Gives the source the two files of AWS's tools, and the command that resolves what they cannot. */
int aws_set_profile(const struct setting *setting, struct secret_source *source, const char *name);

/* Adds a service. A secret that has no source yet gets the one that AWS's tools would use. */
int aws_add_service(const struct setting *setting);

int aws_finalize_secret(struct secret *secret);
