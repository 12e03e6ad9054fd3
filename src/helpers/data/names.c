#include "helpers/data/names.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"

int take_name(const char **text, const struct strv *names, const char *ends)
{
    const char *furthest = *text;
    int found = -1;

    for (size_t i = 0; i < names->count; i++) {
        const char *rest = text_after(*text, names->items[i]);

        if (rest && rest > furthest && strchr(ends, *rest)) {
            furthest = rest;
            found = (int)i;
        }
    }
    *text = furthest;
    return found;
}

int take_known(const char **text, const struct strv *names, const char *ends, enum fault fault,
               const char *noun)
{
    int found = take_name(text, names, ends);
    AUTO_FREE char *typed = found < 0 ? xstrndup(*text, strcspn(*text, ends)) : NULL;

    return typed ? refuse_unknown(fault, noun, typed, names) : found;
}
