#include "lib/net/host.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/net/address.h"

#include <ctype.h>
#include <fnmatch.h>

#define DIGITS "0123456789"
#define NOT_A_URL \
    "a host cannot include a scheme, user or path; write it like example.com or example.com:8443"

enum { LABEL_MAX = 63, V4_MAPPED_BITS = 96 };

/* Resolvers take 127.1 and 0x7f000001 for addresses, so no name may end in a number. */
static bool is_number(const char *label)
{
    const char *hex = text_after(label, "0x");

    return hex ? !hex[strspn(hex, DIGITS "abcdef")] : !label[strspn(label, DIGITS)];
}

static int check_name(const char *name)
{
    for (const char *label = name;;) {
        size_t length = strspn(label, "abcdefghijklmnopqrstuvwxyz-_" DIGITS);

        if ((unsigned char)label[length] >= 0x80)
            return fail("'%.64s' is not in ASCII; write the name in its xn-- form", name);
        if (!length || length > LABEL_MAX || (label[length] && label[length] != '.'))
            return fail("'%.64s' is not a host; write it like example.com, *.example.com or "
                        "example.com:8443",
                        name);
        if (!label[length])
            return is_number(label)
                       ? fail("'%.64s' is neither a host name nor an address like 192.0.2.1", name)
                       : 0;
        label += length + 1;
    }
}

int host_parse(const char *text, struct endpoint *endpoint)
{
    size_t length = strlen(text);
    struct in6_addr address;

    *endpoint = (struct endpoint){0};
    if (address_parse(text, &address)) {
        struct address_text plain = address_text(address);
        bool is_local = text_is(plain.text, "127.0.0.1") || text_is(plain.text, "::1");

        snprintf(endpoint->host, sizeof endpoint->host, "%s", is_local ? LOCALHOST : plain.text);
        return 0;
    }
    length -= length && text[length - 1] == '.';
    if (length > HOST_MAX)
        return fail("'%.64s...' is longer than the %d bytes that a name can have", text, HOST_MAX);
    for (size_t i = 0; i < length; i++)
        endpoint->host[i] = (char)tolower((unsigned char)text[i]);
    return check_name(endpoint->host);
}

static int parse_port(const char *text, unsigned *port)
{
    unsigned long number = strtoul(text, NULL, 10);

    if (text[strspn(text, DIGITS)] || !number || number > PORT_MAX)
        return fail("'%.64s' is not a port; give one number from 1 to %d", text, PORT_MAX);
    *port = (unsigned)number;
    return 0;
}

int endpoint_parse(const char *text, struct endpoint *endpoint)
{
    const char *bracket = *text == '[' ? strchr(text, ']') : NULL;
    const char *end = bracket ? bracket + 1 : strchrnul(text, ':');

    if (host_is_address(text))
        return host_parse(text, endpoint);

    AUTO_FREE char *host = bracket ? xstrndup(text + 1, (size_t)(bracket - text - 1))
                                   : xstrndup(text, (size_t)(end - text));
    if (bracket && (!host_is_address(host) || (*end && *end != ':')))
        return fail("'%.64s' is not an IPv6 address; write it like [2001:db8::1]:443", text);
    if (host_parse(host, endpoint) < 0)
        return -1;
    return *end ? parse_port(end + 1, &endpoint->port) : 0;
}

/* ADDRESS/BITS or [ADDRESS/BITS], with or without :PORT. */
static int parse_range(const char *text, struct endpoint *endpoint)
{
    bool has_brackets = *text == '[';
    const char *slash = strchr(text, '/'), *end = slash + 1 + strspn(slash + 1, DIGITS);
    const char *start = text + has_brackets;
    AUTO_FREE char *first = xstrndup(start, (size_t)(slash - start));
    AUTO_FREE char *whole = xstrndup(start, (size_t)(end - start));
    struct address_range range;
    struct in6_addr written;

    /* A URL may hold a password, so this one does not quote it. */
    if (!address_parse(first, &written) || strchr(text, '@'))
        return fail(NOT_A_URL);
    if (!range_parse(whole, &range) || (has_brackets && *end++ != ']') || (*end && *end != ':'))
        return fail("%s/... is not an address range; write it like 10.1.0.0/16, 10.1.0.0/16:5432 "
                    "or [fd12::/16]:5432",
                    first);
    *endpoint = (struct endpoint){0};
    snprintf(endpoint->host, sizeof endpoint->host, "%s/%u", address_text(range.base).text,
             range.bits - (address_is_v4(range.base) ? V4_MAPPED_BITS : 0));
    if (!IN6_ARE_ADDR_EQUAL(&written, &range.base))
        return fail("%s is not the start of its range; write %s, or the address alone", whole,
                    endpoint->host);
    return *end ? parse_port(end + 1, &endpoint->port) : 0;
}

