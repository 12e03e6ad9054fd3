#include "frontends/route/names.h"

#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/net/host.h"
#include "lib/os/loop.h"

#include <netdb.h>
#include <string.h>

enum { RESOLVE_MS = 900 };

struct server_name {
    char *host; /* as given, since a final dot matters to the resolver */
    unsigned port;
    struct gaicb request; /* the C library's, while it `is_asking` */
    bool is_asking, is_address;
    int64_t due;
    int error;
    struct addrinfo *addresses;
    SLIST_ENTRY(server_name) in_all;
};

static SLIST_HEAD(, server_name) names;

int server_names_add(const char *host_and_port)
{
    static const struct addrinfo streams = {.ai_socktype = SOCK_STREAM};
    struct endpoint endpoint;

    if (endpoint_parse(host_and_port, &endpoint) < 0 || !endpoint.port)
        return fail("--server takes HOST:PORT, such as 10.0.0.5:7380, and not '%s'", host_and_port);

    struct server_name *name = xalloc(sizeof *name);
    size_t bracket = *host_and_port == '[';
    name->host = xstrndup(host_and_port + bracket,
                          (size_t)(strrchr(host_and_port, ':') - host_and_port) - 2 * bracket);
    name->port = endpoint.port;
    name->is_address = address_parse(name->host, &(struct in6_addr){0});
    name->request = (struct gaicb){.ar_name = name->host, .ar_request = &streams};
    SLIST_INSERT_HEAD(&names, name, in_all);
    return 0;
}

bool server_names_are_addresses(void)
{
    const struct server_name *name;

    SLIST_FOREACH(name, &names, in_all)
    if (!name->is_address)
        return false;
    return true;
}

static void take_answer(struct server_name *name)
{
    int error = name->is_asking ? gai_error(&name->request) : EAI_INPROGRESS;

    if (error == EAI_INPROGRESS)
        return;
    if (error && error != name->error)
        say_problem("cannot resolve %s: %s", name->host, gai_strerror(error));
    if (!error || error == EAI_NONAME || error == EAI_NODATA) {
        if (name->addresses)
            freeaddrinfo(name->addresses);
        name->addresses = error ? NULL : name->request.ar_result;
    }
    name->error = error;
    name->is_asking = false;
}

static void ask(struct server_name *name, int mode)
{
    if (name->is_asking || loop_now() < name->due || (name->is_address && name->addresses))
        return;
    name->due = loop_now() + (int64_t)RESOLVE_MS * NS_PER_MS;
    name->is_asking = getaddrinfo_a(mode, &(struct gaicb *){&name->request}, 1, NULL) == 0;
}

/* A server with an address of each family is still one server. */
static int family_of(const struct addrinfo *addresses)
{
    while (addresses && addresses->ai_family != AF_INET)
        addresses = addresses->ai_next;
    return addresses ? AF_INET : AF_INET6;
}

void server_names_visit(void (*found)(const union socket_address *address), bool waits)
{
    struct server_name *name;

    SLIST_FOREACH(name, &names, in_all)
    {
        ask(name, waits ? GAI_WAIT : GAI_NOWAIT);
        take_answer(name);

        int family = family_of(name->addresses);
        for (const struct addrinfo *at = name->addresses; at; at = at->ai_next) {
            union socket_address address = {0};

            if (at->ai_family != family)
                continue;
            memcpy(&address, at->ai_addr, at->ai_addrlen);
            address = socket_address(socket_address_host(&address), name->port);
            found(&address);
        }
    }
}
