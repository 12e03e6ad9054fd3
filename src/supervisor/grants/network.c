#include "supervisor/grants/network.h"

#include "boundary/container/live_change.h"

enum { DOORS_MAX = 1024 };

/* Opens the doors from number `first` on, and drops from the plan those that fail. */
static int open_new_doors(struct session *session, size_t first)
{
    struct gateway *gateway = &session->gateway;
    struct doors *doors = &gateway->doors;

    for (size_t i = first; i < doors->count; i++) {
        struct door *door = &doors->items[i];
        /* The gateway may be waiting for this process to read, so this one must not wait for it. */
        bool has_room =
            i < DOORS_MAX && poll(&(struct pollfd){gateway->channel, POLLOUT}, 1, 0) > 0;

        if ((has_room ? amend_open_door(&session->container, door)
                      : fail("the gateway cannot take another port")) < 0) {
            doors->count = i;
            return 1;
        }
        channel_send(gateway->channel, &(struct message){.type = GATEWAY_DOOR}, &door->fd, 1);
        fd_close(&door->fd);
    }
    return 0;
}

int network_grant_doors(struct session *session, const char *rule)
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

    size_t first = gateway->doors.count;
    doors_add_rule(&gateway->doors, endpoint.host, endpoint.port, gateway->made_up);
    return open_new_doors(session, first);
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

    size_t first = session->gateway.doors.count;
    doors_add_place(&session->gateway.doors, address, port);
    return open_new_doors(session, first);
}

int network_set_rules(struct session *session, const json_t *rules)
{
    AUTO_FD int file = json_file(rules);

    return file < 0 ? fail_errno("cannot write the rules")
                    : gateway_order(session, &(struct message){.type = GATEWAY_RULES}, file);
}
