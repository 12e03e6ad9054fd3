#include "helpers/data/target.h"

#include "helpers/data/fault.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/net/url_path.h"

static int split(const char *text, const char *separator, struct strv *decoded)
{
    AUTO_STRV struct strv parts = {0};

    strv_split(&parts, text, separator);
    STRV_FOREACH (part, &parts) {
        for (const char *at = part; (at = strchr(at, '%')); at++)
            if (strspn(at + 1, "0123456789abcdefABCDEF") < 2 || text_after(at, "%00"))
                return refuse(FAULT_MALFORMED,
                              "the URL has a bad escape or a NUL; write %% itself as %%25");
        strv_take(decoded, url_decode(part));
    }
    return 0;
}

int target_parse(struct data_target *target, const char *text)
{
    const struct strv *segments = &target->segments;

    if (*text != '/' || strlen(text) > TARGET_BYTES_MAX)
        return refuse(FAULT_MALFORMED, "a request names a path of up to %d bytes",
                      TARGET_BYTES_MAX);

    AUTO_FREE char *path = xstrdup(text);
    char *parameters = strchrnul(path, '?');
    if (*parameters)
        *parameters++ = '\0';
    for (char *plus = parameters; (plus = strchr(plus, '+'));)
        *plus = ' ';
    if (split(path, "/", &target->segments) < 0 || split(parameters, "&", &target->parameters) < 0)
        return -1;
    if (segments->count > ASKS_COLUMNS ||
        (segments->count == ASKS_COLUMNS && !text_is(segments->items[SEGMENT_COLUMNS], "columns")))
        return refuse(FAULT_MALFORMED,
                      "the paths are /, /SOURCE, /SOURCE/VIEW and /SOURCE/VIEW/columns");
    if (target->parameters.count && segments->count != ASKS_ROWS)
        return refuse(FAULT_MALFORMED, "only /SOURCE/VIEW takes parameters, and none takes SQL");
    return 0;
}

void target_free(struct data_target *target)
{
    strv_free(&target->segments);
    strv_free(&target->parameters);
}