int endpoint_parse_pattern(const char *text, struct endpoint *endpoint)
{
    const char *beneath = text_after(text, "*.");
    struct endpoint base;

    if (strchr(text, '/'))
        return parse_range(text, endpoint);
    if (strchr(text, '@'))
        return fail(NOT_A_URL);
    if (strchr(text, ','))
        return fail("'%.64s' is several hosts; give each in a separate flag or entry", text);
    if (*text == '*' && (!text[1] || text[1] == ':'))
        return fail("no rule can cover every host; name each, or write *.example.com. Unlisted "
                    "hosts are denied, unless the policy has `egress: public`");
    if (fnmatch("[0-9]*.*[*-]*", text, 0) == 0 && !text[strspn(text, DIGITS ".*-")])
        return fail("'%.64s' is not an address range; write it like 10.1.0.0/16", text);
    if (!beneath)
        return endpoint_parse(text, endpoint);
    if (endpoint_parse(beneath, &base) < 0)
        return -1;
    if (host_is_address(base.host) || text_is(base.host, LOCALHOST) ||
        strlen(base.host) > HOST_MAX - strlen("*."))
        return fail("%s cannot have subdomains; leave out the *.", base.host);
    stpcpy(stpcpy(endpoint->host, "*."), base.host);
    endpoint->port = base.port;
    return 0;
}

struct endpoint_text endpoint_text(const char *host, unsigned port)
{
    struct endpoint_text result;
    bool v6 = strchr(host, ':');
    char *end = mempcpy(stpcpy(result.text, v6 ? "[" : ""), host, strnlen(host, HOST_MAX));

    end = stpcpy(end, v6 ? "]" : "");
    if (port)
        snprintf(end, sizeof ":65535", ":%u", (uint16_t)port);
    return result;
}

bool host_is_address(const char *host)
{
    return address_parse(host, &(struct in6_addr){0});
}

bool host_is_loopback(const char *host)
{
    return text_is(host, LOCALHOST) || (host_is_address(host) && text_after(host, "127."));
}

bool host_is_wildcard(const char *pattern)
{
    return *pattern == '*';
}

bool host_is_range(const char *pattern)
{
    return strchr(pattern, '/');
}

bool host_covers(const char *pattern, const char *host)
{
    struct address_range outer, inner;

    if (host_is_range(pattern))
        return range_parse(host, &inner) && range_parse(pattern, &outer) &&
               range_holds(outer, inner);
    if (!host_is_wildcard(pattern))
        return text_is(pattern, host);
    if (text_is(pattern, ANY_NAME))
        return !host_is_address(host) && !text_is(host, LOCALHOST);

    size_t suffix = strlen(pattern + 1), length = strlen(host);
    return length > suffix && text_is(host + length - suffix, pattern + 1);
}

bool port_is_web(unsigned port)
{
    return port == PORT_HTTP || port == PORT_HTTPS;
}

int port_map_parse(const char *text, struct port_map *map)
{
    const char *colon = strrchr(text, ':');
    AUTO_FREE char *host = xstrndup(text, colon ? (size_t)(colon - text) : strlen(text));
    struct port_map parsed = {0};

    if (colon && (strpbrk(host, ":.") || text_is(host, LOCALHOST)))
        return fail("a port is always published on the host's loopback; leave out the address, "
                    "and write PORT, HOST_PORT:BOX_PORT or 0:BOX_PORT");
    if (parse_port(colon ? colon + 1 : text, &parsed.box) < 0 ||
        (!text_is(host, "0") && parse_port(host, &parsed.host) < 0))
        return -1;
    *map = parsed;
    return 0;
}

struct port_map_text port_map_text(struct port_map map)
{
    struct port_map_text result;

    if (map.host == map.box)
        snprintf(result.text, sizeof result.text, "%u", (uint16_t)map.box);
    else
        snprintf(result.text, sizeof result.text, "%u:%u", (uint16_t)map.host, (uint16_t)map.box);
    return result;
}
