#include "guest/sudo/account.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

#include <ctype.h>
#include <grp.h>
#include <pwd.h>

/* The number that `text` gives; else -1, which is no user's and no group's. */
static uint32_t number_in(const char *text)
{
    const char *digits = text_after(text, "#") ?: text;
    char *end;
    unsigned long long number = strtoull(digits, &end, 10);

    if (text_is(text, "root"))
        return 0;
    return isdigit((unsigned char)*digits) && !*end && number < UINT32_MAX ? (uint32_t)number
                                                                           : UINT32_MAX;
}

static const char *or_else(const char *text, const char *otherwise)
{
    return text && *text ? text : otherwise;
}

int account_find(const char *user, struct unix_account *account)
{
    FILE *file = fopen("/etc/passwd", "re");
    uid_t uid = number_in(user);
    struct passwd unlisted = {.pw_uid = uid, .pw_dir = uid ? NULL : (char[]){"/root"}},
                  *entry = NULL;

    while (file && (entry = fgetpwent(file)))
        if (uid == UINT32_MAX ? text_is(entry->pw_name, user) : entry->pw_uid == uid)
            break;
    if (file)
        fclose(file);
    entry = entry ?: &unlisted;
    if (entry->pw_uid == UINT32_MAX)
        return fail("unknown user %s", user);
    *account = (struct unix_account){
        entry->pw_uid, entry->pw_gid, xstrdup(or_else(entry->pw_name, uid ? user : "root")),
        xstrdup(or_else(entry->pw_dir, "/")), xstrdup(or_else(entry->pw_shell, "/bin/sh"))};
    return 0;
}

int account_find_group(const char *group, gid_t *gid)
{
    FILE *file = fopen("/etc/group", "re");
    gid_t found = number_in(group);

    for (const struct group *entry; file && found == UINT32_MAX && (entry = fgetgrent(file));)
        if (text_is(entry->gr_name, group))
            found = entry->gr_gid;
    if (file)
        fclose(file);
    if (found == UINT32_MAX)
        return fail("unknown group %s", group);
    *gid = found;
    return 0;
}

void account_free(struct unix_account *account)
{
    free(account->name);
    free(account->home);
    free(account->shell);
}
