#include "audit/recorded.h"

#include "base/alloc.h"
#include "base/text.h"

enum { RULES_READ = 1024, PATH_RECORDED = 800 };

static void read_rule(const json_t *entry, struct rules *rules)
{
    struct endpoint endpoint;

    if (endpoint_parse_pattern(json_string_value(entry) ?: json_word(entry, "host"), &endpoint) < 0)
        return;

    struct rule *rule = rules_add(rules);
    rule->host = xstrdup(endpoint.host);
    rule->port = endpoint.port ?: recorded_port(entry);
    rule->address = json_to_bytes(json_object_get(entry, "address"));
    rule->private = json_is_true(json_object_get(entry, "private"));
    rule->expires = json_to_bytes(json_object_get(entry, "expires"));
    json_to_strv(json_object_get(entry, "methods"), &rule->methods);
    json_to_strv(json_object_get(entry, "paths"), &rule->paths);
}

static void read_rules(const json_t *list, struct rules *rules)
{
    for (size_t i = 0; i < json_array_size(list) && i < RULES_READ; i++)
        read_rule(json_array_get(list, i), rules);
}

void recorded_rules(const json_t *start, struct rulebook *book)
{
    const json_t *sandbox = json_object_get(json_object_get(start, "policy"), "sandbox");
    const json_t *network = json_object_get(sandbox, "network");

    read_rules(json_object_get(network, "allow"), &book->allow);
    read_rules(json_object_get(network, "deny"), &book->deny);
}

void rulebook_free(struct rulebook *book)
{
    rules_free(&book->allow);
    rules_free(&book->deny);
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
