#include "supervisor/grants/access.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "policy/duration.h"
#include "policy/types.h"

static const char *const names[] = {[ACCESS_NONE] = "",
                                    [ACCESS_ALLOW] = "allow",
                                    [ACCESS_READ] = "read",
                                    [ACCESS_WRITE] = "write",
                                    [ACCESS_PUBLISH] = "publish"};

const char *access_name(enum access_kind kind)
{
    return names[kind];
}

enum access_kind access_kind_named(const char *name)
{
    for (enum access_kind kind = ACCESS_ALLOW; kind < COUNT(names); kind++)
        if (text_is(name, names[kind]))
            return kind;
    return ACCESS_NONE;
}

struct access access_from_json(const json_t *object)
{
    for (enum access_kind kind = ACCESS_ALLOW; kind < COUNT(names); kind++) {
        char *target = json_to_bytes(json_object_get(object, names[kind]));

        if (target)
            return (struct access){kind, target};
    }
    return (struct access){ACCESS_NONE, xstrdup("")};
}

void access_free(struct access *access)
{
    free(take(&access->target));
}

int grant_duration_parse(const char *text, double *for_s)
{
    if (text_is(text, "once") || text_is(text, "run")) {
        *for_s = *text == 'o' ? FOR_ONCE : FOR_THE_RUN;
        return 0;
    }
    if (duration_parse(text, for_s) < 0 || *for_s <= 0 || *for_s >= FOR_THE_RUN)
        return fail("'%.64s' is not once, run, or a time like 90s, 10m or 2h", text);
    return 0;
}

json_t *grant_duration_describe(double for_s)
{
    return for_s == FOR_ONCE      ? json_string("once")
           : for_s >= FOR_THE_RUN ? json_string("run")
                                  : json_number_of(for_s);
}
