#include "record/recorded.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"

enum { PATH_RECORDED = 800 };

void recorded_rules(const json_t *start, struct rule_set *book)
{
    const json_t *sandbox = json_object_get(json_object_get(start, "policy"), "sandbox");
    const json_t *network = json_object_get(sandbox, "network");

    rule_set_read(network, book);
}

time_t recorded_time(const json_t *event)
{
    struct tm parts = {0};

    return strptime(json_word(event, "time"), "%FT%T", &parts) ? timegm(&parts) : 0;
}

unsigned recorded_port(const json_t *event)
{
    json_int_t port = json_integer_value(json_object_get(event, "port"));

    return port > 0 && port <= PORT_MAX ? (unsigned)port : 0;
}

uint64_t recorded_count(const json_t *event)
{
    json_int_t count =
        json_integer_value(json_object_get(event, "omitted") ?: json_object_get(event, "count"));

    return count < 1 ? 1 : count > UINT32_MAX ? UINT32_MAX : (uint64_t)count;
}

bool recorded_is_redacted(const char *text)
{
    return strstr(text, "${") || strstr(text, "[redacted]");
}

bool recorded_path_is_whole(const json_t *event)
{
    const char *path = json_word(event, "path");

    return !json_object_get(event, "truncated") && strlen(path) <= PATH_RECORDED &&
           !recorded_is_redacted(path);
}

char *recorded_command(const json_t *event, const char *key)
{
    AUTO_STRV struct strv words = {0};

    json_to_strv(json_object_get(event, key), &words);
    return words.count ? text_command(words.items) : xstrdup("");
}
