/* A port that is published while the guest runs. Both QEMU and the guest agent must forward it. */
#include "guest/microvm/launcher.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/proto/init.h"

#include <string.h>
#include <sys/socket.h>

static int add_forward(const struct late_ports *ports, const char *port)
{
    size_t index = ports->published->count;
    struct {
        char kind;
        struct agent_port late;
    } message = {AGENT_PUBLISH};
    char reply[MONITOR_REPLY_MAX];

    if (index == FORWARDS_MAX)
        return fail("a microvm can forward at most %d different ports", FORWARDS_MAX);
    snprintf(message.late.port, sizeof message.late.port, "%s", port);
    snprintf(message.late.through, sizeof message.late.through, "%u",
             (uint16_t)published_through(index));

    AUTO_FREE char *command =
        xformat("{\"execute\":\"human-monitor-command\",\"id\":" MONITOR_ID ",\"arguments\":"
                "{\"command-line\":\"hostfwd_add tcp:127.0.0.1:%s-" GUEST_ADDRESS ":%s\"}}",
                port, message.late.through);
    if (monitor_ask(ports->qemu, command, -1, reply) < 0)
        return -1;
    if (!strstr(reply, "\"return\": \"\""))
        return fail("QEMU cannot listen on it");
    strv_add(ports->published, port);
    if (send(ports->qemu->agent, &message, sizeof message, MSG_NOSIGNAL) < 0)
        return fail_errno("cannot reach the guest");
    return 0;
}

/* If the guest agent is asked, its report becomes the reply. */
void ports_forward(void *context, unsigned port)
{
    const struct late_ports *ports = context;
    AUTO_FREE char *text = xformat("%u", port);

    if (!strv_has(ports->published, text)) {
        int result = monitor_lock(ports->qemu) < 0 ? -1 : add_forward(ports, text);

        monitor_unlock(ports->qemu);
        if (result == 0)
            return;
        say_problem("cannot publish port %u: %s", port, error_text());
    }
    channel_send_value(LAUNCHER_CHANNEL, GUEST_PUBLISH, 0);
}
