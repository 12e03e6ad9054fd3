/* A port that is published while the guest runs. Both QEMU and the guest agent must forward it. */
#include "guest/microvm/launcher.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/proto/init.h"

#include <string.h>
#include <sys/socket.h>

#define COMMAND_ID "\"late-port\""

enum { REPLY_MAX = 512 };

/* It passes over events and earlier replies. The monitor is not the guest's to write to. */
static int await_reply(const struct qemu *qemu, char line[REPLY_MAX])
{
    for (size_t length = 0; read(qemu->monitor, line + length, 1) > 0;) {
        if (line[length] != '\n') {
            length += length < REPLY_MAX - 1;
            continue;
        }
        line[length] = '\0';
        if (strstr(line, COMMAND_ID))
            return 0;
        length = 0;
    }
    return fail("QEMU does not answer");
}

static int add_forward(const struct late_ports *ports, const char *port)
{
    size_t index = ports->published->count;
    struct {
        char kind;
        struct agent_port late;
    } message = {AGENT_PUBLISH};
    char reply[REPLY_MAX];

    if (index == FORWARDS_MAX)
        return fail("a microvm can forward at most %d different ports", FORWARDS_MAX);
    snprintf(message.late.port, sizeof message.late.port, "%s", port);
    snprintf(message.late.through, sizeof message.late.through, "%u",
             (uint16_t)published_through(index));

    AUTO_FREE char *command =
        xformat("{\"execute\":\"human-monitor-command\",\"id\":" COMMAND_ID ",\"arguments\":"
                "{\"command-line\":\"hostfwd_add tcp:127.0.0.1:%s-" GUEST_ADDRESS ":%s\"}}",
                port, message.late.through);
    if (qemu_send(ports->qemu, command, -1) < 0)
        return fail_errno("cannot reach QEMU");
    if (await_reply(ports->qemu, reply) < 0)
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
        if (add_forward(ports, text) == 0)
            return;
        say_problem("cannot publish port %u: %s", port, error_text());
    }
    channel_send_value(LAUNCHER_CHANNEL, GUEST_PUBLISH, 0);
}
