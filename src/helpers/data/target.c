#include "helpers/data/target.h"

#include "helpers/data/fault.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/http/query.h"
#include "lib/net/url_path.h"

static int check_escapes(const char *text)
{
    for (const char *at = text; (at = strchr(at, '%')); at++)
        if (strspn(at + 1, "0123456789abcdefABCDEF") < 2 || text_after(at, "%00"))
            return refuse(FAULT_MALFORMED,
                          "the URL has a bad escape or a NUL; write %% itself as %%25");
    return 0;
}

static int read_segments(const char *path, struct strv *segments)
{
    AUTO_STRV struct strv parts = {0};

    strv_split(&parts, path, "/");
    STRV_FOREACH (part, &parts) {
        if (check_escapes(part) < 0)
            return -1;
        strv_take(segments, url_decode(part));
    }
    return 0;
}

static int read_parameters(const char *query, struct strv *parameters)
{
    AUTO_QUERY_PAIRS struct query_pairs pairs = query_split(query, "&");

    FOREACH (pair, &pairs) {
        if (check_escapes(pair->name) < 0 || check_escapes(pair->value ?: "") < 0)
            return -1;
        query_pair_decode(pair);
        strv_take(parameters,
                  pair->value ? xformat("%s=%s", pair->name, pair->value) : xstrdup(pair->name));
    }
    return 0;
}

int target_parse(struct data_target *target, const char *text)
{
    const struct strv *segments = &target->segments;

    if (*text != '/' || strlen(text) > TARGET_BYTES_MAX)
        return refuse(FAULT_MALFORMED, "a request must have a path of at most %d bytes",
                      TARGET_BYTES_MAX);

    AUTO_FREE char *path = xstrndup(text, strcspn(text, "?"));
    if (read_segments(path, &target->segments) < 0 ||
        read_parameters(text_after(text + strlen(path), "?") ?: "", &target->parameters) < 0)
        return -1;
    if (segments->count > RESOURCE_COLUMNS ||
        (segments->count == RESOURCE_COLUMNS &&
         !text_is(segments->items[SEGMENT_COLUMNS], "columns")))
        return refuse(FAULT_MALFORMED,
                      "the paths are /, /SOURCE, /SOURCE/VIEW and /SOURCE/VIEW/columns");
    if (target->parameters.count && segments->count != RESOURCE_ROWS)
        return refuse(FAULT_MALFORMED,
                      "only /SOURCE/VIEW accepts parameters, and SQL is never accepted");
    return 0;
}

void target_free(struct data_target *target)
{
    strv_free(&target->segments);
    strv_free(&target->parameters);
}
