#include "supervisor/tools/ssh_agent.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/confine.h"
#include "lib/os/spawn.h"

#include <endian.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

enum { AGENT_FAILURE = 5, AGENT_LIST = 11, AGENT_SIGN = 13, AGENT_EXTENSION = 27 };
enum { BODY_MAX = 256 << 10, CLIENTS_MAX = 16 };

struct packet {
    uint32_t length; /* of the body, in the network's order */
    unsigned char body[BODY_MAX];
};

const char *ssh_agent_path(void)
{
    const char *path = getenv("SSH_AUTH_SOCK");

    return path && *path ? path : NULL;
}

static bool receive(int from, struct packet *packet)
{
    if (recv(from, &packet->length, sizeof packet->length, MSG_WAITALL) != sizeof packet->length)
        return false;

    size_t length = be32toh(packet->length);
    return length && length <= BODY_MAX &&
           recv(from, packet->body, length, MSG_WAITALL) == (ssize_t)length;
}

static bool deliver(int to, const struct packet *packet)
{
    return write_all(to, packet, sizeof packet->length + be32toh(packet->length)) == 0;
}

/* The one extension names the server, which keys that are tied to destinations need. */
static bool may_pass(const struct packet *request)
{
    static const char bind[] = "\0\0\0\030session-bind@openssh.com";

    return *request->body == AGENT_LIST || *request->body == AGENT_SIGN ||
           (*request->body == AGENT_EXTENSION && be32toh(request->length) >= sizeof bind &&
            memcmp(request->body + 1, bind, sizeof bind - 1) == 0);
}

void ssh_agent_relay(int client, int agent)
{
    AUTO_FREE struct packet *packet = xalloc(sizeof *packet);

    while (receive(client, packet)) {
        if (!may_pass(packet)) {
            packet->length = htobe32(1);
            *packet->body = AGENT_FAILURE;
        } else if (!deliver(agent, packet) || !receive(agent, packet))
            return;
        if (!deliver(client, packet))
            return;
    }
}

/* It is confined before it reads a byte from the box. */
static int serve_one(void *client)
{
    AUTO_FD int agent = socket(AF_UNIX, SOCK_STREAM, 0);
    struct sockaddr_un address = {AF_UNIX};

    snprintf(address.sun_path, sizeof address.sun_path, "%s", ssh_agent_path());
    if (connect(agent, (struct sockaddr *)&address, sizeof address) < 0 ||
        confine_self(PROFILE_SSH_AGENT, NULL) < 0)
        return -1;
    ssh_agent_relay(*(int *)client, agent);
    return 0;
}

static pid_t start_with(int fd, int (*function)(void *fd))
{
    return spawn(
        &(struct spawn){
            .function = function, .name = "motte-ssh-agent", .context = &fd, .keep = FDS(fd)},
        NULL);
}

/* This one only accepts, and reads nothing. */
static int serve_all(void *listener)
{
    for (int clients = 0;;) {
        while (waitpid(-1, NULL, clients < CLIENTS_MAX ? WNOHANG : 0) > 0)
            clients--;

        AUTO_FD int client = accept(*(int *)listener, NULL, NULL);
        if (client < 0)
            return -1;
        clients += start_with(client, serve_one) > 0;
    }
}

pid_t ssh_agent_lend(int listener)
{
    AUTO_FD int taken = listener;
    pid_t pid = start_with(taken, serve_all);

    return pid < 0 ? fail_errno("cannot forward the ssh agent") : pid;
}

void ssh_agent_stop(pid_t *relay)
{
    spawn_kill(*relay, SIGKILL);
    *relay = 0;
}
