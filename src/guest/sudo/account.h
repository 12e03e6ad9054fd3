/* The accounts in the box's /etc/passwd and /etc/group. A static program has no NSS. */
#pragma once

#include "lib/base/scope.h"

#include <sys/types.h>

struct unix_account {
    uid_t uid;
    gid_t gid;
    char *name, *home, *shell;
};

#define AUTO_ACCOUNT SCOPED(account_free)

/*
 * `user` is a name, or a number with or without `#` in front. A number needs no account: it then
 * has group 0, as in Docker, and / for a home.
 */
int account_find(const char *user, struct unix_account *account);
int account_find_group(const char *group, gid_t *gid);
void account_free(struct unix_account *account);
