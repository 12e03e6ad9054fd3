#include "lib/http/port_name.h"

#include "lib/base/alloc.h"
#include "lib/base/buffer.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

#include <ctype.h>

#define DECIMAL "0123456789"
#define PORT_MARK "${PORT}"

unsigned port_parse(const char *text)
{
    unsigned long port = strtoul(text, NULL, 10);

    return text[strspn(text, DECIMAL)] || port > PORT_MAX ? 0 : (unsigned)port;
}

bool name_is_within(const char *host, const char *domain)
{
    size_t length = strlen(host), tail = strlen(domain);

    return length >= tail && text_is(host + length - tail, domain) &&
           (length == tail || host[length - tail - 1] == '.');
}

/* A name that is malformed in its later parts must still not lead to the server's own routes. */
bool port_name_parse(const char *authority, const char *domain, struct port_name *name)
{
    AUTO_FREE char *host = xstrndup(authority, strcspn(authority, ":"));
    size_t digits = strspn(host, DECIMAL), length = strlen(host);

    if (!digits || host[digits] != '-')
        return false;
    for (char *at = host; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    if (host[length - 1] == '.')
        host[length - 1] = '\0';

    char *id = host + digits + 1, *rest = strchrnul(id, '.');
    bool is_in_domain = *rest && name_is_within(rest + 1, domain);
    host[digits] = *rest = '\0';
    if (!is_in_domain && (strlen(id) != SANDBOX_ID_LENGTH || strchr(id, '-')))
        return false;
    *name = (struct port_name){port_parse(host), .is_in_domain = is_in_domain};
    snprintf(name->id, sizeof name->id, "%s", id);
    return true;
}

bool origin_is_near(const char *origin, const char *domain, const char *id)
{
    const char *authority = text_after(origin, "http://") ?: text_after(origin, "https://");
    struct port_name name;
    struct endpoint place;

    if (authority && port_name_parse(authority, domain, &name))
        return name.is_in_domain && text_is(name.id, id);
    return authority && endpoint_parse(authority, &place) == 0 && host_is_loopback(place.host);
}

char *port_mask_host(const char *mask, unsigned port)
{
    AUTO_BUFFER struct buffer host = {0};
    struct endpoint place;

    for (const char *mark; (mark = strstr(mask, PORT_MARK)); mask = mark + strlen(PORT_MARK)) {
        buffer_add(&host, mask, (size_t)(mark - mask));
        buffer_add_number(&host, port, 10);
    }
    buffer_add(&host, mask, strlen(mask) + 1);
    if (endpoint_parse(host.data, &place) == 0)
        return xstrdup(host.data);
    (void)fail_context("network.maskRequestHost");
    return NULL;
}
