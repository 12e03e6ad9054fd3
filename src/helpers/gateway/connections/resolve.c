#include "helpers/gateway/connections/resolve.h"

#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/net/host.h"
#include "lib/os/loop.h"

#include <netdb.h>
#include <signal.h>
#include <sys/eventfd.h>

/* An answer serves the connections that were waiting for it, and those that follow closely. */
enum { LOOKUPS_KEPT = 64, GOOD_MS = 5000, BAD_MS = 200 };

static struct lookup {
    char host[HOST_MAX + 1];
    struct gaicb request; /* the C library's, while `running` */
    bool running;
    int error;
    struct addresses found;
    int64_t good_until;
} lookups[LOOKUPS_KEPT];

static struct task task;
static struct watch done_watch;

void resolve_wake(void)
{
    eventfd_write(done_watch.fd, 1);
}

/* This runs on another thread. */
static void notify_done(union sigval unused __attribute__((unused)))
{
    resolve_wake();
}

/* IPv4 and IPv6 alternate, so a family that is broken here delays a connection only once. */
static void keep_addresses(struct lookup *lookup)
{
    const struct addrinfo *first = lookup->request.ar_result, *next[] = {first, first};

    for (int other = 0; (next[0] || next[1]) && lookup->found.count < ADDRESSES_MAX;
         other = !other) {
        const struct addrinfo **at = &next[other];
        union socket_address place = {0};

        while (*at && ((*at)->ai_family != first->ai_family) != other)
            *at = (*at)->ai_next;
        if (!*at)
            continue;
        memcpy(&place, (*at)->ai_addr, (*at)->ai_addrlen);
        lookup->found.items[lookup->found.count++] = socket_address_host(&place);
        *at = (*at)->ai_next;
    }
}

static void collect_lookups(struct task *unused __attribute__((unused)))
{
    if (eventfd_read(done_watch.fd, &(eventfd_t){0}) < 0)
        return;
    for (struct lookup *lookup = lookups; lookup < lookups + COUNT(lookups); lookup++) {
        if (!lookup->running || (lookup->error = gai_error(&lookup->request)) == EAI_INPROGRESS)
            continue;
        if (!lookup->error) {
            keep_addresses(lookup);
            freeaddrinfo(lookup->request.ar_result);
        }
        lookup->running = false;
        lookup->good_until = loop_now() + (int64_t)(lookup->error ? BAD_MS : GOOD_MS) * NS_PER_MS;
    }
    loop_wake_all();
}

int resolve_open(void)
{
    loop_add(&task, collect_lookups);
    return loop_watch(&done_watch, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), &task);
}

static int start(struct lookup *lookup, const char *host)
{
    static const struct addrinfo streams = {.ai_socktype = SOCK_STREAM};
    struct sigevent done = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = notify_done};

    *lookup = (struct lookup){.request = {.ar_name = lookup->host, .ar_request = &streams}};
    snprintf(lookup->host, sizeof lookup->host, "%s", host);
    lookup->running = getaddrinfo_a(GAI_NOWAIT, &(struct gaicb *){&lookup->request}, 1, &done) == 0;
    return lookup->running ? 0 : fail_errno("cannot resolve %s", host);
}

int resolve(const char *host, struct addresses *found)
{
    struct lookup *stalest = NULL;

    *found = (struct addresses){.count = text_is(host, LOCALHOST) ? 2 : 1};
    if (found->count == 2)
        return address_parse("127.0.0.1", &found->items[0]) &&
               address_parse("::1", &found->items[1]);
    if (address_parse(host, found->items))
        return 1;
    found->count = 0;
    for (struct lookup *lookup = lookups; lookup < lookups + COUNT(lookups); lookup++) {
        if (text_is(lookup->host, host) && (lookup->running || loop_now() < lookup->good_until)) {
            *found = lookup->found;
            return lookup->running ? 0
                   : lookup->error
                       ? fail("cannot resolve %s: %s", host, gai_strerror(lookup->error))
                       : 1;
        }
        if (!lookup->running && (!stalest || lookup->good_until < stalest->good_until))
            stalest = lookup;
    }
    return stalest ? start(stalest, host) : 0;
}

/*
 * For one of the machine's own addresses, the kernel chooses that same address as the source.
 * Connecting a UDP socket sends nothing.
 */
struct address_class resolve_class(struct in6_addr address)
{
    struct in6_addr plain = address_behind_nat64(address);
    struct address_class class = address_classify(plain);
    union socket_address place = socket_address(plain, PORT_HTTPS), source = {0};
    AUTO_FD int probe = class.reach == REACH_PUBLIC
                            ? socket(place.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0)
                            : -1;

    if (probe < 0 || connect(probe, &place.any, sizeof place) < 0 ||
        getsockname(probe, &source.any, &(socklen_t){sizeof source}) < 0)
        return class;

    struct in6_addr own = socket_address_host(&source);
    return IN6_ARE_ADDR_EQUAL(&own, &plain)
               ? (struct address_class){REACH_PRIVATE, "this machine's own"}
               : class;
}
