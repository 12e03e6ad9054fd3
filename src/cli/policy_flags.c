#include "cli/policy_flags.h"

#include "boundary/vm/vm.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

#include <sys/stat.h>

static int find_workspace(const char *named, char **workspace)
{
    struct stat status;

    if (!named)
        return (*workspace = current_workspace()) ? 0 : -1;
    if (!(*workspace = realpath(named, NULL)))
        return fail_errno("--workspace %s", named);
    if (stat(*workspace, &status) < 0 || !S_ISDIR(status.st_mode))
        return fail("--workspace %s: it is not a folder; grant a file with --read", named);
    return 0;
}

int policy_from_flags(const struct arguments *arguments, enum lifetime lifetime, char **workspace,
                      struct policy *policy)
{
    AUTO_STRV struct strv files = {0};
    AUTO_FREE struct policy_override *overrides = xalloc(arguments->flag_count * sizeof *overrides);
    AUTO_STRV struct strv names = {0};

    if (!user_home() || find_workspace(flag_value(arguments, "workspace"), workspace) < 0)
        return -1;
    for (size_t i = 0; i < arguments->flag_count; i++) {
        const struct flag *flag = arguments->flags[i].flag;
        const char *value = flag->value ? arguments->flags[i].value : "true";

        if (text_is(flag->name, "policy"))
            strv_add(&files, value);
        if (!flag->key)
            continue;

        bool only_passed = text_is(flag->key, "env.set") && !strchr(value, '=');
        strv_take(&names, xformat("--%s", flag->name));
        overrides[names.count - 1] = (struct policy_override){
            names.items[names.count - 1], only_passed ? "env.pass" : flag->key, value};
    }
    if (policy_load(&(struct policy_request){*workspace, user_home(), &files, overrides,
                                             names.count, lifetime},
                    policy) < 0)
        return -1;
    vm_settle(policy);
    return 0;
}
