/*
 * A signature of a record's head, which ssh-keygen makes and checks. With it, someone who can write
 * to the state folder cannot rewrite a record unnoticed, unless they can use the key too.
 */
#pragma once

#include "state/run.h"

#define SIGNATURE_FILE "signature"

/* Before a run: fails if it is plain that the record could not be signed. */
int signature_check_key(const char *key);

/* For a run that has ended. */
int signature_make(const struct run *run, const char *key);

/*
 * `keys` is a file of public keys, one of which must have signed; or NULL to accept any key, and
 * unless one `is_due`, no signature. Sets one of *fault and *signer to a new string, or neither if
 * there is no signature.
 */
int signature_verify(const struct run *run, const char *head, const char *keys, bool is_due,
                     char **fault, char **signer);
