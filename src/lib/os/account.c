#include "lib/os/account.h"

#include "lib/base/alloc.h"
#include "lib/os/program.h"
#include "lib/os/spawn.h"

#include <stdio.h>

enum { ENTRY_MAX = 1 << 16, LOOKUP_S = 10 };

/* Closes `file`, which may be NULL. */
static const struct passwd *find_in(FILE *file)
{
    const struct passwd *account = NULL;
    uid_t own = geteuid();

    while (file && (account = fgetpwent(file)) && account->pw_uid != own)
        ;
    if (file)
        fclose(file);
    return account;
}

const struct passwd *own_local_account(void)
{
    return find_in(fopen("/etc/passwd", "re"));
}

const struct passwd *own_account(void)
{
    const struct passwd *local = own_local_account();
    AUTO_FREE char *getent = local ? NULL : system_program("getent"), *entry = NULL;
    AUTO_FREE char *id = xformat("%u", geteuid());
    size_t length = 0;

    if (!getent ||
        spawn_capture(&(struct spawn){(char *const *)(const char *[]){getent, "passwd", id, NULL},
                                      .fds = FDS(SPAWN_NULL, SPAWN_CAPTURED, SPAWN_NULL),
                                      .seconds = LOOKUP_S},
                      ENTRY_MAX, &entry, &length) != 0)
        return local;
    return find_in(fmemopen(entry, length, "r"));
}
