#include "supervisor/network/box_ports.h"

#include "boundary/boundary.h"
#include "lib/base/error.h"

/* A guest has a loopback of its own, to which only the listeners on 127.0.0.1 itself extend. */
static bool extends_to_guest(const struct listeners *listeners, unsigned port)
{
    FOREACH (listener, listeners)
        if (socket_address_port(&listener->place) == port &&
            address_within(socket_address_host(&listener->place), "127.0.0.1"))
            return true;
    return false;
}

int box_port_check(const struct policy *policy, const struct listeners *listeners, unsigned port)
{
    if ((caps_of(policy)->boots_guest ? extends_to_guest : listeners_hold_port)(listeners, port) ||
        rules_find(&policy->rules.allow, LOCALHOST, port))
        return fail("motte listens on it for the box's own connections; use another port");
    return 0;
}
