#include "frontends/serve/narrowing.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/http/port_name.h"
#include "lib/net/address.h"

static bool is_all_traffic(const char *entry)
{
    return text_is(entry, "0.0.0.0/0") || text_is(entry, "::/0") || text_is(entry, "*");
}

static int check_entries(const json_t *list, const char *name)
{
    if (list && !json_is_array(list) && !json_is_null(list))
        return fail("network.%s takes a list of hosts", name);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *entry = json_string_value(json_array_get(list, i));

        if (!entry)
            return fail("network.%s takes a list of hosts", name);
        if (strchr(entry, '/') && !range_parse(entry, &(struct address_range){0}))
            return fail("network.%s takes hosts and address ranges, not URLs; leave out the scheme "
                        "and the path",
                        name);
    }
    return 0;
}

static int check_member(const char *name, const json_t *value)
{
    if (json_is_null(value))
        return 0;
    if (text_is(name, "allowOut") || text_is(name, "denyOut"))
        return check_entries(value, name);
    if (text_is(name, "allowPublicTraffic"))
        return json_is_boolean(value) ? 0 : fail("network.%s takes true or false", name);
    if (text_is(name, "maskRequestHost")) {
        AUTO_FREE char *host = port_mask_host(json_string_value(value) ?: "", PORT_MAX);

        return host ? 0 : -1;
    }
    return json_is_false(value) || (json_is_object(value) && !json_object_size(value)) ||
                   (json_is_array(value) && !json_array_size(value))
               ? 0
               : fail("motte does not support network.%.64s; leave it out", name);
}

static int check_network(json_t *network)
{
    const char *name;
    json_t *value;

    if (network && !json_is_object(network) && !json_is_null(network))
        return fail("network takes an object");
    json_object_foreach (network, name, value)
        if (check_member(name, value) < 0)
            return -1;
    return 0;
}

int narrowing_from_request(json_t *request, json_t **narrowing)
{
    json_t *network = json_object_get(request, "network"), *entry;
    json_t *internet = json_object_get(request, "allow_internet_access");
    json_auto_t *allow = json_array(), *deny = json_array();
    bool only_listed =
        json_is_false(internet) || json_is_array(json_object_get(network, "allowOut"));
    bool allows_all = false;
    size_t i;

    if (internet && !json_is_boolean(internet) && !json_is_null(internet))
        return fail("allow_internet_access takes true or false");
    if (check_network(network) < 0)
        return -1;
    json_array_foreach (json_object_get(network, "allowOut"), i, entry)
        if (is_all_traffic(json_string_value(entry)))
            allows_all = true;
        else
            json_array_append(allow, entry);
    json_array_foreach (json_object_get(network, "denyOut"), i, entry)
        if (is_all_traffic(json_string_value(entry)))
            only_listed = true;
        else
            json_array_append(deny, entry);
    *narrowing = json_pack("{sO* sO*}", "allow", only_listed && !allows_all ? allow : NULL, "deny",
                           json_array_size(deny) ? deny : NULL);
    return 0;
}

int narrowing_from_update(json_t *request, json_t **narrowing)
{
    json_auto_t *network = json_copy(request);
    json_auto_t *creation = json_pack("{sO sO*}", "network", network, "allow_internet_access",
                                      json_object_get(request, "allow_internet_access"));

    json_object_del(network, "allow_internet_access");
    if (json_object_get(network, "allowPublicTraffic") ||
        json_object_get(network, "maskRequestHost"))
        return fail(
            "allowPublicTraffic and maskRequestHost can be set only when a sandbox is created");
    return narrowing_from_request(creation, narrowing);
}

static bool has_entry(const json_t *list, const json_t *entry)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_equal(json_array_get(list, i), entry))
            return true;
    return false;
}

int narrowing_inherit(json_t *request, json_t *network, const json_t *narrowing)
{
    json_auto_t *own = NULL, *merged = json_object(), *deny = json_array();
    json_t *earlier = json_object_get(narrowing, "allow"), *entry;
    size_t i;

    if (narrowing_from_request(request, &own) < 0)
        return -1;
    json_array_foreach (json_object_get(own, "allow"), i, entry)
        if (earlier && !has_entry(earlier, entry))
            return fail("network.allowOut cannot have %.256s, because the snapshot's sandbox did "
                        "not have it",
                        json_string_value(entry));
    json_array_extend(deny, json_object_get(narrowing, "deny"));
    json_array_foreach (json_object_get(own, "deny"), i, entry)
        if (!has_entry(deny, entry))
            json_array_append(deny, entry);
    json_object_update(merged, network);
    json_object_update(merged, json_object_get(request, "network"));
    json_object_del(merged, "allowOut");
    json_object_del(merged, "denyOut");
    json_object_update_new(
        merged,
        json_pack("{sO* sO* sO*}", "allowOut", json_object_get(own, "allow") ?: earlier, "denyOut",
                  json_array_size(deny) ? deny : NULL, "allowPublicTraffic",
                  json_is_false(json_object_get(network, "allowPublicTraffic")) ? json_false()
                                                                                : NULL));
    return json_object_set(request, "network", merged);
}
