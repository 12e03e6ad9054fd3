/* The first addresses belong to the allow rules, whose ports were opened on those addresses. */
#include "helpers/gateway/connections/name_map.h"

#include "helpers/gateway/config.h"
#include "lib/base/alloc.h"

static struct strv asked; /* the names that no rule lists */
static json_t *numbers;   /* the index in `asked` of each name */

bool name_map_address(const char *host, struct in6_addr *address)
{
    size_t rules = config.named.count, number = rules_number(&config.named, host);

    numbers = numbers ?: allocated(json_object());
    if (number == rules && !json_object_get(numbers, host)) {
        if (rules + asked.count == SYNTHETIC_MAX)
            return false;
        json_object_set_new(numbers, host, json_integer((json_int_t)asked.count));
        strv_add(&asked, host);
    }
    *address =
        synthetic_address(number + (size_t)json_integer_value(json_object_get(numbers, host)));
    return true;
}

struct endpoint name_map_target(struct in6_addr address, unsigned port)
{
    const struct rules *rules = &config.named;
    size_t number = synthetic_number(address);
    const char *name = number < rules->count                 ? rules->items[number].host
                       : number < rules->count + asked.count ? asked.items[number - rules->count]
                                                             : NULL;
    struct endpoint target;

    if (!name || host_parse(name, &target) < 0) /* a wildcard has no address */
        host_parse(address_text(address).text, &target);
    target.port = port;
    return target;
}
