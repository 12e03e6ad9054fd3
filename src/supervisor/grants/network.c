#include "supervisor/grants/network.h"

#include "boundary/container/live_change.h"

enum { LISTENERS_MAX = 1024 };

/* Opens the listeners from number `first` on, and drops from the plan those that fail. */
static int open_new_listeners(struct session *session, size_t first)
{
    struct gateway *gateway = &session->gateway;
    struct listeners *listeners = &gateway->listeners;

    for (size_t i = first; i < listeners->count; i++) {
        struct listener *listener = &listeners->items[i];
        /* The gateway may be waiting for this process to read, so this one must not wait for it. */
        bool has_room =
            i < LISTENERS_MAX && poll(&(struct pollfd){gateway->channel, POLLOUT}, 1, 0) > 0;

        if ((has_room ? live_open_listener(&session->container, listener)
                      : fail("the gateway cannot take another port")) < 0) {
            listeners->count = i;
            return 1;
        }
        channel_send(gateway->channel, &(struct message){.type = GATEWAY_LISTENER}, &listener->fd,
                     1);
        fd_close(&listener->fd);
    }
    return 0;
}

int network_grant_listeners(struct session *session, const char *rule)
{
    struct gateway *gateway = &session->gateway;
    struct message message = {.type = GATEWAY_NAME};
    struct endpoint endpoint;

    if (endpoint_parse_pattern(rule, &endpoint) < 0)
        return 1;
    snprintf(message.text, sizeof message.text, "%s", endpoint.host);
    if (gateway_order(session, &message, -1) < 0)
        return -1;
    if (gateway->channel < 0)
        return -fail("the gateway has ended, so this box has no network");

    size_t first = gateway->listeners.count;
    listeners_add_rule(&gateway->listeners, endpoint.host, endpoint.port, gateway->made_up);
    return open_new_listeners(session, first);
}

int network_expect(struct session *session, const union socket_address *place)
{
    struct in6_addr address = socket_address_host(place);
    unsigned port = socket_address_port(place);

    if (!port || address_classify(address).reach > REACH_PRIVATE ||
        address_within(address, "127.0.0.0/8") || address_within(address, "::1") ||
        address_within(address, BOX_ADDRESS))
        return 0;
    if (gateway_wake(session) < 0)
        return -1;

    size_t first = session->gateway.listeners.count;
    listeners_add_place(&session->gateway.listeners, address, port);
    return open_new_listeners(session, first);
}

int network_set_rules(struct session *session, const json_t *rules)
{
    AUTO_FD int file = json_file(rules);

    return file < 0 ? fail_errno("cannot write the rules")
                    : gateway_order(session, &(struct message){.type = GATEWAY_RULES}, file);
}
