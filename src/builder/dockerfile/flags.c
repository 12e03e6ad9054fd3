#include "builder/dockerfile/stage.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

int flags_check(const struct instruction *instruction, const char *known)
{
    AUTO_STRV struct strv names = {0};

    strv_split(&names, known, " ");
    STRV_FOREACH (flag, &instruction->flags) {
        AUTO_FREE char *name = xstrndup(flag, strcspn(flag, "="));

        if (!strv_has(&names, name))
            return fail("motte does not support --%.32s here", name);
    }
    return 0;
}

int flags_expand(const struct scope *scope, const struct instruction *instruction, const char *name,
                 struct strv *values)
{
    STRV_FOREACH (flag, &instruction->flags) {
        const char *rest = text_after(flag, name);

        if (!rest || !strchr("=", *rest))
            continue;

        char *value = word_expand(scope, *rest ? rest + 1 : "true");
        if (!value)
            return -1;
        strv_take(values, value);
    }
    return 0;
}

int flag_expand(const struct scope *scope, const struct instruction *instruction, const char *name,
                char **value)
{
    AUTO_STRV struct strv values = {0};

    if (flags_expand(scope, instruction, name, &values) < 0)
        return -1;
    *value = values.count ? xstrdup(values.items[values.count - 1]) : NULL;
    return 0;
}
