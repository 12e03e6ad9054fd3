/* The two forms in which AWS's tools write a key. Pure, and no error quotes a value. */
#pragma once

#include "lib/proto/aws_key.h"

/* Checks the parts and copies them. A part that is NULL is empty, and blanks around one go. */
int aws_key_fill(struct aws_key *key, const char *id, const char *secret, const char *token);

/* What a `credential_process` prints. */
int aws_key_from_json(const char *text, struct aws_key *key);

/* A profile's setting in a credentials file or a config file, as a new string; or NULL. */
char *aws_profile_setting(const char *text, const char *profile, const char *name);
bool aws_profile_exists(const char *text, const char *profile);

/* Returns 1 if the profile has a key in this file, and 0 if it has none. */
int aws_key_from_profile(const char *text, const char *profile, struct aws_key *key);
