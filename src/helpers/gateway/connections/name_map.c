/* The first addresses belong to the allow rules, whose ports were opened on those addresses. */
#include "helpers/gateway/connections/name_map.h"

#include "helpers/gateway/config.h"
#include "lib/base/alloc.h"

static json_t *numbers; /* by name */

/* By number. An address means a name only once it has been given out. */
static char *names[SYNTHETIC_MAX];
static size_t unlisted;

bool name_map_address(const char *host, struct in6_addr *address)
{
    const struct rules *rules = &config.rules.original;

    numbers = numbers ?: allocated(json_object());
    if (!json_object_get(numbers, host)) {
        size_t number = rules_number(rules, host);

        if (number == rules->count && rules->count + unlisted == SYNTHETIC_MAX)
            return false;
        if (number == rules->count)
            number += unlisted++;
        json_object_set_new(numbers, host, json_integer((json_int_t)number));
        names[number] = xstrdup(host);
    }
    *address = synthetic_address((size_t)json_integer_value(json_object_get(numbers, host)));
    return true;
}

struct endpoint name_map_target(struct in6_addr address, unsigned port)
{
    size_t number = synthetic_number(address);
    const char *name = number < SYNTHETIC_MAX ? names[number] : NULL;
    struct endpoint target;

    if (!name || host_parse(name, &target) < 0) /* a granted wildcard or range is no name */
        host_parse(address_text(address).text, &target);
    target.port = port;
    return target;
}
