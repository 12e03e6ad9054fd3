/*
 * The account that runs this process. A static program cannot load the C library's modules for
 * LDAP and the like, so it reads /etc/passwd itself, and has getent ask the rest.
 */
#pragma once

#include <pwd.h>

/* Each returns NULL if there is none. The result is valid until the next call of either. */
const struct passwd *own_local_account(void);
const struct passwd *own_account(void);
